package safeapply

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// apply waits for the lock and applies a private copy of an approved plan.
func (c *call) apply(ctx context.Context, plan *Plan, justPlanned bool) (*Result, error) {
	c.enter(PhaseWaiting)
	file, cleanUp, err := privatePlanFile(plan.bytes())
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	order := c.orderFor(plan, file)
	whenFree := func(attempt func(time.Duration) error) error {
		if justPlanned {
			return c.waiter.WhenStillFree(ctx, attempt)
		}
		return c.waiter.WhenFree(ctx, true, attempt)
	}
	var report attempt.Report
	err = c.installingIfNeeded(ctx, func() (outcome.Ending, error) {
		err := whenFree(func(lockTimeout time.Duration) (err error) {
			if err := c.checkAfterWait(ctx, plan); err != nil {
				return err
			}
			order.Args.LockTimeout = lockTimeout
			report, err = attempt.Apply(ctx, c.job, order)
			return err
		})
		if report.Kind != outcome.NeverStarted {
			return outcome.Ending{}, err
		}
		return report.Ending, err
	})
	if errors.Is(err, attempt.ErrPlanUsed) {
		err = cmp.Or(c.checkUnused(ctx, plan), err) // which says by whom
	}
	if err != nil {
		return nil, err
	}
	return resultOf(ctx, plan, report)
}

func (c *call) orderFor(plan *Plan, file string) attempt.Order {
	m := &plan.manifest
	order := attempt.Order{
		PlanID: m.ID, Private: plan.private, HasChanges: m.Summary.HasChanges, Generation: m.Generation, Touched: m.Summary.touched(),
		Args:        tfcli.ApplyArgs{Plan: file, Parallelism: c.runner.opts.Parallelism},
		ChangeLocks: c.changeLocks, History: c.history,
	}
	for _, change := range m.Summary.Changes {
		order.Changes = append(order.Changes, outcome.Change{Address: change.Address, Action: tfmsg.Action(change.Action)})
	}
	if lineage, serial, ok := tfcli.PlanBase(plan.bytes()); ok {
		order.Base = &ledger.Revision{Lineage: lineage, Serial: serial}
	}
	return order
}

func resultOf(ctx context.Context, plan *Plan, report attempt.Report) (*Result, error) {
	if report.Kind == outcome.NeverStarted {
		return nil, failureToStart(ctx, "apply", report.Ending)
	}
	result := &Result{
		Outcome: Outcome(report.Kind), RunID: report.RunID, Plan: plan, LockHeld: report.LockHeld,
		Outputs: report.Outputs, Incomplete: report.Incomplete, RecordLeftOpen: report.RecordLeftOpen, started: report.Started,
	}
	switch result.Outcome {
	case Applied, NoChanges:
		return result, nil
	case StateNotSaved, LockLost, OutcomeUnknown:
		return result, &IncidentError{Outcome: result.Outcome, RunID: result.RunID, SavedState: report.Rescue.Path, detail: report.Doubt + report.Rescue.Report}
	default:
		return result, failureOf(ctx, "apply", report.Ending)
	}
}

// applyNothing finishes a run whose plan is empty. For its change, that counts as applied.
func (c *call) applyNothing(ctx context.Context, plan *Plan) (*Result, error) {
	if change := c.job.Change; change != "" {
		if _, err := c.changeLocks.Acquire(ctx, change, c.target, plan.manifest.Generation, plan.manifest.Summary.touched()...); err != nil {
			return nil, err
		}
		if err := c.changeLocks.Applied(ctx, change, c.target); err != nil {
			return nil, err
		}
	}
	return &Result{Outcome: NoChanges, Plan: plan}, nil
}
