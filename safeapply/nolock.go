package safeapply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/statelock"
)

// A DriftOption changes how [Runner.Drift] plans.
type DriftOption func(*PlanOptions)

// NoLock is [PlanOptions.NoLock] for [Runner.Drift]. The work of an apply that is under way can then look like drift.
func NoLock() DriftOption { return func(opts *PlanOptions) { opts.NoLock = true } }

var errRunNeedsLock = errors.New("a run applies its own plan, so it takes the lock; only a plan that is made apart can do without")

// planWithoutLock is not listed while it runs. It has no lock to account for, so it writes no record that a kill could leave open.
func (r *Runner) planWithoutLock(ctx context.Context, change string, opts *PlanOptions) (plan *Plan, err error) {
	out := r.newRunReporter([]string{"plan"})
	defer func() {
		out.conclude(nil)
		var result *Result
		if err == nil && plan != nil {
			result = &Result{Outcome: Planned}
		}
		out.logEnd(result, err)
		missed := out.drain(ctx)
		if plan != nil {
			plan.OutputErr = missed
		}
	}()
	if r.opts.Backend == "" && !opts.CreateWorkspace {
		if err := r.requireState(ctx, out); err != nil {
			return nil, err
		}
	}
	c, err := r.openFor(ctx, out, needOf(false, change), "plan")
	if err != nil {
		return nil, err
	}
	s := c.session
	defer s.Close()
	out.introduce(EventNotice, "Planning on %s without its lock.", s.State)
	rn := &run{call: c, job: &attempt.Job{Session: s, Terraform: s.Terraform, Listener: listener{out, c}, RunID: out.runID, Change: change}}
	defer rn.plans.close()
	if err := rn.checkWorkspace(ctx, opts); err != nil {
		return nil, err
	}

	before, err := s.Deployed(ctx)
	if err != nil {
		return nil, err
	}
	writer := c.currentWriter(ctx)
	plan, err = rn.plan(ctx, opts, false)
	rn.keepManifest(ctx, plan, err)
	if err != nil {
		return plan, c.explain(ctx, err)
	}
	return plan, c.noteOverlap(ctx, plan, before, writer)
}

// createsState lists the backends that can be asked for a state, and on which Terraform locks and creates a missing one, even in init.
var createsState = []statelock.BackendType{statelock.GCS, statelock.Azure, statelock.Postgres}

// requireState refuses a state that is known to be missing, if Terraform would create it.
func (r *Runner) requireState(ctx context.Context, out *reporter) error {
	tf, err := r.terraform.WithBackend(r.backendSettings())
	if err != nil {
		return err
	}
	identify := tf.Backend
	if needed, _ := tf.NeedsInit(); needed {
		identify = tf.DeclaredBackend
	}
	backend, err := identify()
	if err != nil || !slices.Contains(createsState, backend.Type()) {
		return nil //nolint:nilerr // init says what is wrong
	}
	// With no checkout, only the inspector reads the state. Terraform would create it.
	s, err := session.Open(ctx, session.Config{Backend: backend, Stores: r.stores(), Inspector: r.opts.Inspector, Warn: out.Warn})
	if err != nil {
		return err
	}
	defer s.Close()
	reader, canRead := s.Inspector.(statelock.StateReader)
	if !canRead {
		out.Warn("Whether the state exists is not known. If it does not, Terraform will create an empty one.")
		return nil
	}
	record, _ := s.Deployed(ctx) // it only words the refusal
	state, err := reader.ReadState(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("checking that %s exists: %w", s.State, err)
	case state != nil:
		return nil
	}
	if loss := record.Lost(deployed.State{}); loss != nil {
		return &HoldError{Holds: []Hold{holdOf(session.HoldFor(loss))}}
	}
	return fmt.Errorf("%s does not exist, and Terraform would lock and create it; check the backend's settings, or make the first plan with the lock", s.State)
}

// currentWriter describes a write that has begun and not ended. It returns "" if none can be seen without trying the lock.
func (c *call) currentWriter(ctx context.Context) string {
	s := c.session
	open, _ := s.Ledger.OpenAttempts(ctx) // the lock may still tell
	for _, a := range open {
		if a.MayHaveUnsavedWork && a.Finished.IsZero() {
			return fmt.Sprintf("apply %s by %s", a.ID, a.Who)
		}
	}
	if s.Inspector == nil || s.State.Backend == statelock.HTTP {
		return ""
	}
	lock, err := s.Inspector.Inspect(ctx)
	if err != nil || lock == nil || !holder.MayWrite(lock) {
		return ""
	}
	return holder.Describe(lock)
}

// noteOverlap sets [Plan.DuringApply], or else [Plan.StateLost]. before and writer were read before the plan began.
func (c *call) noteOverlap(ctx context.Context, plan *Plan, before deployed.Record, writer string) error {
	// A state that is being written can look lost. So writers are looked for after it is read, and those that have ended last.
	loss, lossErr := c.session.FindLoss(ctx, before, plan.base())
	if writer == "" {
		writer = c.currentWriter(ctx)
	}
	after, err := c.session.Deployed(ctx)
	if err != nil {
		return err
	}
	if writer == "" && (after.State != before.State || after.Last.Run != before.Last.Run) {
		writer = "one that has ended since"
	}
	if writer == "" {
		c.reportLoss(plan, loss)
		return lossErr
	}
	plan.DuringApply = true
	c.out.Warn("Another write was under way (%s). Its work may show here as still to do, or as drift, and once it saves state this plan is stale.", writer)
	return nil
}
