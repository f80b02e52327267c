package doctor

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	stateFile = lazy.MustCompile(`\.tfstate((\.\d+)?\.backup|\.bak|\.old)?$`)
	fixture   = lazy.MustCompile(`(^|/)testdata/`)
)

func (e *exam) checkGit(ctx context.Context) {
	// A checkout's own settings can name a program for core.fsmonitor to run.
	out, err := exec.CommandContext(ctx, "git", "-C", e.root, "-c", "core.fsmonitor=false", "ls-files", "-z").Output()
	if err != nil {
		why := err.Error()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			why = string(exit.Stderr)
		}
		e.cannotTell(StateInGit, place{}, "whether git tracks a state file", e.quote(why), "make `git ls-files` work here")
		return
	}
	for name := range strings.SplitSeq(string(out), "\x00") {
		if stateFile().MatchString(name) && !fixture().MatchString(name) {
			e.add(Error, StateInGit, place{file: filepath.Join(e.root, name)},
				"git tracks this state file: every clone has its own copy, which no lock covers, and its secrets",
				"move the state to a remote backend, `git rm --cached` the file, ignore *.tfstate*, and rotate the secrets in it")
		}
	}
}
