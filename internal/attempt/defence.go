package attempt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// Signing could race a short run's unlock, so it waits for signAfter.
	signAfter = 2 * time.Second
	// freshSighting is how recently we must have seen our lock to take it back.
	// After a longer gap, as after a pause, we may have missed a notice of its removal.
	freshSighting = 5 * time.Second
	editTimeout   = 10 * time.Second
)

// A defence writes a message into a run's lock, which is called signing it, and puts the lock back if
// it is removed. After any doubt or refusal it does neither again, and the lock is only watched.
type defence struct {
	*run
	// defender is nil once the defence has stopped.
	defender  statelock.Defender
	signature holder.Signature
	signAt    time.Time
	signed    bool
	edited    bool

	// lock is ours, as last seen or written. A mark is a token that changes whenever the state is written,
	// and mark is the one from just before that sighting.
	lock statelock.Lock
	seen time.Time
	mark string

	bookkeeping sync.WaitGroup
}

func (r *run) newDefence(ours *statelock.Lock, lockedBy time.Time) *defence {
	rec := r.record.Attempt()
	d := &defence{run: r, lock: *ours, seen: time.Now(), signAt: lockedBy.Add(signAfter)}
	if defender, ok := r.Session.Inspector.(statelock.Defender); ok && r.Defend && rec.LockID == ours.ID {
		d.defender = defender
	}
	d.signature = holder.Signature{RunID: rec.ID, Typical: r.Typical, Longest: r.Longest, Store: r.Session.SharedStoreName()}
	if rec.Job != nil {
		d.signature.JobURL = rec.Job.URL
	}
	return d
}

func (d *defence) wantsToSign() bool { return d.defender != nil && !d.signed }

// pace is the time until the next reading. A lock is declared lost only after two, well apart.
func (d *defence) pace(missing int) time.Duration {
	switch {
	case d.defender == nil || missing > 0:
		return lockPace
	case !d.isApply:
		return max(time.Until(d.signAt), holder.DefencePace)
	case d.mark == "":
		return settle
	}
	return holder.DefencePace
}

// readMark returns unknownMark if the state's mark cannot be read.
func (d *defence) readMark(ctx context.Context) string {
	if d.defender == nil || !d.isApply {
		return unknownMark
	}
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	mark, err := d.defender.WriteMark(ctx)
	if err != nil {
		return unknownMark
	}
	return "=" + mark
}

const unknownMark = "?"

// sawOurs notes that the lock was ours after mark was read, so every write up to that mark was ours too.
func (d *defence) sawOurs(ctx context.Context, lock *statelock.Lock, mark string) {
	if d.seen, d.mark = time.Now(), mark; lock.Info != d.lock.Info {
		d.defender = nil // someone else has written to it, as `tfsafe unlock` does to give notice
	}
	if !d.wantsToSign() || time.Now().Before(d.signAt) || d.tenure().Closing {
		return
	}
	d.signed, d.lock.Info = true, d.signature.String()
	if d.edit(ctx, func(ctx context.Context) error { return d.defender.Sign(ctx, d.lock.ID, d.lock.Info) }) != nil {
		d.defender = nil
	}
}

// edit runs to its end even if Terraform exits meanwhile, so that nothing lands after the last look at the lock.
func (d *defence) edit(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), editTimeout)
	defer cancel()
	err := write(ctx)
	d.edited = d.edited || !errors.Is(err, statelock.ErrNoDefence)
	return err
}

// retake puts the lock back if nobody else has it. It is safely back only if nobody wrote state in the gap.
func (d *defence) retake(ctx context.Context, found *statelock.Lock) (retaken, safely bool) {
	if d.defender == nil || found != nil || time.Since(d.seen) > freshSighting {
		d.defender = nil
		return false, false
	}
	d.signed, d.signature.Retaken = true, true
	d.lock.Info = d.signature.String()
	if d.edit(ctx, func(ctx context.Context) error { return d.defender.Retake(ctx, d.lock) }) != nil {
		d.defender = nil
		return false, false
	}
	ctx = context.WithoutCancel(ctx)
	mark := d.readMark(ctx)
	safely, d.seen = mark != unknownMark && mark == d.mark, time.Now()
	if safely {
		d.Listener.Warn("Someone removed this apply's lock while it ran. It was put back, and nobody wrote state in between.")
	}
	lock := d.lock
	d.bookkeeping.Wait()
	d.bookkeeping.Go(func() { d.recordRetaking(ctx, lock, safely) }) // the watch goes on, however slow the store is
	return true, safely
}

// recordRetaking audits the retaking and places a hold, since Terraform's unlock will now succeed and
// say nothing of the gap. It lifts the hold again only if nobody wrote state in the gap.
func (d *defence) recordRetaking(ctx context.Context, lock statelock.Lock, safely bool) {
	records, hold := d.Session.Ledger, d.lostLockHold()
	d.Session.Persist(ctx, "record that the lock was retaken", func(ctx context.Context) error {
		_, err := records.Audit(ctx, ledger.AuditEntry{Action: "lock_retaken", By: "tfsafe", Lock: &lock, Detail: "by run " + hold.RunID})
		if err := errors.Join(err, records.PlaceHold(ctx, hold)); err != nil || !safely {
			return err
		}
		return records.Withdraw(ctx, hold, "the state was not written while the lock was away")
	})
}

// holdOn goes on defending a lock that was put back too late. Someone may have written state in the
// gap, but the lock still keeps a third writer out.
func (d *defence) holdOn(ctx context.Context, lost bool) {
	for lost && d.defender != nil && background.Sleep(ctx, holder.DefencePace) {
		if lock, stillWorking, err := d.readLock(ctx, d.lock.ID); stillWorking {
			d.mark = unknownMark
			d.retake(ctx, lock)
		} else if err == nil && lock != nil {
			d.sawOurs(ctx, lock, unknownMark)
		}
	}
}

// An unlocking is what became of a lock that Terraform may not have released.
type unlocking int

const (
	notUnlocked unlocking = iota
	alreadyGone
	removedByUs
)

// finishUnlocking removes the lock of a Terraform that saved its state and
// exited, if an edit of ours may be why that lock is still there.
func (r *run) finishUnlocking(ctx context.Context, seen lockReport, end outcome.Ending) unlocking {
	if seen.id == "" || end.Abrupt || !seen.edited && !end.UnlockUnconfirmed {
		return notUnlocked
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), editTimeout)
	defer cancel()
	switch lock, err := r.Session.Inspect(ctx); {
	case err != nil:
		return notUnlocked
	case lock == nil || lock.ID != seen.id:
		if end.UnlockUnconfirmed {
			return alreadyGone
		}
		return notUnlocked
	case !seen.edited:
		return notUnlocked
	}
	if err := r.Session.Inspector.Remove(ctx, seen.id); err != nil {
		r.Listener.Warn("This run's lock is still there, and could not be removed: %v", err)
		return notUnlocked
	}
	return removedByUs
}
