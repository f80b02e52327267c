// Package terragrunt reads Terragrunt's configuration, and Terramate's scripts, without running them.
//
// It works out constants, locals and the functions that find files. Every other
// value, such as that of run_cmd or get_env, is unknown.
package terragrunt

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// FileName makes a directory a unit, unless other units include that file.
const FileName = "terragrunt.hcl"

// A Unit is a directory that Terragrunt runs Terraform for.
type Unit struct {
	// Includes are the files that it includes.
	Includes []string
	// Sources are the local directories that its module may come from.
	Sources []string
	// Remote is true if it has a source, and none of those.
	Remote bool
	// Backend is what remote_state or a generate block declares, or nil.
	Backend *Backend
	// Doubt, if set, says why the backend cannot be told.
	Doubt string
}

// Read reads the unit in dir, and no file outside top. A file that cannot be
// parsed is a [*tfconfig.SyntaxError].
func Read(top, dir string) (*Unit, error) {
	own, err := parse(filepath.Join(dir, FileName))
	if err != nil {
		return nil, err
	}
	u := &Unit{}
	paths := paths{top: top, unit: dir}
	files := []scope{newScope(own, paths)}
	for _, include := range blocks(own, "include") {
		name := files[0].text(include.Body, "path")
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if name = filepath.Clean(name); !paths.isFile(name) {
			u.Doubt = "a file that it includes cannot be found without running Terragrunt"
			continue
		}
		u.Includes = append(u.Includes, name)
		if strategy := files[0].text(include.Body, "merge_strategy"); strategy == "no_merge" {
			continue
		}
		body, err := parse(name)
		if err != nil {
			return u, err
		}
		files = slices.Insert(files, 1, newScope(body, paths)) // the unit wins, and then the last include
	}

	// Terragrunt takes remote_state and source whole from one file, even in a deep merge.
	for i, file := range files {
		if u.Backend = cmp.Or(u.Backend, file.remoteState()); i == 0 && u.Backend != nil {
			u.Doubt = ""
		}
		if !u.Remote && u.Sources == nil {
			u.Sources, u.Remote = file.sources()
		}
	}
	for _, file := range files {
		u.Backend = cmp.Or(u.Backend, file.generatedBackend())
	}
	if u.Backend != nil && u.Backend.Type == "" {
		u.Doubt = "Terragrunt computes its backend"
	}
	return u, nil
}

func parse(path string) (*hclsyntax.Body, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseText(path, text)
}

func parseText(path string, text []byte) (*hclsyntax.Body, error) {
	file, diags := hclsyntax.ParseConfig(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, &tfconfig.SyntaxError{File: path, Line: cmp.Or(diags[0].Subject, &hcl.Range{}).Start.Line, Summary: diags[0].Summary}
	}
	return file.Body.(*hclsyntax.Body), nil
}

func blocks(body *hclsyntax.Body, kind string) []*hclsyntax.Block {
	return slices.DeleteFunc(slices.Clone(body.Blocks), func(b *hclsyntax.Block) bool { return b.Type != kind })
}

// sources looks at both sides of a condition, which often picks between a release and the checkout.
func (s scope) sources() (local []string, remote bool) {
	for _, settings := range blocks(s.body, "terraform") {
		source := settings.Body.Attributes["source"]
		if source == nil {
			continue
		}
		candidates := []hclsyntax.Expression{source.Expr}
		_ = hclsyntax.VisitAll(source.Expr, func(node hclsyntax.Node) hcl.Diagnostics {
			if condition, ok := node.(*hclsyntax.ConditionalExpr); ok {
				candidates = append(candidates, condition.TrueResult, condition.FalseResult)
			}
			return nil
		})
		for _, candidate := range candidates {
			dir, known := textOf(s.value(candidate))
			if strings.HasPrefix(dir, ".") {
				dir = filepath.Join(s.paths.unit, dir)
			}
			if dir = filepath.Clean(dir); known && s.paths.inside(dir) {
				local = append(local, dir)
			}
		}
		remote = local == nil
	}
	return local, remote
}
