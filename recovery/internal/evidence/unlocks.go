package evidence

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// gatherUnlocks finds the writers that nothing accounts for: those whose lock
// was removed and who kept no journal, and the runs that may not have ended.
func (l *loader) gatherUnlocks(ctx context.Context, runs []ledger.Attempt) {
	trail, err := l.Ledger.AuditTrail(ctx)
	if err != nil {
		l.gap(sourceUnlocks, err)
	}
	removals := removalsIn(trail)
	for _, unlock := range removals {
		switch {
		case !mayMakeObjects(unlock.Lock), l.Reconciled.Has(UnlockID(unlock)):
		case slices.ContainsFunc(runs, func(run ledger.Attempt) bool { return wasEvicted(run, unlock) }):
			l.JournalledUnlocks = append(l.JournalledUnlocks, unlock)
		default:
			l.Unlocks = append(l.Unlocks, unlock)
		}
	}
	if err == nil {
		l.read(sourceUnlocks, "%d, of which %d not reconciled", len(removals), len(l.Unlocks))
	}
	for _, run := range runs {
		if !l.Reconciled.Has(SilentID(run)) && l.mayStillWrite(ctx, run, removals) {
			l.Silent = append(l.Silent, run)
		}
	}
}

// removalsIn returns the decisions to remove a lock, but for those that left it in place.
func removalsIn(trail []ledger.AuditEntry) (removals []ledger.AuditEntry) {
	left := map[string]bool{}
	for _, e := range trail {
		left[e.Decision] = e.LeftLock()
	}
	for _, e := range trail {
		if (e.Action == "unlock" || e.Action == "reclaim") && e.Lock != nil && !left[e.ID] {
			removals = append(removals, e)
		}
	}
	return removals
}

// wasEvicted reports whether the lock was the run's. A run that died early never learned its lock's ID.
func wasEvicted(run ledger.Attempt, unlock ledger.AuditEntry) bool {
	answer := holder.Match(unlock.Lock, run, time.Time{})
	brokeOff := run.Outcome == "" || run.Outcome == string(safeapply.OutcomeUnknown)
	return answer == holder.Yes && run.LockID != "" || answer != holder.No && brokeOff && run.Who == unlock.Lock.Who
}

// mayMakeObjects is false for a holder that only reads, or only edits state.
func mayMakeObjects(lock *statelock.Lock) bool {
	return holder.MayWrite(lock) && lock.Operation != lockers.OperationImport && !strings.HasPrefix(string(lock.Operation), "state-")
}

// SilentID is the ID of the doubt about a silent apply.
func SilentID(run ledger.Attempt) string { return "run-" + run.ID }

// UnlockID is the ID of the doubt about a removed lock.
func UnlockID(unlock ledger.AuditEntry) string {
	return "unlock-" + tfcli.Digest([]byte(unlock.ID))[:12]
}

// mayStillWrite is true of a run that has gone quiet, unless it is proven to
// have ended, or someone attested to that when they removed its lock.
func (l *loader) mayStillWrite(ctx context.Context, run ledger.Attempt, removals []ledger.AuditEntry) bool {
	switch {
	case !run.MayHaveUnsavedWork, !run.Finished.IsZero(), proc.ID(run.Terraform).Gone():
		return false
	case !slices.ContainsFunc(l.Holds, func(h ledger.Hold) bool { return h.RunID == run.ID }):
		return false // it never started, or it is going, which is refused as such
	case slices.ContainsFunc(removals, func(unlock ledger.AuditEntry) bool { return wasEvicted(run, unlock) }):
		return false
	}
	lock := statelock.Lock{ID: run.LockID, Operation: run.Operation, Who: run.Who, Created: run.Started}
	subject := liveness.Holder{State: l.State, Run: &run.Run, Lock: lock}
	probes := append([]liveness.Probe{liveness.ProcessProbe()}, l.options.Probes...)
	return liveness.Check(ctx, subject, probes, &liveness.CheckOptions{Timeout: l.options.ProbeTimeout}).Verdict != liveness.Dead
}

// HalfMadeID is the ID under which a person vouches for an object whose provisioners may not have finished.
func HalfMadeID(key Key) string {
	return "create-" + tfcli.Digest([]byte(key.Address + " " + key.ID))[:12]
}

// MayHaveSaved reports whether a writer is a tfsafe run, and the only one in sight that can have put an object in state.
func (e *Evidence) MayHaveSaved(writer string, key Key) bool {
	i := slices.IndexFunc(e.Runs, func(r Apply) bool { return RunName(r.Run.ID) == writer })
	if i < 0 || e.LacksAWriter() {
		return false
	}
	first := slices.IndexFunc(e.Copies, func(c *Copy) bool { return c.Kind == BucketVersion && key.In(c.File) })
	return first < 0 || !e.Copies[first].Time.After(e.endOf(e.Runs[i].Run))
}

// outlivesHeartbeat is how long after its last heartbeat a run is taken to have been writing.
const outlivesHeartbeat = 2 * time.Minute

// endOf returns the time after which a write is not taken for a run's.
func (e *Evidence) endOf(run ledger.Attempt) time.Time {
	end := Earlier(run.Finished, run.LastBeat().Add(outlivesHeartbeat))
	for _, unlock := range e.JournalledUnlocks {
		if wasEvicted(run, unlock) {
			end = Earlier(end, unlock.Time)
		}
	}
	return end
}

// contestedSince returns the time from which two writers are known to have been free to write, or zero.
func (e *Evidence) contestedSince() (since time.Time) {
	for _, unlock := range slices.Concat(e.Unlocks, e.JournalledUnlocks) {
		since = Earlier(since, unlock.Time)
	}
	if slices.ContainsFunc(e.Holds, func(h ledger.Hold) bool { return h.Cause == ledger.LockLost }) {
		since = Earlier(since, e.Held)
	}
	return since.Truncate(time.Second) // a bucket rounds times down
}
