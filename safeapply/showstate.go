package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/statelock"
)

// ShowOptions adjust [Runner.Show].
type ShowOptions struct {
	// Sensitive includes sensitive values. Without it they are nil, as is any
	// other value that holds a secret that tfsafe knows of.
	Sensitive bool
}

// Show returns the state as `terraform show -json` does, with numbers as [encoding/json.Number].
// Its Values are nil before the first apply. It takes no lock and waits for no run. opts may be nil.
//
// It creates no workspace, and no state where an inspector can tell that there is none.
// Without one, Terraform itself saves an empty state on the gcs, azurerm and pg backends.
func (r *Runner) Show(ctx context.Context, opts *ShowOptions) (*tfjson.State, error) {
	if r.opts.Backend != "" {
		return nil, ErrNoCheckout
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	switch missing := r.missingState(ctx, out); {
	case missing == nil:
	case missing.Workspace == statelock.DefaultWorkspace:
		return &tfjson.State{FormatVersion: "1.0"}, nil
	case missing.Backend != statelock.Local: // where a workspace can exist without a state
		return nil, fmt.Errorf("%w as %q in the %s backend; check the name", ErrNoWorkspace, missing.Workspace, missing.Backend)
	}
	c, err := r.openToRead(ctx, out, noRecords)
	if err != nil {
		return nil, err
	}
	defer c.session.Close()
	var state *tfjson.State
	tf := c.session.Terraform
	err = r.installingIfAdvised(ctx, out, tf, func() (err error) {
		state, err = tf.ShowState(ctx)
		return err
	})
	if err == nil && !cmp.Or(opts, &ShowOptions{}).Sensitive {
		tf.HideSecrets(state)
	}
	return state, err
}

// missingState returns the runner's state if it is proven not to exist. It runs no init, which could create it.
func (r *Runner) missingState(ctx context.Context, out *reporter) *statelock.State {
	tf, backend, err := r.identify()
	if tf != nil && errors.Is(err, statelock.ErrNotInitialized) {
		backend, err = tf.DeclaredBackend()
	}
	if err != nil {
		return nil // Terraform says what is wrong
	}
	s, err := session.Open(ctx, session.Config{Backend: backend, WithoutRecords: true, Inspector: r.opts.Inspector, Warn: out.Warn})
	if err != nil {
		return nil
	}
	defer s.Close()
	if !s.HasNoState(ctx) {
		return nil
	}
	return new(s.State)
}
