package safeapply

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// settle lets lines that Terraform has already printed reach us.
	settle = 20 * time.Millisecond
	// lockPace is how often a running apply reads its lock.
	lockPace = 2 * time.Second
	// doubtAfter is how long Terraform may sit by a lock that could be its own before we say so.
	doubtAfter = 15 * time.Second
)

// watchLock follows the lock while Terraform runs: it steps back from a lost
// race, learns which lock is ours, and notices if that is taken away.
func (x *execution) watchLock(ctx context.Context) {
	if !x.watchRace(ctx) {
		return
	}
	var ours *statelock.Lock
	var missing int
	for pace := time.Duration(0); ; pace = min(2*pace+250*time.Millisecond, lockPace) {
		lock, ok := x.inspectInFlight(ctx, pace)
		switch {
		case ctx.Err() != nil:
			return
		case !ok:
			continue
		case ours == nil && lock != nil:
			ours, missing = lock, 0
			x.bind(lock)
		case lock != nil && lock.ID == ours.ID:
			missing = 0
		default:
			missing++
		}
		if !x.canLoseLock() && ours != nil {
			return
		}
		if x.canLoseLock() && missing == 2 {
			x.loseLock(lock)
			return
		}
		if ours != nil {
			pace = lockPace
		}
	}
}

// A local lock cannot be taken away, and consul's comes back under a new ID.
func (x *execution) canLoseLock() bool {
	return x.isApply && x.s.state.Backend != statelock.Local && x.s.state.Backend != statelock.Consul
}

// watchRace returns true once Terraform has the lock. If someone else got it
// first, Terraform is withdrawn: it would notice the release up to 16 s late.
func (x *execution) watchRace(ctx context.Context) bool {
	var warned bool
	for due := time.Now(); sleep(ctx, settle); {
		contended, lockedBy := x.seen.lockProgress()
		if !lockedBy.IsZero() {
			return true
		}
		// A wrapper script may not pass an interrupt on.
		if !contended || time.Now().Before(due) || x.s.tf.IsScript() {
			continue
		}
		due = time.Now().Add(lockPace)
		switch lock, _ := x.s.inspect(ctx); {
		case lock == nil:
		case x.isForeign(ctx, lock):
			x.withdraw(&lostRaceError{obstacle: obstacle{id: lock.ID, description: "the lock", lock: lock}})
		case !warned && time.Since(x.spawned) > doubtAfter:
			warned = true
			x.s.warn("Terraform has not begun work, and the lock of %s may be its own. If the backend's reply was lost, "+
				"it is waiting for itself: if this lasts, cancel the run and see `tfsafe status`.", describeLock(lock))
		}
	}
	return false
}

// isForeign is true only if lock cannot be ours. A slow backend also makes
// Terraform say that it is waiting, and some servers rewrite the record.
func (x *execution) isForeign(ctx context.Context, lock *statelock.Lock) bool {
	run := x.record.Run()
	if rulesOut(lock, run) {
		return true
	}
	open, _ := x.s.ledger.OpenRuns(ctx) // unreadable proves nothing
	return slices.ContainsFunc(open, func(other ledger.Run) bool { return other.LockID == lock.ID })
}

// inspectInFlight waits for pace and then reads the lock, such that Terraform
// was at work on one resource throughout. A short apply unlocks within
// milliseconds, and a less careful read would see its successor's lock.
func (x *execution) inspectInFlight(ctx context.Context, pace time.Duration) (*statelock.Lock, bool) {
	if !sleep(ctx, pace) {
		return nil, false
	}
	var mark int
	for busy := false; !busy; busy = x.seen.inFlightSince(mark) {
		if mark = x.seen.mark(); !sleep(ctx, settle) {
			return nil, false
		}
	}
	mark = x.seen.mark()
	lock, err := x.s.inspect(ctx)
	if err != nil || !sleep(ctx, settle) {
		return nil, false
	}
	return lock, x.seen.inFlightSince(mark) && proc.ID(x.record.Run().Terraform).Fate() != proc.Exited
}

// bind ties lock to the run record, if our Terraform can be shown to have written it.
func (x *execution) bind(lock *statelock.Lock) {
	run := x.record.Run()
	_, lockedBy := x.seen.lockProgress()
	// Terraform's timestamps are cut to microseconds.
	created := lock.Created.Truncate(time.Microsecond)
	if lock.Who == run.Who && lock.Operation == run.Operation && lock.Created.After(x.spawned) && !created.After(lockedBy) {
		x.record.Update(func(run *ledger.Run) { run.LockID = lock.ID })
	}
}
