package safeapply

import (
	"context"
	"errors"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// apply waits for the lock and applies a private copy of an approved plan.
func (s *session) apply(ctx context.Context, plan *Plan) (result *Result, err error) {
	file, cleanUp, err := privatePlanFile(plan.bytes())
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	err = s.whenFree(ctx, func() (err error) {
		result, err = s.tryApply(ctx, plan, file)
		return err
	})
	return result, err
}

func (s *session) tryApply(ctx context.Context, plan *Plan, file string) (*Result, error) {
	if err := s.opts.Policy.checkAge(&plan.manifest); err != nil {
		return nil, err
	}
	earlier, err := s.setAsideErroredState()
	if err != nil {
		return nil, err
	}
	run := s.newRun(statelock.OperationApply)
	run.PlanID, run.Unsettled = plan.manifest.ID, true
	if lineage, serial, ok := terraform.PlanBase(plan.bytes()); ok {
		run.Base = &ledger.Revision{Lineage: lineage, Serial: serial}
	}
	// The record comes before the checks. Of two applies that race, at least one then sees the other.
	x, err := s.openExecution(ctx, run)
	if err != nil {
		return nil, err
	}
	c := commitment{x: x, plan: plan}
	if err := c.make(ctx); err != nil {
		c.undo(ctx)
		return nil, err
	}

	args := terraform.ApplyArgs{Plan: file, Variables: s.variables, Parallelism: s.opts.Parallelism, LockTimeout: s.patience.remaining()}
	err = x.run(ctx, func(ctx context.Context, w terraform.Watcher) (terraform.Exit, error) {
		return s.tf.Apply(ctx, args, w)
	})
	unsaved := x.unsavedState(earlier)
	// Terraform prints each resource before touching it, and we have read all that it printed.
	if x.seen.lockedBy.IsZero() && !unsaved.failed && (err != nil || x.exit.Code != 0) {
		c.undo(ctx)
		if err != nil {
			return nil, err
		}
		return nil, x.failure(ctx)
	}
	return x.finish(ctx, plan, unsaved)
}

// A commitment is what an apply claims just before Terraform starts.
type commitment struct {
	x    *execution
	plan *Plan

	usedPlan     bool
	returnChange func(context.Context) error
}

func (c *commitment) make(ctx context.Context) error {
	s, runID := c.x.s, c.x.record.Run().ID
	other, err := s.otherApply(ctx, runID)
	if err != nil {
		return err
	}
	if other != nil {
		return &lostRaceError{obstacle: *other}
	}
	if c.returnChange, err = s.acquireChange(ctx, c.plan); err != nil {
		return err
	}
	if c.usedPlan = !c.plan.private; c.usedPlan {
		err := s.ledger.UsePlan(ctx, c.plan.manifest.ID, runID)
		if errors.Is(err, store.ErrConflict) {
			return refusePlan(ErrPlanUsed, "another run began applying it first; plan again")
		}
		if err != nil {
			return err
		}
	}
	now := time.Now().UTC()
	var planned []ledger.Entry
	for _, change := range c.plan.manifest.Summary.Changes {
		planned = append(planned, ledger.Entry{Time: now, Step: ledger.Planned, Address: change.Address, Action: string(change.Action)})
	}
	if len(planned) == 0 {
		return nil
	}
	return c.x.record.Intend(ctx, planned)
}

// undo is only for an apply that cannot have started anything.
func (c *commitment) undo(ctx context.Context) {
	s, runID := c.x.s, c.x.record.Run().ID
	if c.usedPlan {
		s.persist(ctx, "mark the plan as unused", func(ctx context.Context) error {
			return s.ledger.ReturnPlan(ctx, c.plan.manifest.ID, runID)
		})
	}
	if c.returnChange != nil {
		s.persist(ctx, "give back the change lock", c.returnChange)
	}
	c.x.retire(ctx)
}

func (s *session) acquireChange(ctx context.Context, plan *Plan) (undo func(context.Context) error, err error) {
	undo, err = s.changeLocks.Acquire(ctx, s.change, s.target, plan.manifest.Generation)
	if errors.Is(err, changelock.ErrSuperseded) {
		return nil, refusePlan(ErrPlanStale, "%w", err)
	}
	return undo, err
}

// applyNothing finishes a run whose plan is empty. For its change, that counts as applied.
func (s *session) applyNothing(ctx context.Context, plan *Plan) (*Result, error) {
	if s.change != "" {
		if _, err := s.acquireChange(ctx, plan); err != nil {
			return nil, err
		}
		if err := s.changeLocks.Applied(ctx, s.change, s.target); err != nil {
			return nil, err
		}
	}
	return &Result{Outcome: NoChanges, Plan: plan}, nil
}
