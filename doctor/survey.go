package doctor

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/doctor/internal/terragrunt"
	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// skippedDirs hold other people's code, or fixtures.
var skippedDirs = []string{".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules", "testdata", "vendor"}

// walk lists the checkout's directories and regular files, once.
func (e *exam) walk(ctx context.Context) {
	// The separator makes WalkDir enter a root that is a symbolic link.
	_ = filepath.WalkDir(e.root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		path = filepath.Clean(path)
		switch {
		case err != nil:
			e.cannotTell(LockFlag, place{file: path}, whatScripts, err.Error(), "")
		case entry.IsDir() && slices.Contains(skippedDirs, entry.Name()) && path != e.root:
			return fs.SkipDir
		case entry.IsDir():
			e.dirs = append(e.dirs, path)
		case entry.Type().IsRegular():
			e.files = append(e.files, path)
		}
		return ctx.Err() // which the caller reports
	})
}

// A module is a directory of Terraform files.
type module struct {
	files []string
	// calls are the local modules that it calls.
	calls []string
	// manages is true if it has resources or calls modules, and describes if it has only such blocks as variables.
	manages, describes bool
	// declaresBackend is also true if a file that may declare one cannot be parsed.
	declaresBackend    bool
	configuresProvider bool
}

var (
	nameLabel    = []string{"name"}
	moduleSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"}, {Type: "locals"},
		{Type: "resource", LabelNames: []string{"type", "name"}}, {Type: "data", LabelNames: []string{"type", "name"}},
		{Type: "module", LabelNames: nameLabel}, {Type: "provider", LabelNames: nameLabel},
		{Type: "variable", LabelNames: nameLabel}, {Type: "output", LabelNames: nameLabel},
	}}
	settingsSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "backend", LabelNames: nameLabel}, {Type: "cloud"}}}
	sourceSchema   = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "source"}}}
)

// readModule returns nil for a directory without Terraform files.
func readModule(dir string) *module {
	files, _ := tfconfig.Files(dir) // the walk reports a directory that cannot be read
	m := &module{files: slices.DeleteFunc(files, func(file string) bool { return !isRegular(file) })}
	if len(m.files) == 0 {
		return nil
	}
	for _, path := range m.files {
		file, diags := tfconfig.Parse(path)
		m.declaresBackend = m.declaresBackend || diags.HasErrors()
		if file == nil {
			continue
		}
		content, _, _ := file.Body.PartialContent(moduleSchema)
		for _, block := range content.Blocks {
			m.add(dir, block)
		}
	}
	m.describes = m.describes && !m.manages
	return m
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (m *module) add(dir string, block *hcl.Block) {
	switch block.Type {
	case "terraform":
		content, _, _ := block.Body.PartialContent(settingsSchema)
		m.declaresBackend = m.declaresBackend || len(content.Blocks) > 0
	case "provider":
		m.configuresProvider = true
	case "resource":
		m.manages = true
	case "module":
		m.manages = true
		content, _, _ := block.Body.PartialContent(sourceSchema)
		if source := content.Attributes["source"]; source != nil {
			if value, _ := source.Expr.Value(nil); value.IsKnown() && value.Type() == cty.String && !value.IsNull() && strings.HasPrefix(value.AsString(), ".") {
				m.calls = append(m.calls, filepath.Join(dir, value.AsString()))
			}
		}
	default:
		m.describes = true
	}
}

// A unit is a directory with a Terragrunt file, which may not be readable.
type unit struct {
	*terragrunt.Unit
	err error
}

func (e *exam) readUnit(dir string) *unit {
	if !isRegular(filepath.Join(dir, terragrunt.FileName)) {
		return nil
	}
	read, err := terragrunt.Read(e.root, dir)
	if read == nil {
		read = &terragrunt.Unit{}
	}
	return &unit{read, err}
}

// A survey is all the Terraform and Terragrunt in a checkout, by directory.
type survey struct {
	modules map[string]*module
	units   map[string]*unit
	// called are the modules that another calls, and sources those that a unit runs.
	called, sources map[string]bool
}

func (e *exam) survey(ctx context.Context) *survey {
	s := &survey{map[string]*module{}, map[string]*unit{}, map[string]bool{}, map[string]bool{}}
	included := map[string]bool{}
	for _, dir := range e.dirs {
		if ctx.Err() != nil {
			break
		}
		if m := readModule(dir); m != nil {
			s.modules[dir] = m
			for _, callee := range m.calls {
				s.called[callee] = true
			}
		}
		if u := e.readUnit(dir); u != nil {
			s.units[dir] = u
			for _, file := range u.Includes {
				included[file] = true
			}
			for _, source := range u.Sources {
				s.sources[source] = true
			}
		}
	}
	maps.DeleteFunc(s.units, func(dir string, _ *unit) bool { return included[filepath.Join(dir, terragrunt.FileName)] })
	return s
}

var forOthers = lazy.MustCompile(`(?i)(^|/)(([\w.]+[_-])*_?modules?|examples?|tests?|fixtures?|templates?)(/|$)`)

// isRoot decides for a module that is no unit. name is its path in the checkout.
func (s *survey) isRoot(dir, name string) bool {
	switch m := s.modules[dir]; {
	case m == nil, s.sources[dir]:
		return false
	case m.declaresBackend:
		return true
	default:
		return m.manages && !s.called[dir] && !forOthers().MatchString(name)
	}
}
