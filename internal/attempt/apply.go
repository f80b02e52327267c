package attempt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// ErrPlanUsed means that another run spent the plan first.
var ErrPlanUsed = errors.New("another run began applying it first")

// An Order is an approved plan, with the change locks and the history of durations that its apply
// updates.
type Order struct {
	PlanID string
	// Private is true if no other run can have the plan, so that its use needs no record.
	Private    bool
	HasChanges bool
	Changes    []outcome.Change
	// Touched are the addresses that a change lock by resource covers.
	Touched []string
	// Base is the state that the plan was made from, or nil if it is encrypted.
	Base       *ledger.Revision
	Generation changelock.Generation
	Args       tfcli.ApplyArgs

	ChangeLocks *changelock.Locks
	History     *locktimeout.History
}

// A Report is how an apply ended, and what was done about it.
type Report struct {
	outcome.Apply
	RunID    string
	Started  time.Time
	LockHeld time.Duration
	// Rescue is set if the state could not be saved.
	Rescue Rescue
	// RecordLeftOpen is true if the store was down at the end.
	RecordLeftOpen bool
}

// Apply runs one apply. After an error, or [outcome.NeverStarted], nothing has
// changed and the plan is unspent.
func Apply(ctx context.Context, job Job, order Order) (_ Report, err error) {
	defer job.Call.attempt(statelock.OperationApply)(&err)
	earlier, err := setAsideErroredState(job)
	if err != nil {
		return Report{}, err
	}
	rec := job.NewRecord(statelock.OperationApply)
	rec.PlanID, rec.Base, rec.MayHaveUnsavedWork = order.PlanID, order.Base, true
	// The record comes before the checks. Of two applies that race, at least one then sees the other.
	r, err := job.start(ctx, rec)
	if err != nil {
		return Report{}, err
	}
	undo, err := r.commit(ctx, order)
	var x execution
	if err == nil {
		x, err = r.execute(ctx, func(ctx context.Context, w tfcli.Watcher) (tfcli.Exit, error) {
			return job.Session.Terraform.Apply(ctx, order.Args, w)
		})
	}
	if err != nil && r.tenure().Since.IsZero() {
		undo(outcome.Ending{})
		return Report{}, err
	}

	// Nothing from here on can be cancelled.
	cancelled, ctx := ctx.Err() != nil, context.WithoutCancel(ctx)
	unsaved := r.unsavedState(earlier, order.Base)
	report := Report{Apply: r.judge(ctx, order, x, unsaved), RunID: rec.ID, Started: r.spawned, LockHeld: r.lockHeld(x)}
	if report.Kind == outcome.NeverStarted {
		if undo(report.Ending); cancelled {
			return report, nil
		}
		return report, x.beaten(report.Ending)
	}
	r.finish(ctx, order, x, unsaved, &report)
	return report, nil
}

// commit checks that nothing blocks the apply, takes its change locks, marks its plan as used and
// journals what it will do. undo reverses that and removes the record, so it is only for an apply that
// changed nothing.
func (r *run) commit(ctx context.Context, order Order) (undo func(outcome.Ending), err error) {
	site, runID := r.Session, r.record.Attempt().ID
	var usedPlan bool
	var returnChange func(context.Context) error
	undo = func(end outcome.Ending) {
		if usedPlan {
			site.Persist(ctx, "mark the plan as unused", func(ctx context.Context) error { return site.Ledger.ReturnPlan(ctx, order.PlanID, runID) })
		}
		if returnChange != nil {
			site.Persist(ctx, "give back the change lock", returnChange)
		}
		r.retire(ctx, end)
	}
	checkAlone := func() error { return r.CheckAlone(ctx, runID) }
	acquire := func() (err error) {
		returnChange, err = order.ChangeLocks.Acquire(ctx, r.Change, changelock.TargetOf(site.Backend), order.Generation, order.Touched...)
		return err
	}
	if r.Change == "" {
		err = background.Together(checkAlone, acquire) // an apply outside any change only reads the change locks
	} else if err = checkAlone(); err == nil {
		err = acquire()
	}
	if err != nil {
		return undo, err
	}
	if usedPlan = !order.Private; usedPlan {
		if err = site.Ledger.UsePlan(ctx, order.PlanID, runID); errors.Is(err, store.ErrConflict) {
			err = ErrPlanUsed
		}
	}
	if err != nil || len(order.Changes) == 0 {
		return undo, err
	}
	now := time.Now().UTC()
	planned := make([]ledger.Entry, len(order.Changes))
	for i, change := range order.Changes {
		planned[i] = ledger.Entry{Time: now, Step: ledger.Planned, Address: change.Address, Action: string(change.Action)}
	}
	return undo, r.record.Intend(ctx, planned)
}

// CheckAlone returns an error if a hold, or any apply but this one, is in the way.
func (j Job) CheckAlone(ctx context.Context, runID string) error {
	blocks, err := holder.ReadBlocks(ctx, j.Session.Ledger, runID)
	if j.Call != nil && len(blocks.Open) > 0 {
		j.Call.SawOpenRuns = true
	}
	switch {
	case err != nil:
		return err
	case blocks.OnlySilence():
		return &wait.LostRaceError{Obstacle: wait.RunObstacle(blocks.Silent[0])}
	case len(blocks.Holds) > 0:
		return &holder.HeldError{Holds: blocks.Holds}
	case len(blocks.Going) > 0:
		return &wait.LostRaceError{Obstacle: wait.RunObstacle(blocks.Going[0])}
	}
	return nil
}

// judge decides the outcome. It first gathers the facts that Terraform's output cannot give.
func (r *run) judge(ctx context.Context, order Order, x execution, unsaved unsavedState) outcome.Apply {
	facts := outcome.Facts{Exit: x.exit, HasChanges: order.HasChanges, LostLock: x.lock.lost, ErroredState: unsaved.failed}
	if r.fold.NeedsState() {
		facts.State, _ = r.pullState(ctx) // no state is no evidence
	}
	end := r.fold.Apply(facts).Ending
	if unlocking := r.finishUnlocking(ctx, x.lock, end); end.UnlockFailed && unlocking != notUnlocked {
		facts.Unlocked = true
		r.Listener.Warn("Terraform reported that its unlock failed, but it had the lock until its state was saved, and the lock is gone now.")
	}
	return r.fold.Apply(facts)
}

func (r *run) lockHeld(x execution) time.Duration {
	held := x.took
	if t := r.tenure(); t.Contended && !t.Since.IsZero() {
		held = r.spawned.Add(x.took).Sub(t.Since)
	}
	return max(held, time.Millisecond)
}

func (r *run) finish(ctx context.Context, order Order, x execution, unsaved unsavedState, report *Report) {
	site := r.Session
	lost := len(report.Holds) > 0 && report.Holds[0] == outcome.LostLock
	if lost && !x.lock.lost {
		r.Listener.LockLost(nil)
	}
	if unsaved.failed {
		report.Rescue = r.rescue(ctx, unsaved.data)
	}
	// Nothing depends on the order of this write, so it goes beside the others.
	var timing sync.WaitGroup
	defer timing.Wait()
	sample := locktimeout.Sample{Duration: report.LockHeld, LowerBound: !report.Kind.Complete()}
	timing.Go(func() {
		site.Persist(ctx, "record how long the apply took", func(ctx context.Context) error { return order.History.Record(ctx, site.State, sample) })
	})
	if report.RecordLeftOpen = !r.closeRecord(ctx, report.Apply); report.RecordLeftOpen {
		r.Listener.Warn("The run record is still open, and blocks applies. This run's outcome was %q. Once the store is back, check the state's status.", report.Kind)
	}
	if x.sawIncident || lost {
		r.saveVersion(ctx, "")
	}

	target := changelock.TargetOf(site.Backend)
	site.Persist(ctx, "update the change lock", func(ctx context.Context) error {
		if report.Kind.Complete() {
			return order.ChangeLocks.Applied(ctx, r.Change, target)
		}
		return order.ChangeLocks.Failed(ctx, r.Change, target)
	})
}

// closeRecord reports whether it could record the end. The open record blocks applies until it is
// closed, so any hold is placed first, and there is no gap.
func (r *run) closeRecord(ctx context.Context, a outcome.Apply) bool {
	rec := r.stopRecording(a.Ending)
	rec.Outcome, rec.MayHaveUnsavedWork = string(a.Kind), len(a.Holds) > 0
	return r.Session.Persist(ctx, "record the end of the apply", func(ctx context.Context) error {
		for _, hold := range a.Holds {
			if err := r.Session.Ledger.PlaceHold(ctx, ledger.HoldFor(rec, hold.Cause, hold.Reason)); err != nil {
				return err
			}
		}
		if err := r.record.FlushJournal(ctx); err != nil {
			return err
		}
		if !a.MayLeaveLock() {
			return r.record.Close(ctx, rec)
		}
		return r.record.Save(ctx, rec) // it may have to prove the lock's holder dead
	})
}
