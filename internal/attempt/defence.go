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
	// defenceInterval is how often an apply that defends its lock reads it.
	defenceInterval = 400 * time.Millisecond
	// unknownMark stands for a mark that could not be read. No other starts like it.
	unknownMark = "?"
)

// A defence writes a message into an attempt's lock, which is called signing it, and puts the lock back if
// it is removed. After any doubt or refusal it does neither again, and the lock is only watched.
type defence struct {
	*attempt
	// defender is nil once the defence has stopped.
	defender  statelock.Defender
	signature holder.Signature
	signAt    time.Time
	signed    bool
	// These are for the [lockReport].
	edited, mayReturn bool

	// lock is ours, as it was when the last request that found or wrote it began, at seen.
	lock statelock.Lock
	seen time.Time
	// mark is a token that changes whenever the state is written, from just before seen.
	mark string

	bookkeeping sync.WaitGroup
}

func (a *attempt) newDefence(ctx context.Context, ours *lockRead, lockedBy time.Time) *defence {
	rec := a.record.Attempt()
	d := &defence{attempt: a, lock: *ours.lock, seen: ours.began, signAt: lockedBy.Add(signAfter)}
	if defender, ok := a.Session.Inspector.(statelock.Defender); ok && a.Defend && rec.LockID == d.lock.ID {
		d.defender = defender
	}
	usual, _ := a.Session.Usual(ctx) // without it, the signature gives no durations
	d.signature = holder.Signature{RunID: a.id, Typical: usual.Typical, Longest: usual.Longest, Store: a.Session.SharedStoreName()}
	if rec.Job != nil {
		d.signature.JobURL = rec.Job.URL
	}
	return d
}

func (d *defence) wantsToSign() bool { return d.defender != nil && !d.signed }

// interval is the time until the next read. A lock is declared lost only after two, well apart.
func (d *defence) interval(misses int) time.Duration {
	switch {
	case d.defender == nil || misses > 0:
		return lockInterval
	case !d.writes:
		return max(time.Until(d.signAt), defenceInterval)
	case d.mark == "":
		return outputDelay
	}
	return defenceInterval
}

func (d *defence) readMark(ctx context.Context) string {
	if d.defender == nil || !d.writes {
		return unknownMark
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	mark, err := d.defender.WriteMark(ctx)
	if err != nil {
		return unknownMark
	}
	return "=" + mark
}

// sawOurs notes that the lock was ours after mark was read, so every write up to that mark was ours too.
func (d *defence) sawOurs(ctx context.Context, read lockRead, mark string) {
	d.seen = read.began
	d.mark = mark
	if read.lock.Info != d.lock.Info {
		d.defender = nil // someone else has written to it, as an unlock does to give notice
	}
	if !d.wantsToSign() || time.Now().Before(d.signAt) || d.lockWindow().Closing {
		return
	}
	d.signed = true
	d.lock.Info = d.signature.String()
	_ = d.edit(ctx, func(ctx context.Context) error { return d.defender.Sign(ctx, d.lock.ID, d.lock.Info) })
}

// edit runs to its end even if Terraform exits meanwhile, so that it does not land after
// the last read of the lock. If it fails, the defence stops.
func (d *defence) edit(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	err := write(ctx)
	d.edited = d.edited || !errors.Is(err, statelock.ErrNoDefence)
	if err != nil {
		d.defender = nil
	}
	return err
}

// retake puts the lock back if nobody else has it. It is safely back only if nobody wrote state in the gap.
func (d *defence) retake(ctx context.Context, found *statelock.Lock) (retaken, safely bool) {
	if d.defender == nil || found != nil || time.Since(d.seen) > holder.RetakeWindow {
		d.defender = nil
		return false, false
	}
	d.signed = true
	d.signature.Retaken = true
	d.lock.Info = d.signature.String()
	began := time.Now()
	if err := d.edit(ctx, func(ctx context.Context) error { return d.defender.Retake(ctx, d.lock) }); err != nil {
		d.mayReturn = !errors.Is(err, statelock.ErrReplaced) && !errors.Is(err, statelock.ErrNoDefence)
		return false, false
	}
	d.seen = began

	ctx = context.WithoutCancel(ctx)
	mark := d.readMark(ctx)
	safely = mark != unknownMark && mark == d.mark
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
	records := d.Session.Ledger
	hold := d.lostLockHold()
	d.Session.Persist(ctx, "record that the lock was retaken", func(ctx context.Context) error {
		_, err := records.Audit(ctx, ledger.AuditEntry{Action: "lock_retaken", By: "tfsafe", Lock: &lock, Detail: "by run " + d.id})
		if err := errors.Join(err, records.PlaceHold(ctx, hold)); err != nil || !safely {
			return err
		}
		return records.Withdraw(ctx, hold, "the state was not written while the lock was away")
	})
}

// keepRetaking goes on defending a lock that was put back too late. Someone may have written
// state in the gap, but the lock still keeps a third writer out.
func (d *defence) keepRetaking(ctx context.Context, reader *lockReader) {
	for d.defender != nil && background.Sleep(ctx, defenceInterval) {
		read := reader.read(ctx, d.lock.ID)
		if read.is(d.lock.ID) {
			d.sawOurs(ctx, read, unknownMark)
		} else if read.stillWorking {
			d.mark = unknownMark
			d.retake(ctx, read.lock)
		}
	}
}

// An unlocking is what became of a lock that Terraform may not have released.
type unlocking int

const (
	notUnlocked unlocking = iota
	alreadyGone
	releasedByUs
)

// finishUnlocking removes the lock of a Terraform that saved its state and
// exited, if an edit of ours may be why that lock is still there.
func (a *attempt) finishUnlocking(ctx context.Context, seen lockReport, end outcome.Ending) unlocking {
	if seen.id == "" || end.Abrupt || !seen.edited && !end.UnlockUnconfirmed {
		return notUnlocked
	}
	ctx = context.WithoutCancel(ctx)
	lock, err := a.Session.Inspect(ctx)
	isOurs := lock != nil && lock.ID == seen.id
	switch {
	case err == nil && !isOurs && end.UnlockUnconfirmed:
		return alreadyGone
	case !isOurs || !seen.edited:
		return notUnlocked
	}
	ctx, cancel := context.WithTimeout(ctx, a.Session.StoreTimeout+requestTimeout)
	defer cancel()
	if err := a.Session.Release(ctx, lock, a.id); err != nil {
		a.Listener.Warn("This run's lock is still there, and could not be removed: %v", err)
		return notUnlocked
	}
	return releasedByUs
}
