package tfcli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
)

// An Attached is a command line as someone typed it, which talks to them directly.
type Attached struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Warn           func(format string, args ...any)
}

// RunAttached runs a command in our own directory and environment, as a shell
// would. It stops as other commands do, and its error is like terraform-exec's.
func (c *CLI) RunAttached(ctx context.Context, a Attached) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Not Direct, so that the process is looked for at once: it may want the terminal.
	spec := process.Spec{Marker: markerVar + "=" + record.NewID(), KillAfter: c.killAfter, Warn: a.Warn}
	var complaints strings.Builder
	_, err := process.Run(ctx, spec, nil, nil, func(ctx context.Context, _, _ io.Writer) error {
		cmd := exec.CommandContext(ctx, c.binary, a.Args...)
		cmd.Env = append(os.Environ(), spec.Marker, DirVar+"="+c.dir)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = a.Stdin, a.Stdout, io.MultiWriter(&complaints, a.Stderr)
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		cmd.SysProcAttr = childAttributes()
		return cmd.Run()
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, complaints.String())
	}
	return nil
}
