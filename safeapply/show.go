package safeapply

import (
	"context"
	"errors"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// LoadPlan is [LoadPlan] for a plan that is to be shown. That takes the plan's
// providers, so it initialises the runner's directory if it has to. It takes no
// lock, and says nothing of whether the plan can still be applied.
func (r *Runner) LoadPlan(ctx context.Context, path string) (*Plan, error) {
	if r.opts.Backend != "" {
		return nil, ErrNoCheckout
	}
	plan, err := LoadPlan(path)
	if err != nil {
		return nil, err
	}
	version, err := r.terraform.Version(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(&plan.manifest, version); err != nil {
		return nil, err
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	if err := r.initIfNeeded(ctx, out); err != nil {
		return nil, err
	}
	plan.tf, err = r.terraform.WithBackend(r.backendSettings())
	if err != nil {
		return nil, err
	}
	err = r.installingIfAdvised(ctx, out, plan.tf, func() error { return plan.learnSecrets(ctx) })
	if err != nil {
		return nil, err
	}
	return plan, nil
}

// Diff renders the plan as `terraform show` does, with sensitive values hidden.
//
// It needs an initialised directory, so it works on a plan from [Runner.Plan] or
// [Runner.LoadPlan] and in [Options.Approve], but not straight from [LoadPlan].
func (p *Plan) Diff(ctx context.Context) (string, error) {
	if err := p.learnSecrets(ctx); err != nil {
		return "", err
	}
	return show(ctx, p, (*tfcli.CLI).ShowText)
}

// JSON returns the plan in full. It holds sensitive values in clear: never log
// it. It works where [Plan.Diff] does.
func (p *Plan) JSON(ctx context.Context) (*tfjson.Plan, error) {
	return show(ctx, p, (*tfcli.CLI).ShowJSON)
}

// learnSecrets is for whoever shows a saved plan, and so may not have its variables.
func (p *Plan) learnSecrets(ctx context.Context) error {
	_, err := show(ctx, p, func(tf *tfcli.CLI, ctx context.Context, file string) (struct{}, error) {
		return struct{}{}, tf.LearnPlan(ctx, file)
	})
	return err
}

var errNoDirectory = errors.New("a loaded plan has no directory to be shown in; load it with Runner.LoadPlan")

func show[T any](ctx context.Context, p *Plan, render func(*tfcli.CLI, context.Context, string) (T, error)) (T, error) {
	if p.tf == nil {
		return *new(T), errNoDirectory
	}
	var dir planDir
	defer dir.close()
	return withPlanFile(&dir, p.bytes(), func(file string) (T, error) { return render(p.tf, ctx, file) })
}
