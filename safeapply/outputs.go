package safeapply

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/statelock"
)

// An Output is one of a root module's outputs.
type Output struct {
	// Value is nil if it is sensitive and was not asked for.
	Value json.RawMessage `json:"value,omitempty"`
	// Type is as in `terraform output -json`.
	Type json.RawMessage `json:"type"`
	// Sensitive is also true of a value that holds a secret that tfsafe knows of.
	Sensitive bool `json:"sensitive"`
}

// OutputsOptions adjust [Runner.Outputs].
type OutputsOptions struct {
	// Sensitive includes the values of sensitive outputs.
	Sensitive bool
}

// Outputs returns the root outputs that the state holds now, which are none
// before the first apply. It takes no lock and waits for no run. opts may be nil.
func (r *Runner) Outputs(ctx context.Context, opts *OutputsOptions) (map[string]Output, error) {
	if r.opts.Backend != "" {
		return nil, ErrNoCheckout
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	_, published, err := r.readOutputs(ctx, out, noRecords)
	if err != nil {
		return nil, err
	}
	outputs := map[string]Output{}
	for name, output := range published.Outputs {
		if output.Sensitive && !cmp.Or(opts, &OutputsOptions{}).Sensitive {
			output.Value = nil
		}
		outputs[name] = Output(output)
	}
	return outputs, nil
}

// readOutputs refuses a state that its records, if it opens them, show to be unsettled.
func (r *Runner) readOutputs(ctx context.Context, out *reporter, needs need) (state statelock.State, published tfcli.Published, err error) {
	c, err := r.openToRead(ctx, out, needs)
	if err != nil {
		return state, published, err
	}
	defer c.session.Close()
	err = r.installingIfAdvised(ctx, out, c.session.Terraform, func() (err error) {
		published, err = c.session.Terraform.Outputs(ctx)
		return err
	})
	if err == nil {
		err = c.checkSettled(ctx)
	}
	return c.session.State, published, err
}

// openToRead is [Runner.open] for a call that has Terraform read the state, which would create a missing workspace.
func (r *Runner) openToRead(ctx context.Context, out *reporter, needs need) (*call, error) {
	if err := r.initIfNeeded(ctx, out); err != nil {
		return nil, err
	}
	c, err := r.open(ctx, out, needs)
	if err != nil {
		return nil, err
	}
	if err := c.session.CheckWorkspace(ctx); err != nil {
		c.session.Close()
		return nil, err
	}
	return c, nil
}

// installingIfAdvised runs a command that only reads, and once more after an init if it lacked a provider.
func (r *Runner) installingIfAdvised(ctx context.Context, out *reporter, tf *tfcli.CLI, read func() error) error {
	if err := read(); !r.installMends(err) {
		return err
	}
	if err := r.install(ctx, out, tf); err != nil {
		return err
	}
	return read()
}
