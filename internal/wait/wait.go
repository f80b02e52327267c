// Package wait is all the waiting that a call does: to reach the front of the queue, for its
// directory, for the lock and for other applies. One time limit covers them all.
package wait

import (
	"context"
	"errors"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Listener is told why a call waits. It must be safe for concurrent use.
type Listener interface {
	Notice(format string, args ...any)
	Warn(format string, args ...any)
	// Queued comes whenever the number of runs ahead changes.
	Queued(ahead int, first string)
	// Waiting comes whenever the holder or its verdict changes, and now and then besides.
	Waiting(context.Context, *holder.Finding)
	Reclaimed(*holder.Finding)
}

// Config says how to wait.
type Config struct {
	// Judge has no site before the state is known. Only [Waiter.Claim] works then.
	Judge    holder.Judge
	Listener Listener
	// PerHolder is how long to wait for any one holder, and Overall for all together.
	PerHolder, Overall time.Duration
	// WhileAlive waits past PerHolder for a holder that is proven alive.
	WhileAlive bool
	// Reclaim removes the lock of a holder that is proven dead.
	Reclaim bool
}

// A Waiter waits on behalf of one call. It is not safe for concurrent use.
type Waiter struct {
	Config
	patience patience
}

// New returns a waiter with all its time still to spend.
func New(config Config) *Waiter {
	return &Waiter{Config: config, patience: patience{perHolder: config.PerHolder, overall: config.Overall}}
}

// An Obstacle is whatever a call is waiting for: a lock, another apply, or a run ahead of it in the
// queue.
type Obstacle struct {
	// ID changes when the obstacle does.
	ID          string
	Description string
	// Lock, if set, is reported on while we wait.
	Lock *statelock.Lock

	// ahead is the number of runs before ours, in the queue.
	ahead int
	// isLock is true if Lock is all that we are waiting for.
	isLock bool
	// orElse, if set, is the error for running out of time.
	orElse error
}

// A GaveUpError ends a wait that ran out of time, or whose holder is dead.
type GaveUpError struct {
	Obstacle
	Waited time.Duration
	// Finding is what was known at the end. It may be nil.
	Finding *holder.Finding
}

func (e *GaveUpError) Error() string { return "gave up waiting for " + e.Description }

// A look returns what is in the way now, or nil if nothing is.
type look func(context.Context) (*Obstacle, error)

// until looks again and again, until nothing is in the way or the time limit is reached.
func (w *Waiter) until(ctx context.Context, look look) error {
	watch := holderWatch{judge: w.Judge, listener: w.Listener}
	defer watch.stop()
	for {
		began := time.Now()
		o, err := look(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if o == nil || err != nil {
			return err
		}
		if w.patience.face(o.ID); w.patience.remaining() == 0 {
			watch.stop()
			if err := w.giveUp(ctx, o); err != nil {
				return err
			}
			continue
		}
		// A dead holder is normally for the run at the front to deal with. But that run may be on a machine
		// that cannot prove the death, so with Reclaim any waiter acts.
		dead := watch.follow(ctx, o.Lock, o.isLock || w.Reclaim)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(w.patience.pause(o.ahead, o.isLock && w.inspectingWrites())):
		case finding := <-dead:
			if err := w.outlive(ctx, o, finding); err != nil {
				return err
			}
		}
		w.patience.spend(time.Since(began))
	}
}

// inspectingWrites is true for http, which has no way to read a lock but to try to take it.
func (w *Waiter) inspectingWrites() bool { return w.Judge.Session.State.Backend == statelock.HTTP }

// giveUp is called when time is up. It judges the holder once more, so that the error can describe it.
// It returns nil if the wait should go on after all: the lock is gone or was reclaimed, or its holder
// is alive and [Config.WhileAlive] is set.
func (w *Waiter) giveUp(ctx context.Context, o *Obstacle) error {
	failure := &GaveUpError{Obstacle: *o, Waited: w.patience.inTotal}
	var err error
	switch site := w.Judge.Session; {
	case o.orElse != nil:
		return o.orElse
	case site != nil && site.Inspector != nil:
		failure.Finding, err = w.Judge.Current(ctx)
	case site != nil && o.Lock != nil:
		failure.Finding, err = w.Judge.Holder(ctx, o.Lock)
	}
	switch f := failure.Finding; {
	case ctx.Err() != nil:
		return ctx.Err()
	case f == nil || err != nil:
		return errors.Join(failure, err)
	case o.isLock && f.Lock == nil:
		return nil
	case f.Verdict == liveness.Dead && (o.isLock || w.Reclaim):
		return w.outlive(ctx, o, f)
	case f.Verdict == liveness.Alive && w.WhileAlive && w.patience.renew():
		w.Listener.Notice("The holder is past the usual time and still alive, so the wait goes on.")
		return nil
	}
	return failure
}

// outlive deals with a dead holder, which will never unlock. It removes the lock if [Config.Reclaim]
// allows, and otherwise ends the wait with an error.
func (w *Waiter) outlive(ctx context.Context, o *Obstacle, dead *holder.Finding) error {
	if !w.Reclaim {
		return &GaveUpError{Obstacle: *o, Finding: dead}
	}
	removed, err := w.Judge.Reclaim(ctx, dead)
	switch {
	case errors.Is(err, statelock.ErrReplaced):
		return nil // someone else reclaimed it, and there is a new holder to wait for
	case err != nil:
		return &holder.RemovalError{Finding: dead, Err: err}
	case removed.ByUs:
		w.Listener.Reclaimed(dead)
	}
	return nil
}
