package tfcli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
)

const markerVar = "TFSAFE_COMMAND_ID"

// DirVar names the directory of a command that tfsafe started. If the binary
// leads back to tfsafe, this tells it that the command is guarded already.
const DirVar = "TFSAFE_COMMAND_DIR"

// An Exit is how a command ended.
type Exit struct {
	// Code is -1 if a signal ended the process. Unless Direct, it is a
	// wrapper's code, which may hide Terraform's.
	Code int
	// Direct is true if the binary is Terraform itself.
	Direct bool
	// Interrupted is true if the context ended while it ran, and Killed if the
	// kill deadline then passed.
	Interrupted, Killed bool

	command, stderr string
	cause           *exec.ExitError
}

// Stderr returns what a failed command printed there, without known secrets.
func (e Exit) Stderr() string { return e.stderr }

// Err returns nil if the command succeeded.
func (e Exit) Err() error {
	switch {
	case e.cause == nil:
		return nil
	case e.Interrupted:
		return fmt.Errorf("terraform %s was interrupted (%w): %w", e.command, e.cause, context.Canceled)
	}
	return fmt.Errorf("terraform %s failed with %w: %s", e.command, e.cause, e.stderr)
}

type command struct {
	// name is as typed, such as "state pull".
	name string
	// Nil functions discard. Neither may block.
	stdout, stderr func(line []byte)
	env            map[string]string
	userAgent      string
	// secrets are those that only this command is given.
	secrets []string
	// censor is set for a plan and an apply.
	censor  *censor
	process process.Spec

	// mayLog lets Terraform write its own log, if the environment asks for one.
	mayLog bool
	// needsVersion is true if terraform-exec checks the version before this command.
	needsVersion bool
	shortcut     *shortcut
	// launchFlags are for the launcher to add.
	launchFlags []string
	// launchScript is for the launcher to run first.
	launchScript string

	// request is what a [Double] is asked, and reply takes its output in the call's place.
	request Request
	reply   func(output string) error
}

// execute makes the call, and looks after its process until that ends. An error
// means that it did not start, or that its output made no sense.
func (c *CLI) execute(ctx context.Context, tf *tfexec.Terraform, cmd command, call call) (Exit, error) {
	if err := ctx.Err(); err != nil {
		return Exit{}, err
	}
	id := record.NewID()
	cleanUp, err := c.configure(ctx, tf, cmd, id)
	if err != nil {
		return Exit{}, err
	}
	defer cleanUp()

	spec := cmd.process
	spec.Marker = markerVar + "=" + id
	spec.Direct = c.IsDirect()
	spec.KillAfter = c.killAfter
	end, err := process.Run(ctx, spec, cmd.stdout, cmd.stderr, func(ctx context.Context, stdout, stderr io.Writer) error {
		tf.SetStdout(stdout)
		tf.SetStderr(stderr)
		return call(ctx, tf, stdout)
	})
	exit := Exit{Direct: spec.Direct, Interrupted: end.Interrupted, Killed: end.Killed, command: cmd.name}

	failure, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case failed:
		exit.Code = failure.ExitCode()
		exit.cause = failure
		_, stderr, _ := bytes.Cut(c.restoreNames([]byte(err.Error())), []byte("\n"))
		exit.stderr = c.Redactor(c.variables, cmd.secrets...).Redact(strings.TrimSpace(plain.Text(string(stderr))))
	case end.Abandoned:
		// It exited 0 all the same. Formatting this error can panic.
	case err != nil:
		return exit, fmt.Errorf("running %s %s: %w", c.binary, cmd.name, err)
	}
	return exit, nil
}
