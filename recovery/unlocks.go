package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// gatherUnlocks finds the writers that nothing accounts for: those whose lock
// was removed and who kept no journal, and the runs that may not have ended.
func (in *incident) gatherUnlocks(ctx context.Context, runs []ledger.Attempt) {
	trail, err := in.ledger.AuditTrail(ctx)
	if err != nil {
		in.gap(sourceUnlocks, err)
	}
	removals := removalsIn(trail)
	for _, unlock := range removals {
		switch {
		case !mayMakeObjects(unlock.Lock), in.reconciled.has(unlockID(unlock)):
		case slices.ContainsFunc(runs, func(run ledger.Attempt) bool { return wasEvicted(run, unlock) }):
			in.journalledUnlocks = append(in.journalledUnlocks, unlock)
		default:
			in.unlocks = append(in.unlocks, unlock)
		}
	}
	if err == nil {
		in.read(sourceUnlocks, "%d, of which %d not reconciled", len(removals), len(in.unlocks))
	}
	for _, run := range runs {
		if id := "run-" + run.ID; !in.reconciled.has(id) && in.mayStillWrite(ctx, run, removals) {
			in.doubts = append(in.doubts, Doubt{ID: id, Kind: DoubtSilentRun, Message: plain.Line(fmt.Sprintf(
				"Apply %s by %s is silent, and nothing shows that it has ended. If it is only paused or cut off, it will write over this state. "+
					"Verify from its machine, or with a probe that knows its job.", run.ID, run.Who))})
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
	if run.LockID != "" {
		return run.LockID == unlock.Lock.ID
	}
	brokeOff := run.Outcome == "" || run.Outcome == string(safeapply.OutcomeUnknown)
	lastAlive := cmp.Or(run.Finished, run.LastBeat().Add(liveness.HeartbeatInterval))
	return brokeOff && run.Who == unlock.Lock.Who && !holder.RulesOut(unlock.Lock, run) && unlock.Lock.Created.Before(lastAlive)
}

// mayMakeObjects is false for a holder that only reads, or only edits state.
func mayMakeObjects(lock *statelock.Lock) bool {
	return holder.MayWrite(lock) && lock.Operation != operationImport && !strings.HasPrefix(string(lock.Operation), "state-")
}

func unlockID(unlock ledger.AuditEntry) string {
	return "unlock-" + tfcli.Digest([]byte(unlock.ID))[:12]
}

// unlockDoubts returns a doubt for each removed lock whose writer is unaccounted for. A
// log or a lost version accounts for one such writer, unless it ends before the lock was taken.
func (in *incident) unlockDoubts() (doubts []Doubt) {
	var accounts []time.Time
	for _, log := range in.logs {
		accounts = append(accounts, log.lastTime())
	}
	for _, f := range in.forks {
		accounts = append(accounts, f.time)
	}
	for _, unlock := range in.unlocks {
		began := unlock.Lock.Created.Truncate(time.Second)
		if i := slices.IndexFunc(accounts, func(t time.Time) bool { return t.IsZero() || !t.Before(began) }); i >= 0 {
			accounts = slices.Delete(accounts, i, i+1)
			continue
		}
		doubts = append(doubts, Doubt{ID: unlockID(unlock), Kind: DoubtUnlock, Message: plain.Line(fmt.Sprintf(
			"At %s, %s removed the lock of a writer (%.200s) who kept no journal. What it made may be in no state. Give its log (--log FILE).",
			clock(unlock.Time), unlock.By, unlock.Lock.Who))})
	}
	return doubts
}

// mayStillWrite is true of a run that has gone quiet, unless it is proven to
// have ended, or someone attested to that when they removed its lock.
func (in *incident) mayStillWrite(ctx context.Context, run ledger.Attempt, removals []ledger.AuditEntry) bool {
	switch {
	case !run.MayHaveUnsavedWork, !run.Finished.IsZero(), proc.ID(run.Terraform).Gone():
		return false
	case !slices.ContainsFunc(in.holds, func(h ledger.Hold) bool { return h.RunID == run.ID }):
		return false // it never started, or it is going, which is refused as such
	case slices.ContainsFunc(removals, func(unlock ledger.AuditEntry) bool { return wasEvicted(run, unlock) }):
		return false
	}
	subject := liveness.Holder{State: in.state, Run: &run.Run, Lock: statelock.Lock{ID: run.LockID, Operation: run.Operation, Who: run.Who, Created: run.Started}}
	probes := append([]liveness.Probe{liveness.ProcessProbe()}, in.opts.Runner.Probes...)
	return liveness.Check(ctx, subject, probes, &liveness.CheckOptions{Timeout: in.opts.Runner.ProbeTimeout}).Verdict != liveness.Dead
}
