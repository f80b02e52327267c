package tfcli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/tfcli/process"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

const oldestTerraform, oldestOpenTofu = "1.5.0", "1.6.0"

// Version returns [ErrBinary] if the binary is too old. It asks the binary only
// if no earlier command has said.
func (c *CLI) Version(ctx context.Context) (tfmsg.Version, error) {
	if known := c.cache.version.Load(); known != nil {
		return *known, nil
	}
	tf, err := c.newInstance()
	if err != nil {
		return tfmsg.Version{}, err
	}
	version, err := c.askVersion(ctx, tf)
	if err == nil {
		c.cache.asked.Store(tf)
	}
	return version, err
}

// accept remembers the binary's version, or returns [ErrBinary] if it is too old.
func (c *CLI) accept(v tfmsg.Version) error {
	if !v.AtLeast(oldestTerraform, oldestOpenTofu) {
		return fmt.Errorf("%w: %s is %s; use Terraform 1.5 or OpenTofu 1.6, or later", ErrBinary, c.binary, v)
	}
	c.cache.version.Store(&v)
	return nil
}

func (c *CLI) askVersion(ctx context.Context, tf *tfexec.Terraform) (tfmsg.Version, error) {
	v := tfmsg.Version{Product: tfmsg.OpenTofu}
	var output bytes.Buffer
	// The update check would make this wait for the network.
	cmd := command{name: "version", stdout: func(line []byte) { output.Write(line) }, env: map[string]string{"CHECKPOINT_DISABLE": "1"}}
	exit, err := c.execute(ctx, tf, cmd, func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) (err error) {
		v.Number, _, err = tf.Version(ctx, true)
		return err
	})
	if err == nil {
		err = exit.Err()
	}
	if ctx.Err() != nil {
		return tfmsg.Version{}, ctx.Err()
	}
	if err != nil {
		return tfmsg.Version{}, fmt.Errorf("%w: %s did not report a version: %w", ErrBinary, c.binary, err)
	}
	// Both call themselves terraform here, but only Terraform checks for updates.
	var report struct {
		Outdated *bool `json:"terraform_outdated"`
	}
	if json.Unmarshal(output.Bytes(), &report) != nil || report.Outdated != nil {
		v.Product = tfmsg.Terraform
	}
	return v, c.accept(v)
}

// checkingVersion runs a plan, and returns [ErrBinary] if the binary is too old.
//
// A plan writes no state, and its first line names the release. So it may
// start unchecked, and is stopped at that line. The exception is a named
// workspace, which a plan creates, with an empty state, if it is missing.
func (c *CLI) checkingVersion(ctx context.Context, w Watcher, plan func(context.Context, Watcher) (Exit, error)) (Exit, error) {
	if workspace, _, _ := c.wantedWorkspace(); workspace != statelock.DefaultWorkspace {
		if _, err := c.Version(ctx); err != nil {
			return Exit{}, err
		}
	}
	planning, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var tooOld error
	relay := w.Message
	w.Message = func(m *tfmsg.Message) {
		if m.Version != nil && tooOld == nil {
			tooOld = c.accept(*m.Version)
			if tooOld != nil {
				stop(process.ErrWithdrawn)
			}
		}
		relay(m)
	}
	exit, err := plan(planning, w)
	if err == nil && tooOld == nil && ctx.Err() == nil {
		// A plan that never named its release may be from one too old for -json.
		_, err = c.Version(ctx)
	}
	return exit, cmp.Or(tooOld, err)
}
