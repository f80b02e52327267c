package tfcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
)

// An Attached is a command line as someone typed it, which talks to them directly.
type Attached struct {
	// The lock timeout goes between Flags, which include the command, and Operands.
	Flags, Operands []string
	Stdin           io.Reader
	Stdout, Stderr  io.Writer
	// Selected is the workspace that the command takes to be selected, if that is not the state's.
	Selected string
	// InitOf is the directory that the command initialises, if it is an init. That writes
	// the backend's record, so it cannot be pinned, and the caller must check it instead.
	InitOf string
	// Others are the editors of any other states that the command writes.
	Others []*Editor
}

// RunAttached runs a command in our own directory and environment, as a shell
// would. It stops as other commands do. An exit code is an [exec.ExitError].
func (e *Editor) RunAttached(ctx context.Context, a Attached) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stderr, err := e.newStderr()
	if err != nil {
		return err
	}
	defer stderr.Close()
	// Not Direct, so that the process is looked for at once: it may want the terminal.
	spec := process.Spec{Marker: markerVar + "=" + record.NewID(), KillAfter: e.killAfter, Warn: e.watcher.Warn}
	private := &copies{cli: e.CLI}
	defer private.remove()
	flags, err := private.inArgs(a.Flags)
	if err != nil {
		return err
	}
	inherited := environment(Config{})
	if err := private.inEnv(inherited, append([]string{"init"}, EditCommands...)...); err != nil {
		return err
	}
	var env []string
	for name, value := range inherited {
		env = append(env, name+"="+value)
	}
	env = append(env, spec.Marker, DirVar+"="+cmp.Or(a.InitOf, e.dir), e.marker+"=1")
	for _, other := range a.Others {
		env = append(env, other.marker+"=1")
	}
	if a.InitOf == "" {
		env = append(env, "TF_DATA_DIR="+e.ownDataDir, "TF_WORKSPACE="+cmp.Or(a.Selected, e.pinned))
	}
	args := slices.Concat(flags, []string{e.lockTimeoutFlag(), "--"}, a.Operands)

	_, err = process.Run(ctx, spec, nil, nil, func(ctx context.Context, _, _ io.Writer) error {
		cmd := exec.CommandContext(ctx, e.binary, args...)
		cmd.Env = env
		cmd.Stdin, cmd.Stdout, cmd.Stderr = a.Stdin, a.Stdout, process.UntilReleased(io.MultiWriter(stderr, a.Stderr))
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		cmd.SysProcAttr = childAttributes()
		return cmd.Run()
	})
	if errors.Is(err, process.ErrReleased) {
		return nil
	}
	return err
}

func (e *Editor) lockTimeoutFlag() string {
	return fmt.Sprintf("-lock-timeout=%.0fs", max(e.lockTimeout, 0).Seconds())
}
