package attempt

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// startPace is how often we look for the first sign that Terraform has the
	// lock. A kill before that leaves a lock whose holder nobody can prove dead.
	startPace = 2 * time.Millisecond
	// settle lets lines that Terraform has already printed reach us.
	settle = 20 * time.Millisecond
	// lockPace is how often a running apply reads its lock.
	lockPace = 2 * time.Second
	// doubtAfter is how long Terraform may sit by a lock that could be its own before we say so.
	doubtAfter = 15 * time.Second
)

// A lockReport is what the watch saw of the run's lock.
type lockReport struct {
	// id is empty if the lock was never seen.
	id string
	// edited is true if we may have signed or retaken it.
	edited bool
	lost   bool
}

// watchLock follows the lock while Terraform runs. It interrupts Terraform if someone else got the
// lock first, learns which lock is ours, and notices if that is taken away.
func (r *run) watchLock(ctx context.Context, withdraw func(error), lose func(successor *statelock.Lock)) lockReport {
	if r.Session.Inspector == nil {
		return lockReport{}
	}
	lockedBy, ok := r.awaitLocking(ctx, withdraw)
	if !ok {
		return lockReport{}
	}
	witness := holder.WitnessOf(r.Session, r.record.Attempt().ID)
	defer witness.Dismiss()
	ours := r.learnLock(ctx, lockedBy, witness)
	if ours == nil {
		return lockReport{}
	}
	d := r.newDefence(ours, lockedBy)
	defer d.bookkeeping.Wait()
	// A local lock cannot be taken away, and consul's comes back under a new ID.
	canLose := r.isApply && r.Session.State.Backend != statelock.Local && r.Session.State.Backend != statelock.Consul
	var lost bool
	for missing := 0; !lost && (canLose || d.wantsToSign()) && background.Sleep(ctx, d.pace(missing)); {
		mark := d.readMark(ctx)
		lock, stillWorking, err := r.readLock(ctx, ours.ID)
		switch {
		case err == nil && lock != nil && lock.ID == ours.ID:
			missing = 0
			d.sawOurs(ctx, lock, mark)
		case !stillWorking || !canLose:
		default:
			retaken, safely := d.retake(ctx, lock)
			if missing++; safely {
				missing = 0
			} else if lost = retaken || missing == 2; lost {
				lose(lock)
			}
		}
	}
	d.holdOn(ctx, lost)
	return lockReport{id: ours.ID, edited: d.edited, lost: lost}
}

// awaitLocking returns a time by which Terraform had the lock. A Terraform that waits for someone
// else's lock notices its release up to 16 s late, so it is interrupted, and we do the waiting.
func (r *run) awaitLocking(ctx context.Context, withdraw func(error)) (time.Time, bool) {
	var children func() []proc.Member
	var warned bool
	for due, pace := time.Now(), startPace; background.Sleep(ctx, pace); {
		process := proc.ID(r.record.Attempt().Terraform)
		if children == nil && process.PID != 0 {
			children = process.WatchChildren()
		}
		t := r.tenure()
		switch {
		case !t.Since.IsZero():
			return t.Since, true
		// Terraform starts its first provider once it has the lock, which can be seconds before it prints anything.
		case children != nil && slices.ContainsFunc(children(), proc.Member.IsPlugin):
			return time.Now(), true
		// An interrupt may not get through a wrapper, so Terraform's own process has to be known first.
		case !t.Contended || time.Now().Before(due) || process.PID == 0 && !r.Session.Terraform.IsDirect():
			continue
		}
		due, pace = time.Now().Add(lockPace), settle
		switch lock, _ := r.Session.Inspect(ctx); {
		case lock == nil:
		case r.isForeign(ctx, lock):
			withdraw(&wait.LostRaceError{Obstacle: wait.LockObstacle(lock)})
		case !warned && time.Since(r.spawned) > doubtAfter:
			warned = true
			r.Listener.Warn("Terraform has not begun work, and the lock of %s may be its own. If the backend's reply was lost, "+
				"it is waiting for itself: if this lasts, cancel the run and check the state's status.", holder.Describe(lock))
		}
	}
	return time.Time{}, false
}

// isForeign is true only if lock cannot be ours. That Terraform says it is waiting is not enough: it
// also says so when a backend is slow to grant the lock. Some servers also rewrite the lock's fields.
func (r *run) isForeign(ctx context.Context, lock *statelock.Lock) bool {
	rec := r.record.Attempt()
	if holder.RulesOut(lock, rec) {
		return true
	}
	open, _ := r.Session.Ledger.OpenAttempts(ctx) // unreadable proves nothing
	return slices.ContainsFunc(open, func(other ledger.Attempt) bool { return other.ID != rec.ID && other.LockID == lock.ID })
}

// learnLock returns the run's own lock, or nil if that is never seen.
//
// Terraform never says which lock is its own. But it has the lock from lockedBy
// until its work ends, so a lock read between the two is ours, unless it was stolen.
func (r *run) learnLock(ctx context.Context, lockedBy time.Time, witness holder.Witness) *statelock.Lock {
	if t := r.tenure(); !t.Contended && !t.Closing {
		// The witness file has the time at once, so the record can wait a moment for the lock's ID, and take
		// both in one write.
		update := r.record.Update
		if witness.Note() {
			update = r.record.UpdateSoon
		}
		update(func(rec *ledger.Attempt) { rec.LockedBy = lockedBy.UTC() })
	}
	misses := 0
	for pace := time.Duration(0); misses < 2 && background.Sleep(ctx, pace); pace = min(2*pace+settle, lockPace) {
		if r.tenure().Closing {
			break
		}
		lock, stillWorking, _ := r.readLock(ctx, "")
		rec := r.record.Attempt()
		switch {
		case !stillWorking:
		case lock == nil || holder.RulesOut(lock, rec):
			misses, pace = misses+1, lockPace
		default:
			if r.wroteIt(lock, rec, lockedBy) {
				r.record.Update(func(rec *ledger.Attempt) { rec.LockID = lock.ID })
			}
			return lock
		}
	}
	if misses > 0 || r.tenure().Closing {
		// From here on, a lock that fits might be a successor's.
		witness.Dismiss()
		r.record.Update(func(rec *ledger.Attempt) { rec.LockedBy = time.Time{} })
	}
	if misses == 2 {
		r.Listener.Warn("Terraform is at work, but its lock is not where the inspector looks. The inspector may use another region or account, or " +
			"the plan may have been saved with other lock settings. If the lock is taken away, that will show only at the end.")
	}
	return nil
}

// wroteIt reports whether our Terraform can be shown to have written a lock that was read while it worked.
func (r *run) wroteIt(lock *statelock.Lock, rec ledger.Attempt, lockedBy time.Time) bool {
	if lock.Operation == "" && r.Session.State.Backend == statelock.HTTP {
		// GitLab keeps only the ID, so all that we have is that nobody had time to steal it.
		return time.Since(lockedBy) < lockPace
	}
	// Terraform's timestamps are cut to microseconds.
	created := lock.Created.Truncate(time.Microsecond)
	return (lock.Who == rec.Who || rec.OutOfSight) && lock.Operation == rec.Operation && lock.Created.After(r.spawned) && !created.After(lockedBy)
}

// inspect reads the lock. An s3 lock can have two halves, a file and a DynamoDB item. A checkout that
// uses only one of them can lock as soon as that one is gone, so the loss of either counts as the loss
// of ours.
func (r *run) inspect(ctx context.Context) (*statelock.Lock, error) {
	halves, ok := r.Session.Inspector.(session.HalfInspector)
	if !ok {
		return r.Session.Inspect(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	lock, whole, err := halves.InspectHalves(ctx)
	switch {
	case err != nil || lock == nil:
		return nil, err
	case whole:
		r.seenWhole = lock.ID
	case lock.ID == r.seenWhole:
		return nil, nil
	}
	return lock, nil
}

// readLock reads the lock. Unless it has the ID expected, it also finds out
// whether Terraform was still at work after the read. A short run unlocks within
// milliseconds, and a less careful read would see no lock, or its successor's.
func (r *run) readLock(ctx context.Context, expected string) (lock *statelock.Lock, stillWorking bool, err error) {
	started := r.tenure().Starts
	if lock, err = r.inspect(ctx); err != nil || lock != nil && expected != "" && lock.ID == expected {
		return lock, false, err
	}
	read, process := time.Now(), proc.ID(r.record.Attempt().Terraform)
	hasPlugin := process.PID != 0 && slices.ContainsFunc(process.WatchChildren()(), proc.Member.IsPlugin)
	pause := settle
	if expected != "" {
		pause *= 5 // a false alarm costs more than a late one
	}
	if !background.Sleep(ctx, pause) {
		return lock, false, ctx.Err()
	}
	r.mu.Lock()
	t, inFlight := r.fold.Tenure(), r.fold.InFlightSince(started)
	r.mu.Unlock()
	// A wrapper may hold lines back, so a resource that seems in progress counts only while the process is
	// there.
	isThere := process.Exists() || process.PID == 0 && r.Session.Terraform.IsDirect()
	return lock, t.Until.After(read) || !t.Closing && isThere && (inFlight || hasPlugin), nil
}
