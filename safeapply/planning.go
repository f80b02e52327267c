package safeapply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// plan waits for the lock, plans, and saves the plan if opts say where. A plan
// that is to be applied at once also waits for other writers, and minds holds.
func (rn *run) plan(ctx context.Context, opts *PlanOptions, toApply bool) (*Plan, error) {
	if opts.Destroy && opts.RefreshOnly {
		return nil, errors.New("a plan cannot be both a destroy and refresh-only; choose one")
	}
	out, err := newPlanFile(opts.Out)
	if err != nil {
		return nil, err
	}
	diff := rn.newDiffer()
	defer diff.close()
	plan, err := rn.makeBoundPlan(ctx, opts, out.keptAt(), toApply, diff)
	if err != nil {
		return nil, err
	}
	// "No changes" rests on the exit code too, and a wrapper's may be wrong.
	if !plan.Summary.HasChanges && !plan.tf.IsDirect() {
		if err := plan.checkAgainstContents(ctx); err != nil {
			return nil, err
		}
	}
	if err := diff.show(ctx, plan.bytes(), plan.Summary.HasChanges); err != nil {
		return nil, err
	}
	rn.out.conclude(nil)

	text := fmt.Sprintf("Planned: %s.", plan.Summary)
	if opts.Out != "" {
		if err := out.save(plan); err != nil {
			return nil, fmt.Errorf("saving the plan: %w", err)
		}
		text += fmt.Sprintf(" Saved to %s, with digest %s.", opts.Out, plan.Digest)
	}
	rn.out.announce(Event{Type: EventPlanned, Summary: &plan.Summary}, text)
	if refused := plan.manifest.Refused; refused != nil && (opts.CheckPolicy || toApply) {
		return plan, refusePlan(Refusal(refused.Reason), "%s", refused.Message)
	}
	return plan, nil
}

// makeBoundPlan makes a plan, and records what it rests on. path is where it will be kept, if anywhere.
func (rn *run) makeBoundPlan(ctx context.Context, opts *PlanOptions, path string, toApply bool, diff *differ) (*Plan, error) {
	dir := rn.session.Terraform.Dir()
	checkedOut := git.Describe(ctx, dir, opts.Commit)
	upstreams, err := rn.readUpstreams(ctx, opts.After, toApply)
	if err != nil {
		return nil, err
	}
	m, data, err := rn.makePlan(ctx, opts, toApply, diff)
	if err != nil {
		return nil, err
	}
	m.Source = checkedOut
	m.Mode = modeOf(rn.session.Terraform, opts)
	m.Selection = selectionOf(rn.session.Terraform, opts)
	key := manifest.KeyOf(data)
	// A plan can build these files, as archive_file does, so they are read after it.
	m.Files, err = manifest.BindFiles(ctx, dir, opts.Bind, path, key)
	if err != nil {
		return nil, err
	}
	m.Upstream, err = rn.bindUpstreams(ctx, upstreams, key)
	if err != nil {
		return nil, err
	}
	plan := newPlan(m, path, data)
	plan.tf = rn.session.Terraform
	return plan, rn.runner.opts.Policy.attachTo(ctx, plan)
}

func (rn *run) makePlan(ctx context.Context, opts *PlanOptions, toApply bool, diff *differ) (m manifest.Manifest, data []byte, err error) {
	tf := rn.session.Terraform
	file, cleanUp, err := rn.plans.write(nil)
	if err != nil {
		return m, nil, err
	}
	defer cleanUp()
	args := tfcli.PlanArgs{
		Out: file, Targets: opts.Targets, Replace: opts.Replace, Destroy: opts.Destroy, RefreshOnly: opts.RefreshOnly,
		Parallelism: rn.runner.opts.Parallelism, NoLock: opts.NoLock, Saved: func() { diff.startEarly(ctx, file) },
	}

	rn.out.hushInitAdvice.Store(true)
	planned, err := rn.job.Plan(ctx, args, toApply)
	rn.out.hushInitAdvice.Store(false)
	if err == nil && rn.shouldInstall(planned.Ending) {
		if err = rn.install(ctx); err == nil {
			planned, err = rn.job.Plan(ctx, args, toApply)
		}
	}
	if err == nil && planned.Miscounted {
		planned.Plan, err = recount(ctx, tf, planned.Plan, file)
	}
	if err != nil {
		return m, nil, err
	}
	data, readErr := os.ReadFile(file)
	if len(data) > 0 && !planned.Planned && len(planned.Errors) > 0 {
		_ = diff.show(ctx, data, false) // the plan's own errors matter more
	}
	if err := rn.checkPlanned(ctx, planned.Plan, data, readErr); err != nil {
		return m, nil, err
	}

	version, err := tf.Version(ctx)
	if err != nil {
		return m, nil, err
	}
	m = manifest.Manifest{
		ID: record.NewID(), Digest: tfcli.Digest(data), State: rn.session.State, Version: version.String(), Change: rn.job.Change,
		Generation: planned.Generation, Created: planned.Created, Summary: manifest.Summarize(planned.HasChanges, planned.Changes, planned.Drift),
	}
	m.Dependencies, err = tf.DependencyDigest()
	return m, data, err
}

// recount reads the plan itself, since the changes that Terraform listed do not add up to its summary.
func recount(ctx context.Context, tf *tfcli.CLI, planned outcome.Plan, file string) (outcome.Plan, error) {
	contents, err := tf.ShowJSON(ctx, file)
	if err != nil {
		return planned, ctx.Err() // it stays in doubt
	}
	return planned.Recount(contents, tf.KnownSecrets().Address), nil
}

// checkPlanned returns nil only for a saved plan whose every change is known, for this run's state.
func (rn *run) checkPlanned(ctx context.Context, planned outcome.Plan, data []byte, readErr error) error {
	tf := rn.session.Terraform
	switch {
	case tfcli.IsRemotePlan(data):
		return ErrRemoteExecution
	case planned.Miscounted && slices.ContainsFunc(changesOf(planned.Changes), isUnknown):
		return refusePlan(ErrUnknownAction, "it holds an action that this release of tfsafe does not know (%s); upgrade tfsafe", planned.Doubt)
	case planned.Doubt != "":
		return refusePlan(ErrUnreadable, "what it does is not known: %s. If %s is a wrapper, let it pass the output on unchanged, "+
			"or name the real binary", planned.Doubt, tf.Binary())
	case !planned.Planned && (ctx.Err() == nil || len(planned.Errors) > 0 || planned.Exit.Killed):
		return failureToStart(ctx, "plan", planned.Ending)
	case ctx.Err() != nil:
		return ctx.Err()
	case readErr != nil:
		return fmt.Errorf("reading the plan that Terraform saved: %w", readErr)
	case len(data) == 0:
		return fmt.Errorf("%s saved no plan; if it is a wrapper, let it pass -out on and reach %s", tf.Binary(), os.TempDir())
	}
	// A bare `terraform init` can point the directory at another state at any time, so look again.
	backend, err := tf.Backend()
	if err == nil && backend.State() != rn.session.State {
		err = refusePlan(ErrOtherState, "the directory was pointed at %s while planning; plan again", backend.State())
	}
	return err
}

func selectionOf(tf *tfcli.CLI, opts *PlanOptions) []string {
	flags, _ := tfcli.InheritedFlags(tf.Getenv, "plan") // they were checked when the call began
	for name, addresses := range map[string][]string{"target": opts.Targets, "replace": opts.Replace} {
		for _, address := range addresses {
			flags = append(flags, tfcli.Flag{Name: name, Value: address})
		}
	}
	return tf.Selection(flags)
}
