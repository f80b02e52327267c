package safeapply

import (
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/store"
)

// finish records an apply that got the lock. Nothing here can be cancelled.
func (x *execution) finish(ctx context.Context, plan *Plan, unsaved unsavedState) (*Result, error) {
	if d := x.seen.releasing; d != nil && d.Lost {
		x.loseLock(nil)
	}
	result := &Result{
		Outcome: x.outcome(plan, unsaved), RunID: x.record.Run().ID, Plan: plan,
		LockHeld: x.lockHeld(), Outputs: x.seen.outputs, Incomplete: x.seen.incomplete(),
	}
	incident := &IncidentError{Outcome: result.Outcome, RunID: result.RunID}
	if unsaved.failed {
		incident.SavedState, incident.detail = x.rescue(ctx, unsaved.data)
	}
	result.RecordLeftOpen = !x.closeRecord(ctx, result.Outcome)
	if result.RecordLeftOpen {
		x.s.warn("The run record is still open, and blocks applies. This run's outcome was %q. Once the store is back, see `tfsafe status`.", result.Outcome)
	}
	if x.saving || x.lostLock.Load() {
		x.saveVersion(context.WithoutCancel(ctx))
	}
	x.account(ctx, result)

	switch result.Outcome {
	case Applied, NoChanges:
		return result, nil
	case OutcomeUnknown:
		incident.detail = x.whyUnknown()
		return result, incident
	case StateNotSaved, LockLost:
		return result, incident
	default:
		return result, x.failure(ctx)
	}
}

// outcome goes by what Terraform said. A late cancellation or a failed unlock
// makes its exit look like a failure when all was applied.
func (x *execution) outcome(plan *Plan, unsaved unsavedState) Outcome {
	succeeded := x.exit.Code == 0 || x.seen.summarized && x.seen.otherErrors == 0 && x.seen.releasing == nil
	switch {
	case unsaved.failed:
		return StateNotSaved
	case x.lostLock.Load():
		return LockLost
	case succeeded && !plan.manifest.Summary.HasChanges:
		return NoChanges
	case succeeded:
		return Applied
	case x.endedAbruptly() && x.seen.changing:
		return OutcomeUnknown
	case x.seen.interrupts > 0:
		return Interrupted
	case x.seen.releasing != nil && x.seen.otherErrors == 0:
		return AppliedUnlockFailed
	}
	return Failed
}

func (x *execution) whyUnknown() string {
	switch {
	case x.seen.interrupts > 1:
		return "Terraform got two interrupts, so something besides tfsafe signals it; under systemd, set KillMode=mixed. "
	case x.exit.Killed:
		return "Terraform was killed at the deadline set for stopping. "
	case x.exit.Code < 0:
		return "Terraform was killed. "
	}
	return fmt.Sprintf("Terraform crashed with exit code %d. ", x.exit.Code)
}

func (x *execution) lockHeld() time.Duration {
	if x.seen.contended && !x.seen.lockedBy.IsZero() {
		return max(x.exited.Sub(x.seen.lockedBy), time.Millisecond)
	}
	return x.exited.Sub(x.spawned)
}

// closeRecord places any hold first, so that something blocks applies at every moment.
func (x *execution) closeRecord(ctx context.Context, outcome Outcome) bool {
	run := x.stopRecording()
	run.Outcome = string(outcome)
	var holds []ledger.Hold
	if x.lostLock.Load() {
		holds = append(holds, x.lockLostHold())
	}
	switch {
	case outcome == StateNotSaved:
		holds = append(holds, ledger.HoldFor(run, ledger.StateNotSaved, "could not save its state"))
	case outcome == OutcomeUnknown && x.seen.interrupts > 1:
		holds = append(holds, ledger.HoldFor(run, ledger.Unfinished, "got two interrupts and abandoned its work"))
	}
	// A killed apply's open record blocks by itself, until its lock is dealt with.
	run.Unsettled = outcome == OutcomeUnknown || len(holds) > 0
	staysOpen := x.mayHaveLeftLock() && outcome != Applied && outcome != NoChanges

	return x.s.persist(ctx, "record the end of the apply", func(ctx context.Context) error {
		for _, hold := range holds {
			if err := x.s.ledger.PlaceHold(ctx, hold); err != nil {
				return err
			}
		}
		if err := x.record.FlushJournal(ctx); err != nil {
			return err
		}
		if !staysOpen {
			return x.s.ledger.CloseRun(ctx, run)
		}
		_, err := x.s.ledger.SaveRun(ctx, run, store.Absent)
		return err
	})
}

// account tells the change locks and the history, and tidies up.
func (x *execution) account(ctx context.Context, result *Result) {
	s := x.s
	complete := result.Outcome == Applied || result.Outcome == NoChanges || result.Outcome == AppliedUnlockFailed
	s.persist(ctx, "update the change lock", func(ctx context.Context) error {
		if complete {
			return s.changeLocks.Applied(ctx, s.change, s.target)
		}
		return s.changeLocks.Failed(ctx, s.change, s.target)
	})
	s.persist(ctx, "record how long the apply took", func(ctx context.Context) error {
		return s.history.Record(ctx, s.state, locktimeout.Sample{Duration: result.LockHeld, LowerBound: !complete})
	})
	if result.Outcome == Applied && !result.RecordLeftOpen {
		ctx, cancel := context.WithTimeout(ctx, s.storePatience)
		defer cancel()
		_ = s.ledger.Prune(ctx, x.spawned) // the next apply tries again
	}
}
