// Package attempt runs Terraform against a state, and keeps the records that others
// need to judge it. Every write to state, whether an apply, a guarded command or
// a step of recovery, goes through [Job.write]. Start reading there.
package attempt

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// A change is what differs between an apply and an edit.
type change interface {
	// describe completes the attempt's record.
	describe(*ledger.Attempt)
	// prepare takes what the change needs, and journals what it will do. It calls
	// check, and may do nothing that others can see unless that passes.
	prepare(ctx context.Context, a *attempt, check func() error) error
	// run runs Terraform to its end. An error means that it never started.
	run(ctx context.Context, lockTimeout time.Duration, w tfcli.Watcher) error
	judge(ctx context.Context, a *attempt, seen observed) outcome.Write
	// undo reverses prepare, for a change that provably did nothing.
	undo(ctx context.Context, a *attempt)
	// finish records the end, beside the attempt's own record.
	finish(ctx context.Context, a *attempt, report Report)
}

// A Report is how a write ended, and what was done about it.
type Report struct {
	outcome.Write
	RunID    string
	Started  time.Time
	LockHeld time.Duration
	// Rescue is set if the state could not be saved.
	Rescue Rescue
	// RecordLeftOpen is true if the store was down at the end.
	RecordLeftOpen bool
}

// write makes one try at a change to state, once the lock has been seen to be free. The holds in excused
// do not stop it. After an error, a lost race or [outcome.NeverStarted], nothing has changed.
//
// Each kind of change pins its state: an apply through its plan, and an edit through [tfcli.Editor].
func (j *Job) write(ctx context.Context, c change, excused []string, lockTimeout time.Duration) (Report, *lostRace, error) {
	earlier := j.erroredFile()

	// The record comes before the check. Of two writers that race, at least one then sees the other.
	// From here on, a crash leaves the record open, and that blocks other writers.
	rec := j.newRecord(statelock.OperationApply)
	rec.MayHaveUnsavedWork = true
	c.describe(&rec)
	a, err := j.open(ctx, rec)
	if err != nil {
		return Report{}, nil, err
	}

	var race *lostRace
	err = c.prepare(ctx, a, func() (err error) {
		race, err = a.checkAlone(ctx, excused)
		return err
	})
	var seen observed
	if err == nil {
		defer a.holdOnPanic(ctx, c)
		seen, err = a.watch(ctx, func(ctx context.Context, w tfcli.Watcher) error { return c.run(ctx, lockTimeout, w) })
	}

	// Nothing from here on can be cancelled.
	seen.cancelled = ctx.Err() != nil
	ctx = context.WithoutCancel(ctx)
	if err != nil && !a.hadLock() {
		c.undo(ctx, a)
		a.discard(ctx, outcome.Ending{})
		if errors.Is(err, errOtherWriter) {
			return Report{}, race, nil
		}
		return Report{}, nil, err
	}

	seen.unsaved = a.unsavedState(earlier)
	report := Report{Write: c.judge(ctx, a, seen), RunID: rec.ID, Started: a.spawned, LockHeld: a.lockHeld(seen)}
	if report.Kind == outcome.NeverStarted {
		c.undo(ctx, a)
		a.discard(ctx, report.Ending)
		race, err = seen.whyNotLocked(report.Ending)
		return report, race, err
	}

	lostLock := slices.Contains(report.Holds, outcome.LostLock)
	if lostLock && !seen.lock.lost {
		j.Listener.LockLost(nil)
	}
	if seen.unsaved.failed {
		report.Rescue = a.rescue(ctx, seen.unsaved.data)
	}
	var finishing sync.WaitGroup
	defer finishing.Wait()
	ended := report
	finishing.Go(func() { c.finish(ctx, a, ended) })
	report.RecordLeftOpen = !a.close(ctx, report.Write, seen.lock.mayReturn)
	if seen.incident || lostLock {
		a.saveVersion(ctx, "")
	}
	return report, nil, nil
}

var errOtherWriter = errors.New("another writer is under way")

// checkAlone returns an error if a hold or another writer is in the way. With
// errOtherWriter, it also says whom to wait for.
func (a *attempt) checkAlone(ctx context.Context, excused []string) (*lostRace, error) {
	blocks, err := holder.ReadBlocks(ctx, a.Session.Ledger, a.id)
	blocks = blocks.Excusing(excused)
	switch {
	case err != nil:
		return nil, err
	case blocks.OnlySilence():
		return &lostRace{winner: wait.ForWriter(blocks.Silent[0])}, errOtherWriter
	case len(blocks.Holds) > 0:
		return nil, &holder.HeldError{Holds: blocks.Holds}
	case len(blocks.Active) > 0:
		return &lostRace{winner: wait.ForWriter(blocks.Active[0])}, errOtherWriter
	}
	return nil, nil
}

// holdOnPanic must be deferred. A caller's function that panics then leaves a hold, and not a heartbeat that never ends.
func (a *attempt) holdOnPanic(ctx context.Context, c change) {
	if a.watchEnded {
		return
	}
	end := outcome.Edit(outcome.EditFacts{EditExit: tfcli.EditExit{Abrupt: "its caller panicked"}})
	a.close(ctx, end, false)
	c.finish(ctx, a, Report{Write: end})
}

func (a *attempt) lockHeld(seen observed) time.Duration {
	held := seen.took
	if window := a.lockWindow(); window.Contended && !window.Since.IsZero() {
		held = a.spawned.Add(seen.took).Sub(window.Since)
	}
	return max(held, time.Millisecond)
}
