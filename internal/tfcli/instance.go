package tfcli

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/hashicorp/terraform-exec/tfexec"
)

// A call starts one process through tf, and waits for it.
type call func(ctx context.Context, tf *tfexec.Terraform, stdout io.Writer) error

// A shortcut runs a command without the `terraform version` that terraform-exec
// starts before it passes a flag such as -json. That takes as long as a small
// plan, and every release that we support has those flags.
//
// So the call leaves them out, and the launcher adds them. They cannot go in
// TF_CLI_ARGS, which a provisioner that runs Terraform would inherit.
type shortcut struct {
	flags []string
	call  call
}

// run executes a command, by its shortcut if that can be taken.
func (c *CLI) run(ctx context.Context, cmd command, call call) (Exit, error) {
	if c.double != nil {
		return c.runDouble(ctx, cmd)
	}
	logs := cmd.mayLog && c.wantsLog() && !c.DropsLogging()
	// terraform-exec asks for the version before it passes a log level, too.
	if cmd.shortcut != nil && !logs {
		if exit, err := c.takeShortcut(ctx, cmd); !errors.Is(err, errNoShortcut) {
			return exit, err
		}
	}
	tf, err := c.newInstance()
	if err == nil && (cmd.needsVersion || logs) {
		tf, err = c.withVersion(ctx, tf)
	}
	if err == nil && logs {
		err = c.passLogging(tf)
	}
	if err != nil {
		return Exit{}, err
	}
	return c.execute(ctx, tf, cmd, call)
}

// errNoShortcut means that the launcher cannot be used here, and that nothing was started.
var errNoShortcut = errors.New("the launcher cannot be used")

func (c *CLI) takeShortcut(ctx context.Context, cmd command) (Exit, error) {
	if !launcherKeeps(c.env) || !launcherKeeps(cmd.env) {
		return Exit{}, errNoShortcut
	}
	launcher, err := c.launcher()
	if err != nil {
		return Exit{}, errNoShortcut
	}
	tf, err := tfexec.NewTerraform(c.dir, launcher)
	if err != nil {
		return Exit{}, err
	}
	cmd.launchFlags = cmd.shortcut.flags
	exit, err := c.execute(ctx, tf, cmd, cmd.shortcut.call)
	// Its file system may be mounted noexec, or the image may have no shell.
	if refusal, ok := errors.AsType[*fs.PathError](err); ok && refusal.Path == launcher {
		return Exit{}, errNoShortcut
	}
	return exit, err
}

func (c *CLI) newInstance() (*tfexec.Terraform, error) {
	program, err := c.program()
	if err != nil {
		return nil, err
	}
	return tfexec.NewTerraform(c.dir, program)
}

// withVersion returns tf, or one like it, that knows the version. Left to ask
// for itself, terraform-exec would mix the answer into the command's output.
func (c *CLI) withVersion(ctx context.Context, tf *tfexec.Terraform) (*tfexec.Terraform, error) {
	if asked := c.cache.asked.Swap(nil); asked != nil && asked.ExecPath() == tf.ExecPath() {
		return asked, nil
	}
	_, err := c.askVersion(ctx, tf)
	return tf, err
}
