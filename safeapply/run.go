package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// This file is a run from top to bottom: queue, plan, approve, apply. Package
// attempt has what happens under the lock, and track.go how a run is listed.

// A run is a call that plans or applies. It is listed, and can be followed and cancelled.
type run struct {
	*call
	job     *attempt.Job
	tracker *ledger.Tracker
	plans   planDir
}

// maxPlans bounds how often [Runner.Run] plans when its plans keep going stale.
const maxPlans = 3

// Run waits for earlier runs on the state, plans, asks for approval and applies that plan. If the
// plan goes stale, it plans and asks again, up to three plans in all. Its
// result is as for [Runner.Apply]. opts may be nil.
func (r *Runner) Run(ctx context.Context, opts *PlanOptions) (*Result, error) {
	opts = cmp.Or(opts, &PlanOptions{})
	if opts.NoLock {
		return nil, errRunNeedsLock
	}
	return r.track(ctx, r.opts.Change, []string{"plan", "apply"}, func(ctx context.Context, rn *run) (*Result, error) {
		result, err := rn.queueAndApply(ctx, opts)
		err = rn.explain(ctx, err)
		if result != nil || !r.mayRecover(err) {
			return result, err
		}
		rn.out.enter("")
		if err := r.recoverFrom(ctx, rn.out, err); err != nil {
			return nil, err
		}
		return rn.queueAndApply(ctx, opts)
	})
}

func (rn *run) queueAndApply(ctx context.Context, opts *PlanOptions) (*Result, error) {
	// The plan checks the same, so only a run that has to wait gains by asking sooner.
	rn.job.Waiter.BeforeWaiting(func(ctx context.Context) error { return rn.checkAllowed(ctx, rn.job.Change, nil) })
	rn.out.enter(PhaseQueued)
	leave, err := takeTurn(ctx, rn.job)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := rn.checkWorkspace(ctx, opts); err != nil {
		return nil, err
	}

	for plans := 1; ; plans++ {
		result, err := rn.planAndApply(ctx, opts)
		err = rn.explain(ctx, err)
		if !errors.Is(err, ErrPlanStale) {
			return result, err
		}
		if plans == maxPlans {
			return nil, fmt.Errorf("gave up after %d plans, since something outside the queue keeps changing the state: %w", plans, err)
		}
		rn.out.Notice("The plan went stale before it could be applied. Planning again.")
	}
}

func (rn *run) planAndApply(ctx context.Context, opts *PlanOptions) (*Result, error) {
	rn.out.enter(PhaseWaiting)
	plan, err := rn.plan(ctx, opts, true)
	rn.out.enter("")
	if err != nil {
		return nil, err
	}
	plan.private = plan.Path == ""
	plan.justPlanned = true
	rn.notePlan(plan)
	if err := rn.approve(ctx, plan, rn.job.Change); err != nil {
		return nil, err
	}
	if !plan.manifest.Summary.HasChanges {
		return rn.applyNothing(ctx, plan)
	}
	return rn.apply(ctx, plan)
}

// Plan waits for the lock and saves a plan. Holds and change locks never block it. opts may be nil.
func (r *Runner) Plan(ctx context.Context, opts *PlanOptions) (*Plan, error) {
	return r.planOnly(ctx, r.opts.Change, cmp.Or(opts, &PlanOptions{}))
}

// Drift returns the resources that were changed or deleted outside Terraform.
// It takes the lock as any plan does, and writes no state. If the state is lost, it returns a [HoldError].
func (r *Runner) Drift(ctx context.Context, options ...DriftOption) ([]ResourceChange, error) {
	opts := &PlanOptions{RefreshOnly: true}
	for _, set := range options {
		set(opts)
	}
	// A check for drift must not take a pull request's change lock, so it names no change.
	plan, err := r.planOnly(ctx, "", opts)
	if err != nil {
		return nil, err
	}
	if plan.StateLost != nil {
		return nil, &HoldError{Holds: []Hold{*plan.StateLost}}
	}
	return plan.Summary.Drifted, nil
}

func (r *Runner) planOnly(ctx context.Context, change string, opts *PlanOptions) (*Plan, error) {
	if opts.NoLock {
		return r.planWithoutLock(ctx, change, opts)
	}
	var plan *Plan // which can come with an error
	result, err := r.track(ctx, change, []string{"plan"}, func(ctx context.Context, rn *run) (*Result, error) {
		rn.out.enter(PhaseWaiting)
		release, err := rn.job.Waiter.Claim(ctx, rn.session.Terraform.StateClaim(rn.session.State))
		if err != nil {
			return nil, err
		}
		defer release()
		if err := rn.checkWorkspace(ctx, opts); err != nil {
			return nil, err
		}
		plan, err = rn.plan(ctx, opts, false)
		if plan != nil {
			rn.notePlan(plan)
			rn.noteManifest(plan)
		}
		if err == nil {
			err = rn.noteLoss(ctx, plan)
		}
		if err != nil {
			return nil, err
		}
		return &Result{Outcome: Planned, Plan: plan}, nil
	})
	if result != nil {
		plan.OutputErr = result.OutputErr
	}
	return plan, err
}

// checkWorkspace refuses a missing workspace, which a plan would create.
func (rn *run) checkWorkspace(ctx context.Context, opts *PlanOptions) error {
	if opts.CreateWorkspace {
		return nil
	}
	err := rn.session.CheckWorkspace(ctx)
	if !errors.Is(err, ErrNoWorkspace) {
		return err
	}
	// One that had resources was not mistyped, but lost.
	record, _ := rn.session.Deployed(ctx)
	if loss := record.Lost(deployed.State{}); loss != nil {
		return &HoldError{Holds: []Hold{holdOf(session.HoldFor(loss))}}
	}
	return err
}

// Apply checks a plan, asks for approval, waits for earlier runs on the state, and applies it.
//
// The result is nil if nothing can have changed, and the plan can then be tried
// again. Otherwise it says what happened, with or without an error.
func (r *Runner) Apply(ctx context.Context, plan *Plan) (*Result, error) {
	plan, err := plan.reload()
	if err != nil {
		return nil, err
	}
	return r.applyLoaded(ctx, plan)
}

func (r *Runner) applyLoaded(ctx context.Context, plan *Plan) (*Result, error) {
	return r.track(ctx, cmp.Or(r.opts.Change, plan.Change), []string{"apply"}, func(ctx context.Context, rn *run) (*Result, error) {
		rn.notePlan(plan)
		if err := rn.admit(ctx, plan, rn.job.Change); err != nil {
			return nil, err
		}
		rn.out.enter(PhaseQueued)
		leave, err := takeTurn(ctx, rn.job)
		if err != nil {
			return nil, err
		}
		defer leave()
		return rn.apply(ctx, plan)
	})
}

// admit is all that a saved plan has to pass before it joins the queue.
func (c *call) admit(ctx context.Context, plan *Plan, change string) error {
	if err := c.verify(ctx, plan, change); err != nil {
		return err
	}
	c.out.introduce(EventNotice, "Plan %s: %s.", plan.ID, plan.Summary)
	if err := c.checkAllowed(ctx, change, nil); err != nil {
		return err
	}
	return c.approve(ctx, plan, change)
}

// apply waits for the lock and applies a private copy of an approved plan.
func (rn *run) apply(ctx context.Context, plan *Plan) (*Result, error) {
	rn.out.enter(PhaseWaiting)
	file, cleanUp, err := rn.plans.write(plan.bytes())
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	m, tf := &plan.manifest, rn.session.Terraform
	tf.LearnForApply(ctx, file)
	version, err := tf.Version(ctx)
	if err != nil {
		return nil, err
	}
	// An encrypted plan hides the state, and its own size has to do.
	stateBytes := cmp.Or(len(tfcli.PriorState(plan.bytes())), len(plan.bytes()))
	env := rn.runner.opts.SaveState.environment(saving{version, m.State.Backend, m.Summary.Changes, stateBytes}, tf.Getenv)
	order := attempt.Order{
		PlanID: m.ID, Private: plan.private, Release: rn.releaseOf(plan), Generation: m.Generation, Touched: m.Summary.Touched(),
		Args:       tfcli.ApplyArgs{Plan: file, Parallelism: rn.runner.opts.Parallelism, Env: env},
		Provenance: rn.provenanceOf(plan),
		Recheck:    func(ctx context.Context) error { return rn.checkAfterWait(ctx, plan) },
	}

	rn.out.hushInitAdvice.Store(true)
	report, err := rn.job.Apply(ctx, order)
	rn.out.hushInitAdvice.Store(false)
	if rn.runner.installMends(err) || err == nil && report.Kind == outcome.NeverStarted && rn.shouldInstall(report.Ending) {
		if err = rn.install(ctx); err == nil {
			report, err = rn.job.Apply(ctx, order)
		}
	}
	switch {
	case errors.Is(err, attempt.ErrPlanUsed):
		return nil, cmp.Or(rn.checkUnused(ctx, plan), err) // which says by whom
	case err != nil:
		return nil, err
	case report.Kind == outcome.NeverStarted:
		return nil, failureToStart(ctx, "apply", report.Ending)
	}

	result := &Result{
		Outcome: Outcome(report.Kind), RunID: report.RunID, Plan: plan, LockHeld: report.LockHeld,
		Outputs: report.Outputs, Incomplete: report.Incomplete, AlreadyExists: report.AlreadyExists,
		RecordLeftOpen: report.RecordLeftOpen, started: report.Started,
	}
	if len(result.AlreadyExists) > 0 {
		rn.out.Warn("Not created, since such an object exists already: %s. If it is yours, adopt it.", listSome(result.AlreadyExists))
	}
	switch {
	case result.Outcome == Applied, result.Outcome == NoChanges:
		return result, nil
	case len(report.Holds) > 0:
		return result, incidentOf(report)
	}
	return result, failureOf(ctx, "apply", report.Ending)
}

// applyNothing finishes a run whose plan is empty. For its change, that counts as applied.
func (rn *run) applyNothing(ctx context.Context, plan *Plan) (*Result, error) {
	if err := rn.job.ApplyNothing(ctx, rn.releaseOf(plan)); err != nil {
		return nil, err
	}
	if change := rn.job.Change; change != "" {
		locks, target := rn.session.ChangeLocks, rn.session.Target()
		if _, err := locks.Acquire(ctx, change, target, plan.manifest.Generation, plan.manifest.Summary.Touched()...); err != nil {
			return nil, err
		}
		if err := locks.Applied(ctx, change, target); err != nil {
			return nil, err
		}
	}
	return &Result{Outcome: NoChanges, Plan: plan}, nil
}
