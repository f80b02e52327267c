package doctor

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
	"github.com/tfsafe/tfsafe/doctor/internal/terragrunt"
	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

const renderFix = "see what Terragrunt makes of it, with `terragrunt render`"

// unitBackend returns nil, with a finding, if the backend cannot be told.
func (e *exam) unitBackend(dir string, u *unit) *backend {
	at := place{file: filepath.Join(dir, terragrunt.FileName)}
	switch {
	case e.unreadable(u.err):
		return nil
	case u.Doubt != "":
		if u.Backend != nil && u.Backend.Type == "" {
			at = place{u.Backend.File, u.Backend.Line}
		}
		e.cannotTell(Locking, at, whichBackend, u.Doubt, renderFix)
		return nil
	}

	// Terragrunt copies the unit's own files over its source's.
	var files []string
	for _, from := range append(slices.Clone(u.Sources[:min(len(u.Sources), 1)]), dir) {
		if m := readModule(from); m != nil {
			files = append(files, m.files...)
		}
	}
	if u.Backend == nil {
		b := e.writtenBackend(files)
		if b != nil && b.block.File == "" && (u.Remote || files == nil) {
			e.cannotTell(Locking, at, whichBackend, "the unit declares none, and its module is not in this repository", renderFix)
			return nil
		}
		return b
	}

	b := &backend{kind: statelock.BackendType(u.Backend.Type), block: u.Backend.BackendBlock, opaque: u.Backend.Opaque, doubtFix: renderFix, getenv: e.cli.Getenv}
	if block, _ := tfconfig.ReadBackendBlock(files, false); block != nil && block.Type == u.Backend.Type && !u.Backend.Generated {
		for name, argument := range block.Arguments {
			argument.Line = u.Backend.Line // findings name Terragrunt's file
			block.Arguments[name] = argument
		}
		maps.Copy(block.Arguments, b.block.Arguments)
		b.block.Arguments = block.Arguments
	}
	return b
}

// checkTerragruntFile examines the arguments and hooks in any HCL file, since a unit may include any.
func (e *exam) checkTerragruntFile(file string) {
	text := e.readWhole(file)
	if !aboutTerraform().MatchString(text) {
		return
	}
	commands, err := terragrunt.Commands(file, text)
	e.checkParsed(file, err)
	for _, command := range commands {
		e.checkCommand(file, command)
	}
}

var declaresScript = lazy.MustCompile(`(?m)^\s*script\s.*\{`)

// checkTerramateFile examines a file's scripts, and notes by name those that apply.
func (e *exam) checkTerramateFile(file string, applying map[string]bool) {
	text := e.readWhole(file)
	if !declaresScript().MatchString(text) { // other languages have .tm files too
		return
	}
	scripts, err := terragrunt.Scripts(file, text)
	e.checkParsed(file, err)
	for _, script := range scripts {
		for _, command := range script.Commands {
			e.checkCommand(file, command)
			if parseCall(command).applies() {
				applying[terramateScript+script.Name] = true
			}
		}
	}
}

// terramateScript comes before a script's name, which is often a common word. No file's name has a slash.
const terramateScript = "terramate/"

// runsApplyingScript reports whether a command runs one of the files, or of Terramate's scripts, that apply.
func runsApplyingScript(c shell.Command, applying map[string]bool) bool {
	isTerramate := slices.ContainsFunc(c.Words, func(w shell.Word) bool { return path.Base(w.Text) == "terramate" })
	return slices.ContainsFunc(c.Words, func(w shell.Word) bool {
		return applying[path.Base(w.Text)] || isTerramate && applying[terramateScript+w.Text]
	})
}

func (e *exam) checkParsed(file string, err error) {
	if syntax, ok := errors.AsType[*tfconfig.SyntaxError](err); ok {
		e.cannotTell(LockFlag, place{file, syntax.Line}, whatScripts, "this file cannot be parsed ("+syntax.Summary+")", "correct it, or read it yourself")
	}
}
