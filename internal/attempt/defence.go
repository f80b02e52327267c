package attempt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// Signing could race a short run's unlock, so it waits for signAfter.
	signAfter = 2 * time.Second
	// Terraform saves its state within saveDelay of finishing with a resource. In case it
	// does so at another time, the mark is also read every markInterval.
	saveDelay    = 3 * time.Second
	markInterval = 15 * time.Second
)

// A writeMark is a token that changes whenever the state is written.
type writeMark struct {
	// token is empty if it could not be read.
	token string
	read  time.Time
}

// A defence writes a message into an attempt's lock, which is called signing it, and puts the lock back if
// it is removed. After any doubt or refusal it does neither again, and the lock is only watched.
type defence struct {
	*lockReader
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
	// mark is from before seen, so nobody else had written under our lock by then. latest may be newer.
	mark, latest writeMark

	bookkeeping sync.WaitGroup
}

func (a *attempt) newDefence(reader *lockReader) *defence {
	d := &defence{lockReader: reader}
	if a.Defend {
		d.defender, _ = a.Session.Inspector.(statelock.Defender)
	}
	return d
}

// begin starts the defence of the lock that was read, unless that may be someone else's.
func (d *defence) begin(ctx context.Context, ours lockRead, lockedBy time.Time, first writeMark) {
	rec := d.record.Attempt()
	if rec.LockID != ours.lock.ID {
		d.defender = nil
	}
	d.lock = *ours.lock
	d.seen = ours.began
	d.signAt = lockedBy.Add(signAfter)
	d.latest = first
	if first.read.After(d.seen) {
		d.poll.Doubt()
	} else {
		d.mark = first
	}
	usual, _ := d.Session.Usual(ctx) // without it, the signature gives no durations
	d.signature = holder.Signature{RunID: d.id, Typical: usual.Typical, Longest: usual.Longest, Store: d.Session.SharedStoreName()}
	if rec.Job != nil {
		d.signature.JobURL = rec.Job.URL
	}
}

func (d *defence) wantsToSign() bool { return d.defender != nil && !d.signed }

// interval is the least time until the next request. A lock is declared lost only after two reads, well apart.
func (d *defence) interval(misses int) time.Duration {
	switch {
	case d.defender == nil || misses > 0:
		return lockInterval
	case !d.writes:
		return max(time.Until(d.signAt), outputDelay)
	}
	return max(time.Until(d.seen.Add(lockpoll.Interval)), outputDelay)
}

func (d *defence) readMark(ctx context.Context) writeMark {
	if d.defender == nil || !d.writes {
		return writeMark{}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	token, err := d.defender.WriteMark(ctx)
	if err != nil {
		return writeMark{read: time.Now()}
	}
	return writeMark{token: "=" + token, read: time.Now()}
}

// markIsDue reports whether to spend the next request on the mark. That leaves the lock unread for longer,
// so it never comes twice in a row, and seldom unless Terraform may have written.
func (d *defence) markIsDue() bool {
	if d.defender == nil || !d.writes || d.latest != d.mark {
		return false
	}
	return d.mark.read.Before(d.lockWindow().LastEnd.Add(saveDelay)) || time.Since(d.mark.read) >= markInterval
}

func (d *defence) renewMark(ctx context.Context) {
	d.poll.Charge()
	d.latest = d.readMark(ctx)
	if d.latest.token != d.mark.token {
		d.poll.Doubt() // a glance could miss that the lock had gone before this write
	}
}

// sawOurs notes that the lock was ours after the latest mark was read, so every write up to that mark was ours too.
func (d *defence) sawOurs(ctx context.Context, read lockRead) {
	d.seen = read.began
	d.mark = d.latest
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
	d.poll.Doubt() // a glance could still find the lock as it was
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
	safely = d.mark.token != "" && d.readMark(ctx).token == d.mark.token
	d.latest = d.mark // a newer one may be from while the lock was away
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
func (d *defence) keepRetaking(ctx context.Context) {
	d.mark = writeMark{}
	d.latest = writeMark{}
	for d.defender != nil && d.pause(ctx, d.interval(0)) {
		read := d.read(ctx, d.lock.ID)
		if read.is(d.lock.ID) {
			d.sawOurs(ctx, read)
		} else if read.stillWorking {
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
