package doctor

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
	"github.com/tfsafe/tfsafe/internal/lazy"
)

const (
	maxScriptSize = 1 << 20
	whatScripts   = "how Terraform is run here"
)

var (
	yamlName  = lazy.MustCompile(`(?i)\.ya?ml$`)
	shellName = lazy.MustCompile(`(?i)\.(sh|bash|zsh|ksh|mk|env|envrc)$|^((gnu)?makefile|justfile|dockerfile|\.env)(\.|$)`)
	shebang   = lazy.MustCompile(`^#!.*\b(ba|z|k|da)?sh\b`)
)

// checkScripts reads the whole checkout, since any script in it may reach this state.
func (e *exam) checkScripts(ctx context.Context) {
	var yamlFiles []string
	applying := map[string]bool{} // by base name, as a workflow may call them from anywhere
	for _, file := range e.files {
		switch name := filepath.Base(file); {
		case ctx.Err() != nil:
			return // which the caller reports
		case yamlName().MatchString(name):
			yamlFiles = append(yamlFiles, file)
		case unfollowed[name] != "":
			e.unseen("%s", unfollowed[name])
		case strings.HasSuffix(name, ".tm.hcl"), filepath.Ext(name) == ".tm":
			e.checkTerramateFile(file, applying)
		case filepath.Ext(name) == ".hcl" && !strings.HasPrefix(name, "."):
			e.checkTerragruntFile(file)
		default:
			for _, command := range e.readScript(file) {
				e.checkCommand(file, command)
				applying[name] = applying[name] || parseCall(command).applies()
			}
		}
	}
	for _, file := range yamlFiles {
		e.checkYAML(file, applying)
	}
	if !e.sawApply {
		e.unseen("No script or pipeline here runs an apply that could be recognised, so how applies are run was not checked.")
	}
}

// unfollowed are the files that point at more than can be read here.
var unfollowed = map[string]string{
	".gitmodules":          "Submodules were read only if they are checked out.",
	"terragrunt.stack.hcl": "The units of a Terragrunt stack were read only if they have been generated.",
	"terragrunt.hcl.json":  "Terragrunt units that are written in JSON were not read.",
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
	case shellName().MatchString(name):
	case filepath.Ext(name) == "":
		if start, _ := readText(file, 100); !shebang().MatchString(start) {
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
	case aboutTerraform().MatchString(text):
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
