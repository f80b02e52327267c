package tfcli

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Trial tries imports on a scratch state. It takes no lock on the backend, and saves nothing there.
type Trial struct{ box *sandbox }

// NewTrial returns a trial with no state yet. Close it after use.
func (c *CLI) NewTrial(ctx context.Context) (*Trial, error) {
	box, err := c.newPlanningSandbox(ctx)
	return &Trial{box}, err
}

// Close removes the scratch state.
func (t *Trial) Close() { t.box.remove() }

// Load replaces the scratch state. With nil, there is none.
func (t *Trial) Load(ctx context.Context, state []byte) error {
	if err := t.box.clear(); err != nil || state == nil {
		return err
	}
	return t.box.push(ctx, state)
}

// State returns the scratch state, in clear.
func (t *Trial) State(ctx context.Context) ([]byte, error) { return t.box.Impatient().StatePull(ctx) }

// Import gives an object an entry at address.
func (t *Trial) Import(ctx context.Context, address, id string) error {
	return t.box.importing(address, id, 0, func(call func(context.Context, *tfexec.Terraform) error) error {
		return t.box.Impatient().quietly(ctx, command{name: "import"}, call)
	})
}

// Plan returns the plan for the scratch state in full, sensitive values included.
func (t *Trial) Plan(ctx context.Context) (*tfjson.Plan, error) {
	file := filepath.Join(t.box.dataDir(), "trial.tfplan")
	var failure error
	exit, err := t.box.Impatient().Plan(ctx, PlanArgs{Out: file}, Watcher{
		Warn: func(string, ...any) {},
		Message: func(m *tfmsg.Message) {
			if failure == nil && m.Diagnostic != nil && m.Diagnostic.IsError {
				failure = errors.New(m.Text)
			}
		},
	})
	switch {
	case err != nil:
		return nil, err
	case failure != nil:
		return nil, failure
	case exit.Code != 0 && exit.Code != 2:
		return nil, exit.Err()
	}
	return t.box.ShowJSON(ctx, file)
}
