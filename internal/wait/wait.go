// Package wait is all the waiting that a run does: to reach the front of the queue, for its
// directory, for the lock and for other writers. One time limit covers them all.
package wait

import (
	"context"
	"errors"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Listener is told why a run waits. It must be safe for concurrent use.
type Listener interface {
	Notice(format string, args ...any)
	Warn(format string, args ...any)
	// Queued comes whenever the number of runs ahead changes.
	Queued(ctx context.Context, ahead int, first string)
	// Waiting comes whenever the holder or its verdict changes, and now and then besides.
	Waiting(context.Context, *holder.Finding)
	Reclaimed(context.Context, *holder.Finding)
}

// Config says how to wait.
type Config struct {
	Judge    holder.Judge
	Queue    *queue.Queue
	Listener Listener
	// PerHolder is how long to wait for any one holder, and Overall for all together.
	PerHolder, Overall time.Duration
	// StoreTimeout is how long a run rides out an outage of the store.
	StoreTimeout time.Duration
	// WhileAlive waits past PerHolder for a holder that is proven alive.
	WhileAlive bool
	// Reclaim removes the lock of a holder that is proven dead.
	Reclaim bool
}

// A Waiter waits on behalf of one run. It is not safe for concurrent use.
type Waiter struct {
	Config
	budget budget
	// lock paces all the waiter's reads of the lock. It is nil if there is no inspector.
	lock *lockpoll.Poll
	// lastLock is from the last of those reads. lockIsOld is true if that will not do, though the next may not be due.
	lastLock  *statelock.Lock
	lockIsOld bool
	// worthWaiting is nil once it has been asked.
	worthWaiting func(context.Context) error
}

// New returns a waiter with all its time still to spend.
func New(config Config) *Waiter {
	w := &Waiter{Config: config, budget: budget{perBlocker: config.PerHolder, overall: config.Overall}}
	if config.Judge.Inspector != nil {
		w.lock = lockpoll.New(config.Judge.Inspector, config.Judge.State.Backend, func(format string, args ...any) { w.Listener.Warn(format, args...) })
	}
	return w
}

// BeforeWaiting has check called when something is next in the way. An error from it ends that wait.
func (w *Waiter) BeforeWaiting(check func(context.Context) error) { w.worthWaiting = check }

// A Blocker is whatever a run is waiting for: a lock, another writer, or a run ahead of it in the queue.
type Blocker struct {
	// ID changes when the blocker does.
	ID          string
	Description string
	// Lock, if set, is reported on while we wait.
	Lock *statelock.Lock
	// ahead is the number of runs before ours, in the queue.
	ahead int
	// isLock is true if Lock is all that we are waiting for.
	isLock bool
	// onTimeout, if set, is the error for running out of time.
	onTimeout error
}

// A GaveUpError ends a wait that ran out of time, or whose holder is dead.
type GaveUpError struct {
	Blocker
	Waited time.Duration
	// Finding is what was known at the end. It may be nil.
	Finding *holder.Finding
}

func (e *GaveUpError) Error() string { return "gave up waiting for " + e.Description }

// A poll returns what is in the way now, or nil if nothing is.
type poll func(context.Context) (*Blocker, error)

// until polls until nothing is in the way, or the time limit is reached.
func (w *Waiter) until(ctx context.Context, poll poll) error {
	watch := holderWatch{judge: w.Judge, listener: w.Listener}
	defer watch.stop()
	for {
		began := time.Now()
		b, err := poll(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if b == nil || err != nil {
			return err
		}
		if check := w.worthWaiting; check != nil {
			w.worthWaiting = nil
			if err := check(ctx); err != nil {
				return err
			}
		}
		w.budget.setBlocker(b.ID)
		if w.budget.remaining() == 0 {
			watch.stop()
			if err := w.timeOut(ctx, b); err != nil {
				return err
			}
			w.lockIsOld = true
			continue
		}
		// A dead holder is normally for the run at the front to deal with. But that run may be on a machine
		// that cannot prove the death, so with Reclaim any waiter acts.
		dead := watch.follow(ctx, b.Lock, b.isLock || w.Reclaim)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(w.pause(b)):
		case finding := <-dead:
			if err := w.handleDead(ctx, b, finding); err != nil {
				return err
			}
			w.lockIsOld = true
		}
		w.budget.spend(time.Since(began))
	}
}

// pause returns the time until the next poll.
func (w *Waiter) pause(b *Blocker) time.Duration {
	interval := w.budget.pollInterval(b.ahead, b.isLock && w.inspectingWrites())
	if b.isLock {
		interval = max(interval, min(w.lock.UntilDue(), w.budget.remaining()))
	}
	return interval
}

// currentLock reads the lock if that is due, and otherwise returns what was last read.
func (w *Waiter) currentLock(ctx context.Context) (*statelock.Lock, error) {
	if w.lockIsOld {
		w.lockIsOld = false
		w.lock.Doubt()
	} else if w.lock.UntilDue() > 0 {
		return w.lastLock, nil
	}
	seen, err := w.lock.Read(ctx)
	// Terraform would only make more requests, so a throttled waiter goes on waiting.
	if lockpoll.IsThrottling(err) && w.lastLock != nil {
		return w.lastLock, nil
	}
	w.lastLock = seen.Lock
	return seen.Lock, err
}

// inspectingWrites is true for http, which has no way to read a lock but to try to take it.
func (w *Waiter) inspectingWrites() bool { return w.Judge.State.Backend == statelock.HTTP }

// timeOut judges the holder once more, so that the error can describe it. It returns nil if the wait
// should go on after all: the lock is gone or was reclaimed, or its holder is alive and
// [Config.WhileAlive] is set.
func (w *Waiter) timeOut(ctx context.Context, b *Blocker) error {
	var f *holder.Finding
	var err error
	switch {
	case b.onTimeout != nil:
		return b.onTimeout
	case w.Judge.Inspector != nil:
		f, err = w.Judge.Current(ctx)
	case b.Lock != nil:
		f, err = w.Judge.Holder(ctx, b.Lock)
	}
	failure := &GaveUpError{Blocker: *b, Waited: w.budget.inTotal, Finding: f}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case f == nil || err != nil:
		return errors.Join(failure, err)
	case b.isLock && f.Lock == nil:
		return nil
	case f.Verdict == liveness.Dead && (b.isLock || w.Reclaim):
		return w.handleDead(ctx, b, f)
	case f.Verdict == liveness.Alive && w.WhileAlive && w.budget.renew():
		w.Listener.Notice("The holder is past the usual time and still alive, so the wait goes on.")
		return nil
	}
	return failure
}

// handleDead deals with a holder that will never unlock. It removes the lock if
// [Config.Reclaim] allows, and otherwise ends the wait with an error.
func (w *Waiter) handleDead(ctx context.Context, b *Blocker, dead *holder.Finding) error {
	if !w.Reclaim {
		return &GaveUpError{Blocker: *b, Finding: dead}
	}
	removed, err := w.Judge.Reclaim(ctx, dead)
	switch {
	case errors.Is(err, statelock.ErrReplaced):
		return nil // someone else reclaimed it, and there is a new holder to wait for
	case err != nil:
		return &holder.RemovalError{Finding: dead, Err: err}
	case removed.ByUs:
		w.Listener.Reclaimed(ctx, dead)
	}
	return nil
}
