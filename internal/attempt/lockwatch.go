package attempt

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// startInterval is how often we look for the first sign that Terraform has the
	// lock. A kill before that leaves a lock whose holder nobody can prove dead.
	startInterval = 2 * time.Millisecond
	// lockInterval is how often a running write reads a lock that it does not defend.
	lockInterval = 2 * time.Second
	// missesForLoss is how many reads in a row must miss the lock before it counts as lost.
	missesForLoss = 2
	// doubtAfter is how long Terraform may sit by a lock that could be its own before we say so.
	doubtAfter = 15 * time.Second
)

// A lockReport is what the watch saw of the attempt's lock.
type lockReport struct {
	// id is empty if the lock was never seen.
	id string
	// edited is true if we may have signed or retaken it.
	edited bool
	// mayReturn is true if a retake got no answer, and so may yet land.
	mayReturn bool
	lost      bool
	// stateAtRelease is a migration's destination, as it was when its lock was first found gone.
	stateAtRelease *[]byte
}

// watchLock follows the lock while Terraform runs. It interrupts Terraform if someone else got the
// lock first, learns which lock is ours, and notices if that is taken away.
func (a *attempt) watchLock(ctx context.Context, withdraw func(withdrawal), lose func(successor *statelock.Lock)) lockReport {
	if a.Session.Inspector == nil {
		return lockReport{}
	}
	reader := a.newLockReader()
	if a.isEdit {
		return a.watchEditLock(ctx, reader, lose)
	}
	d := a.newDefence(reader)
	defer d.bookkeeping.Wait()
	firstMark := make(chan writeMark, 1)
	d.bookkeeping.Go(func() { firstMark <- d.readMark(ctx) }) // while Terraform starts, so that it never delays the first read
	lockedBy, ok := a.awaitLocking(ctx, reader, withdraw)
	if !ok {
		return lockReport{}
	}
	witness := a.Session.Witness(a.id)
	defer witness.Remove()
	ours := a.learnLock(ctx, reader, lockedBy, witness)
	if ours == nil {
		return lockReport{}
	}

	d.begin(ctx, *ours, lockedBy, <-firstMark)
	lost := a.followLock(ctx, reader, d, lose)
	if lost {
		d.keepRetaking(ctx)
	}
	return lockReport{id: ours.lock.ID, edited: d.edited, mayReturn: d.mayReturn, lost: lost}
}

// canLoseLock is false for a local lock, which cannot be taken away, and for consul's, which comes back under a new ID.
func (a *attempt) canLoseLock() bool {
	backend := a.Session.State.Backend
	return a.writes && backend != statelock.Local && backend != statelock.Consul
}

// followLock reads and defends the lock until it is lost, or there is nothing more to do.
func (a *attempt) followLock(ctx context.Context, reader *lockReader, d *defence, lose func(*statelock.Lock)) (lost bool) {
	misses := 0
	for (a.canLoseLock() || d.wantsToSign()) && reader.pause(ctx, d.interval(misses)) {
		if misses == 0 && d.markIsDue() {
			d.renewMark(ctx)
			continue
		}
		read := reader.read(ctx, d.lock.ID)
		if read.is(d.lock.ID) {
			misses = 0
			d.sawOurs(ctx, read)
			continue
		}
		if !read.stillWorking || !a.canLoseLock() {
			continue
		}
		misses++
		retaken, safely := d.retake(ctx, read.lock)
		if safely {
			misses = 0
		} else if retaken || misses == missesForLoss {
			lose(read.lock)
			return true
		}
	}
	return false
}

// awaitLocking returns a time by which Terraform had the lock. A Terraform that waits for someone
// else's lock notices its release up to 16 s late, so it is interrupted, and we do the waiting.
func (a *attempt) awaitLocking(ctx context.Context, reader *lockReader, withdraw func(withdrawal)) (time.Time, bool) {
	select {
	case <-a.started:
	case <-ctx.Done():
	}
	var children func() []proc.Member
	var warned bool
	var nextRead time.Time
	interval := startInterval
	for background.Sleep(ctx, interval) {
		terraform := proc.ID(a.record.Attempt().Terraform)
		if children == nil && terraform.PID != 0 {
			children = terraform.WatchChildren()
		}
		window := a.lockWindow()
		switch {
		case !window.Since.IsZero():
			return window.Since, true
		// Terraform starts its first provider once it has the lock, which can be seconds before it prints anything.
		case children != nil && slices.ContainsFunc(children(), proc.Member.IsPlugin):
			return time.Now(), true
		// An interrupt may not get through a wrapper, so Terraform's own process has to be known first.
		case !window.Contended || time.Now().Before(nextRead) || terraform.PID == 0 && !a.Terraform.IsDirect():
			continue
		}

		interval = outputDelay
		lock, _ := reader.inspect(ctx) // the poll warns of failures
		nextRead = time.Now().Add(max(lockInterval, reader.poll.UntilDue()))
		switch {
		case lock == nil:
		case a.isForeign(ctx, lock):
			withdraw(withdrawal{winner: wait.ForLock(lock)})
		case !warned && time.Since(a.spawned) > doubtAfter:
			warned = true
			a.warnOfOwnLock(lock)
		}
	}
	return time.Time{}, false
}

func (a *attempt) warnOfOwnLock(lock *statelock.Lock) {
	stop := "cancel the run"
	if a.isEdit {
		stop = "kill Terraform, which may ignore a cancellation while it waits,"
	}
	a.Listener.Warn("Terraform shows no sign of work, and the lock of %s may be its own. If the backend's reply was lost, "+
		"it is waiting for itself: if this lasts, %s and check the state's status.", holder.Describe(lock), stop)
}

// isForeign is true only if lock cannot be ours. That Terraform says it is waiting is not enough: it
// also says so when a backend is slow to grant the lock. Some servers also rewrite the lock's fields.
func (a *attempt) isForeign(ctx context.Context, lock *statelock.Lock) bool {
	if holder.Match(lock, a.current(), time.Time{}) == holder.No {
		return true
	}
	others, _ := a.Session.Ledger.OtherOpenAttempts(ctx, a.id) // unreadable proves nothing
	return slices.ContainsFunc(others, func(other ledger.Attempt) bool { return other.LockID == lock.ID })
}

// learnLock returns a read of the attempt's own lock, or nil if that is never seen. Terraform
// has the lock from lockedBy until its work ends, so a lock read between the two should be its own.
func (a *attempt) learnLock(ctx context.Context, reader *lockReader, lockedBy time.Time, witness holder.Witness) *lockRead {
	if window := a.lockWindow(); !window.Contended && !window.Closing {
		// The witness file has the time at once, so the record can wait a moment for the lock's ID, and take
		// both in one write.
		update := a.record.Update
		if witness.Note() {
			update = a.record.UpdateSoon
		}
		update(func(rec *ledger.Attempt) { rec.LockedBy = lockedBy.UTC() })
	}

	// A kill may come at any moment, so the first read does not wait its turn.
	reader.poll.Doubt()
	misses := 0
	var pause time.Duration
	for misses < missesForLoss && background.Sleep(ctx, pause) && !a.lockWindow().Closing {
		read := reader.readWhileHeld(ctx)
		pause = max(reader.poll.UntilDue(), outputDelay)
		if !read.stillWorking {
			continue
		}
		switch a.matchWhileHeld(read, lockedBy) {
		case holder.Yes:
			a.record.Update(func(rec *ledger.Attempt) { rec.LockID = read.lock.ID })
			return &read
		case holder.Maybe:
			return &read
		case holder.No:
			misses++
			pause = max(pause, lockInterval)
		}
	}
	if misses > 0 || a.lockWindow().Closing {
		// From here on, a lock that fits might be a successor's.
		witness.Remove()
		a.record.Update(func(rec *ledger.Attempt) { rec.LockedBy = time.Time{} })
	}
	if misses == missesForLoss {
		a.Listener.Warn("Terraform is at work, but its lock is not where the inspector looks. The inspector may use another region or " +
			"account, or the plan may have been saved with other lock settings. If the lock is taken away, that will show only at the end.")
	}
	return nil
}

// matchWhileHeld judges what was read while Terraform worked.
func (a *attempt) matchWhileHeld(read lockRead, lockedBy time.Time) holder.Answer {
	lock := read.lock
	if lock == nil {
		return holder.No
	}
	// Only an http server may keep a lock's ID and drop the rest. Elsewhere such a lock is not Terraform's record.
	if lock.Operation == "" && a.Session.State.Backend != statelock.HTTP {
		return holder.Maybe
	}
	rec := a.current()
	rec.Started = a.spawned
	rec.LockedBy = lockedBy
	return holder.Match(lock, rec, read.ended)
}
