package safeapply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// plan waits for the lock, plans, and saves the plan if opts say where. A plan
// that is to be applied at once also waits for other applies, and minds holds.
func (c *call) plan(ctx context.Context, opts *PlanOptions, toApply bool) (plan *Plan, err error) {
	if opts.Destroy && opts.RefreshOnly {
		return nil, errors.New("a plan cannot be both a destroy and refresh-only; choose one")
	}
	out := opts.Out
	if out != "" {
		if out, err = filepath.Abs(out); err != nil {
			return nil, err
		}
		if err := invalidateManifest(out); err != nil {
			return nil, err
		}
	}
	m, data, err := c.makeBoundPlan(ctx, opts, out, toApply)
	if err != nil {
		return nil, err
	}
	if opts.CheckPolicy {
		m.Refused = c.runner.opts.Policy.judgeNew(&m)
	}
	plan = newPlan(m, out, data)
	plan.tf = c.site.Terraform
	// "No changes" rests on the exit code too, and a wrapper's may be wrong.
	if !m.Summary.HasChanges && !plan.tf.IsDirect() {
		if err := plan.checkAgainstContents(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.showDiff(ctx, plan); err != nil {
		return nil, err
	}
	text := fmt.Sprintf("Planned: %s.", plan.Summary)
	if out != "" {
		if err := durable.WriteFile(out, data); err != nil {
			return nil, fmt.Errorf("saving the plan: %w", err)
		}
		if err := writeManifest(out, plan.manifest); err != nil {
			return nil, fmt.Errorf("saving the plan's manifest: %w", err)
		}
		text += fmt.Sprintf(" Saved to %s, with digest %s.", opts.Out, m.Digest)
	}
	c.announce(Event{Type: EventPlanned, Summary: &plan.manifest.Summary}, text)
	if m.Refused != nil {
		return plan, refusePlan(m.Refused.Reason, "%s", m.Refused.Message)
	}
	return plan, nil
}

// makeBoundPlan makes a plan, and records what it rests on.
func (c *call) makeBoundPlan(ctx context.Context, opts *PlanOptions, out string, toApply bool) (m manifest, data []byte, err error) {
	dir := c.site.Terraform.Dir()
	checkedOut := revisionOf(ctx, dir, opts.Commit)
	upstreams, err := c.readUpstreams(ctx, opts.After, toApply)
	if err != nil {
		return m, nil, err
	}
	if m, data, err = c.makePlan(ctx, opts, toApply); err != nil {
		return m, nil, err
	}
	m.revision = checkedOut
	key := sealKeyOf(data)
	// A plan can build these files, as archive_file does, so they are read after it.
	if m.Files, err = bindFiles(ctx, dir, opts.Bind, out, key); err != nil {
		return m, nil, err
	}
	m.Upstream, err = c.bindUpstreams(ctx, upstreams, key)
	return m, data, err
}

func (c *call) makePlan(ctx context.Context, opts *PlanOptions, toApply bool) (m manifest, data []byte, err error) {
	file, cleanUp, err := privatePlanFile(nil)
	if err != nil {
		return m, nil, err
	}
	defer cleanUp()
	m = manifest{ID: record.NewID(), State: c.site.State, Change: c.job.Change}
	args := tfcli.PlanArgs{
		Out: file, Targets: opts.Targets, Replace: opts.Replace, Destroy: opts.Destroy, RefreshOnly: opts.RefreshOnly, Parallelism: c.runner.opts.Parallelism,
	}
	var planned outcome.Plan
	err = c.installingIfNeeded(ctx, func() (outcome.Ending, error) {
		err := c.waiter.WhenFree(ctx, toApply, func(lockTimeout time.Duration) (err error) {
			// A merge during the plan must outdate it, so the generation is read first.
			if m.Generation, err = c.changeLocks.Planned(ctx, m.Change, c.target); err != nil {
				return err
			}
			m.Created, args.LockTimeout = time.Now().UTC(), lockTimeout
			planned, err = attempt.Plan(ctx, c.job, args)
			return err
		})
		return planned.Ending, err
	})
	if err != nil {
		return m, nil, err
	}
	data, readErr := os.ReadFile(file)
	if err := c.checkPlanned(ctx, planned, data, readErr); err != nil {
		return m, nil, err
	}
	version, err := c.site.Terraform.Version(ctx)
	if err != nil {
		return m, nil, err
	}
	m.Version = version.String()
	m.Summary = summarize(planned.HasChanges, changesOf(planned.Changes), changesOf(planned.Drift))
	m.Digest = tfcli.Digest(data)
	m.Dependencies, err = c.site.Terraform.DependencyDigest()
	return m, data, err
}

// checkPlanned returns nil only for a saved plan whose every change is known, for this call's state.
func (c *call) checkPlanned(ctx context.Context, planned outcome.Plan, data []byte, readErr error) error {
	tf := c.site.Terraform
	switch {
	case tfcli.IsRemotePlan(data):
		return ErrRemoteExecution
	case planned.Miscounted && slices.ContainsFunc(changesOf(planned.Changes), isUnknown):
		return refusePlan(ErrUnknownAction, "it holds an action that this release of tfsafe does not know (%s); upgrade tfsafe", planned.Doubt)
	case planned.Doubt != "":
		return refusePlan(ErrUnreadable, "what it does is not known: %s. If %s is a wrapper, let it pass the output on unchanged, or name the real binary", planned.Doubt, tf.Binary())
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
	if err == nil && backend.State() != c.site.State {
		err = refusePlan(ErrOtherState, "the directory was pointed at %s while planning; plan again", backend.State())
	}
	return err
}

// installingIfNeeded runs a plan or an apply, and once more after an init if
// Terraform found a module or a provider missing. Terraform's init itself
// refuses an edited backend block.
func (c *call) installingIfNeeded(ctx context.Context, run func() (outcome.Ending, error)) error {
	c.hushInitAdvice.Store(true)
	end, err := run()
	if c.hushInitAdvice.Store(false); err != nil || end.Refusal != outcome.NotInstalled {
		return err
	}
	if err := c.runner.install(ctx, c.reporter, c.site.Terraform); err != nil {
		return err
	}
	_, err = run()
	return err
}

func (r *Runner) install(ctx context.Context, out *reporter, tf *tfcli.CLI) error {
	out.Notice("Modules or providers have changed since the directory was initialised. Initialising it again.")
	return r.claimingInit(ctx, out, func() error { return runInit(ctx, out, tf, tfcli.InitArgs{}) })
}

func (c *call) showDiff(ctx context.Context, plan *Plan) error {
	if !c.runner.opts.ShowDiff || !plan.Summary.HasChanges {
		return nil
	}
	// This run has the variables, so it need not look for secrets in the plan.
	diff, err := show(ctx, plan, (*tfcli.CLI).ShowText)
	if err == nil {
		c.send(Event{Type: EventDiff, Time: time.Now(), Message: diff})
	}
	return err
}
