package doctor

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
)

const (
	maxScriptSize = 1 << 20
	whatScripts   = "how Terraform is run here"
)

var (
	// skippedDirs hold other people's code, or fixtures.
	skippedDirs = []string{".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules", "testdata", "vendor"}

	yamlName  = regexp.MustCompile(`(?i)\.ya?ml$`)
	shellName = regexp.MustCompile(`(?i)\.(sh|bash|zsh|ksh|mk|env|envrc)$|^((gnu)?makefile|justfile|dockerfile|\.env)(\.|$)`)
	shebang   = regexp.MustCompile(`^#!.*\b(ba|z|k|da)?sh\b`)
)

// checkScripts reads the whole checkout, since any script in it may reach this state.
func (e *exam) checkScripts(ctx context.Context) {
	var yamlFiles []string
	applying := map[string]bool{} // by base name, as a workflow may call them from anywhere
	// The separator makes WalkDir enter a root that is a symbolic link.
	_ = filepath.WalkDir(e.root+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			e.cannotTell(LockFlag, place{file: file}, whatScripts, err.Error(), "")
		case entry.IsDir() && slices.Contains(skippedDirs, entry.Name()) && filepath.Clean(file) != e.root:
			return fs.SkipDir
		case !entry.Type().IsRegular():
		case yamlName.MatchString(file):
			yamlFiles = append(yamlFiles, file)
		default:
			for _, command := range e.readScript(file) {
				e.checkCommand(file, command)
				applying[entry.Name()] = applying[entry.Name()] || parseCall(command).applies()
			}
		}
		return ctx.Err() // which Check reports
	})
	for _, file := range yamlFiles {
		e.checkYAML(file, applying)
	}
}

func (e *exam) readScript(file string) []shell.Command {
	dialect := shell.POSIX
	switch name := strings.ToLower(filepath.Base(file)); {
	case filepath.Ext(name) == ".ps1":
		dialect = shell.PowerShell
	case filepath.Ext(name) == ".bat", filepath.Ext(name) == ".cmd":
		dialect = shell.Batch
	case strings.Contains(name, "jenkinsfile"), filepath.Ext(name) == ".groovy":
		dialect = shell.Groovy
	case shellName.MatchString(name):
	case filepath.Ext(name) == "":
		if start, _ := readText(file, 100); !shebang.MatchString(start) {
			return nil
		}
	default:
		return nil
	}
	return dialect.Commands(e.readWhole(file), 1)
}

// readWhole returns a file's text, or else adds a finding and returns none.
func (e *exam) readWhole(file string) string {
	text, err := readText(file, maxScriptSize+1)
	switch {
	case err != nil:
		e.cannotTell(LockFlag, place{file: file}, whatScripts, err.Error(), "")
	case len(text) <= maxScriptSize:
		return text
	case aboutTerraform.MatchString(text):
		e.cannotTell(LockFlag, place{file: file}, whatScripts, fmt.Sprintf("this file is over %d MiB", maxScriptSize>>20), "read it yourself")
	}
	return ""
}

func readText(file string, limit int64) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), limit))
	return string(text), err
}
