package attempt

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
)

// watchEditLock is watchLock for an edit, which prints nothing that shows it to have the
// lock. Most edits are over before the first read, and Terraform's unlock error tells of a loss.
func (a *attempt) watchEditLock(ctx context.Context, reader *lockReader, lose func(*statelock.Lock)) (report lockReport) {
	misses := 0
	var idle idleWatch
	for reader.pause(ctx, lockInterval) {
		rec := a.record.Attempt()
		if rec.Command == "" {
			continue
		}
		hasEnded := proc.ID(rec.Terraform).Gone()
		if hasEnded {
			reader.poll.Doubt() // this read decides whether it left a lock
		}
		read := reader.read(ctx, rec.LockID)
		switch {
		case read.err != nil:
		case read.lock != nil && a.tieEditLock(ctx, read.lock, false) != holder.No:
			misses = 0
			if idle.becomesSuspect(rec, read.lock) {
				a.warnOfOwnLock(read.lock)
			}
		case hasEnded:
			// It left no lock, so one that fits from here on is someone else's.
			a.record.Update(func(latest *ledger.Attempt) {
				if latest.Terraform == rec.Terraform {
					latest.Command = ""
					latest.LockID = ""
				}
			})
		case rec.LockID == "" || !a.canLoseLock():
		case read.stillWorking:
			misses++
		case a.migration == Destination && report.stateAtRelease == nil:
			if state, err := a.pullState(ctx); err == nil {
				report.stateAtRelease = &state
			}
		}
		if misses == missesForLoss {
			lose(read.lock)
			return lockReport{lost: true}
		}
	}
	return report
}

// An idleWatch notices an edit that sits by a lock. Once it has the lock, an edit
// soon ends, unless it starts a provider or asks a question.
type idleWatch struct {
	lockID  string
	since   time.Time
	settled bool
}

// becomesSuspect is told of each read of the lock, and returns true at most once for each lock.
func (w *idleWatch) becomesSuspect(rec ledger.Attempt, lock *statelock.Lock) bool {
	if lock.ID != w.lockID {
		*w = idleWatch{lockID: lock.ID, since: time.Now(), settled: lockers.MayAsk(rec.Command)}
	}
	if w.settled || hasPlugin(proc.ID(rec.Terraform)) {
		w.settled = true
		return false
	}
	w.settled = time.Since(w.since) > doubtAfter
	return w.settled
}

// tieEditLock says whether a lock is the edit's, and records it if so. admitted is
// true if Terraform has said that it could not release its own.
func (a *attempt) tieEditLock(ctx context.Context, lock *statelock.Lock, admitted bool) holder.Answer {
	rec := a.current()
	answer := holder.Match(lock, rec, time.Time{})
	switch {
	case rec.LockID != "":
		return answer
	case lock.Who != rec.Who || !holder.MayWrite(lock):
		return holder.No
	case answer != holder.Yes:
		return answer
	case !admitted && a.Session.AnotherMayHold(ctx, lock, proc.ID(rec.Terraform)):
		return holder.Maybe
	}
	a.record.Update(func(latest *ledger.Attempt) { latest.LockID = lock.ID })
	return holder.Yes
}
