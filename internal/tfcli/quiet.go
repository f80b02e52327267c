package tfcli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/statelock"
)

// A LockError is a quiet command's failure to take or release the state lock.
type LockError struct {
	Diagnosis statelock.Diagnosis
}

func (e *LockError) Error() string {
	return fmt.Sprintf("state lock failure (%s): %s", e.Diagnosis.Kind, e.Diagnosis.Message)
}

// quietly runs a command whose output may hold secrets, on an instance of its
// own that no log is attached to.
func (c *CLI) quietly(ctx context.Context, cmd command, call func(context.Context, *tfexec.Terraform) error) error {
	// Flags meant for plan and apply would break these commands, or unlock them.
	cmd.env = map[string]string{"TF_CLI_ARGS": "", "CHECKPOINT_DISABLE": "1"}
	exit, err := c.run(ctx, cmd, func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error { return call(ctx, tf) })
	if err != nil {
		return err
	}
	if d := statelock.Diagnose(exit.stderr); d.Found {
		return &LockError{Diagnosis: d}
	}
	return exit.Err()
}

// ShowJSON returns a saved plan in full, sensitive values included.
func (c *CLI) ShowJSON(ctx context.Context, planFile string) (plan *tfjson.Plan, err error) {
	raw := func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error {
		text, err := tf.ShowPlanFileRaw(ctx, planFile)
		if err == nil {
			plan, err = decodePlan(text)
		}
		return err
	}
	cmd := command{name: "show", needsVersion: true, shortcut: &shortcut{flags: []string{"-json"}, call: raw}}
	cmd.request = Request{Plan: planFile, JSON: true}
	cmd.reply = func(text string) (err error) {
		plan, err = decodePlan(text)
		return err
	}
	err = c.quietly(ctx, cmd, func(ctx context.Context, tf *tfexec.Terraform) (err error) {
		plan, err = tf.ShowPlanFile(ctx, planFile, tfexec.JSONNumber(true))
		return err
	})
	if err == nil {
		c.learnt.Learn(planSecrets(plan))
	}
	return plan, err
}

func decodePlan(text string) (*tfjson.Plan, error) {
	plan := &tfjson.Plan{}
	plan.UseJSONNumber(true)
	if err := json.NewDecoder(strings.NewReader(text)).Decode(plan); err != nil {
		return nil, err
	}
	return plan, plan.Validate()
}

// StatePull returns the current state without locking it, or nil if there is none.
func (c *CLI) StatePull(ctx context.Context) ([]byte, error) {
	var state string
	err := c.quietly(ctx, command{name: "state pull", reply: into(&state)}, func(ctx context.Context, tf *tfexec.Terraform) (err error) {
		state, err = tf.StatePull(ctx)
		return err
	})
	// Warnings about the CLI configuration come first, on stdout.
	for state != "" && state[0] != '{' {
		_, state, _ = strings.Cut(state, "\n")
	}
	if err != nil || state == "" {
		return nil, err
	}
	data := []byte(state)
	c.LearnState(data)
	return data, nil
}

// ForceUnlock runs `terraform force-unlock`, which on most backends can remove
// a lock other than the one named.
func (c *CLI) ForceUnlock(ctx context.Context, id string) error {
	if err := checkOperand(id); err != nil {
		return err
	}
	return c.quietly(ctx, command{name: "force-unlock"}, func(ctx context.Context, tf *tfexec.Terraform) error {
		return tf.ForceUnlock(ctx, id)
	})
}

// TryLock takes the state lock once and releases it, changing nothing. It
// returns nil if that worked, and otherwise why it did not.
func (c *CLI) TryLock(ctx context.Context) (*statelock.Diagnosis, error) {
	// A dry run of removing what does not exist is the cheapest command that locks.
	err := c.quietly(ctx, command{name: "state rm"}, func(ctx context.Context, tf *tfexec.Terraform) error {
		return tf.StateRm(ctx, "tfsafe_lock_check.none", tfexec.DryRun(true), tfexec.Lock(true), lockTimeout(0))
	})
	if failure, ok := errors.AsType[*LockError](err); ok {
		return &failure.Diagnosis, nil
	}
	if err != nil && strings.Contains(err.Error(), "No state file was found") {
		return nil, nil // said only with the lock held
	}
	return nil, err
}

func checkOperand(text string) error {
	if text == "" || text[0] == '-' {
		return fmt.Errorf("refusing to pass %q to Terraform, which would take it for a flag", text)
	}
	return nil
}
