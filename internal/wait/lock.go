package wait

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// A LostRaceError is an attempt that started nothing, because someone got in first.
type LostRaceError struct {
	Obstacle
	// Waited is how long Terraform itself waited.
	Waited time.Duration
}

func (e *LostRaceError) Error() string { return "lost the race to " + e.Description }

// LockObstacle describes a wait for a lock. lock is nil if the backend does not say whose it is.
func LockObstacle(lock *statelock.Lock) Obstacle {
	if lock == nil {
		return Obstacle{ID: "unnamed", Description: "the lock"}
	}
	return Obstacle{ID: lock.ID, Description: "the lock", Lock: lock}
}

// RunObstacle describes a wait for another apply.
func RunObstacle(run ledger.Attempt) Obstacle {
	return Obstacle{ID: run.ID, Description: plain.Line(fmt.Sprintf("apply %s by %s", run.ID, run.Who))}
}

// WhenFree calls attempt once the lock is free and, with mindHolds, once no other apply is under way.
// Someone may still get in first. Then attempt returns a [LostRaceError], and WhenFree waits and calls
// it again. attempt is told how long Terraform may wait.
func (w *Waiter) WhenFree(ctx context.Context, mindHolds bool, attempt func(lockTimeout time.Duration) error) error {
	return w.whenFree(ctx, mindHolds, mindHolds, attempt)
}

// WhenStillFree is [Waiter.WhenFree] for an apply whose plan has just waited for other applies. An
// apply checks for holds and other applies itself, once its record is written. So asking the store
// beforehand is worth it only after an attempt has lost.
func (w *Waiter) WhenStillFree(ctx context.Context, attempt func(lockTimeout time.Duration) error) error {
	return w.whenFree(ctx, false, true, attempt)
}

func (w *Waiter) whenFree(ctx context.Context, mindHolds, mindHoldsOnRetry bool, attempt func(lockTimeout time.Duration) error) error {
	retry := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0))
	canInspect := w.Judge.Session.Inspector != nil
	// Some locks last only a moment, such as an http inspector's. A few spare tries keep those from
	// failing a call that has no time to wait.
	for spareTries := 3; ; mindHolds = mindHoldsOnRetry {
		if err := w.untilFree(ctx, mindHolds); err != nil {
			return err
		}
		if canInspect {
			w.patience.face("")
		}
		// Terraform makes no try at its own deadline, so when time is up we make one more attempt, which does
		// not wait.
		lastTry := w.patience.remaining() == 0
		err := attempt(w.patience.remaining())
		race, ok := errors.AsType[*LostRaceError](err)
		if !ok {
			return err
		}
		pause := retry.NextBackOff()
		if w.chargeFor(race, pause); lastTry {
			if spareTries--; spareTries < 0 || !canInspect {
				if err := w.giveUp(ctx, &race.Obstacle); err != nil {
					return err
				}
			}
		}
		if !background.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// chargeFor counts the time that Terraform itself waited. The lock may have changed hands meanwhile,
// so only the time since it was taken counts against this holder.
func (w *Waiter) chargeFor(race *LostRaceError, pause time.Duration) {
	onHolder := race.Waited
	if race.Lock != nil && !race.Lock.Created.IsZero() {
		onHolder = min(onHolder, max(time.Since(race.Lock.Created), 0))
	}
	w.patience.spend(race.Waited - onHolder)
	w.patience.face(race.ID)
	w.patience.spend(onHolder + pause)
}

// untilFree waits until the lock is free and, if the caller minds holds, no other apply is under way.
func (w *Waiter) untilFree(ctx context.Context, mindHolds bool) error {
	site := w.Judge.Session
	var announced string
	silentSince := map[string]time.Time{}
	otherApply := func(ctx context.Context) (*Obstacle, error) {
		if !mindHolds {
			return nil, nil
		}
		return w.otherApply(ctx, silentSince)
	}
	expectFree := true
	return w.until(ctx, func(ctx context.Context) (*Obstacle, error) {
		otherApply := otherApply
		// The lock is usually free at the first look, so the store is asked meanwhile.
		if expectFree {
			expectFree = false
			var abandon func()
			otherApply, abandon = lookAhead(ctx, otherApply)
			defer abandon()
		}
		if site.Inspector != nil {
			lock, err := site.Inspect(ctx)
			if lock != nil {
				o := LockObstacle(lock)
				o.isLock = true
				return &o, nil
			}
			if err != nil && ctx.Err() == nil && announced == "" {
				announced = "failure"
				w.Listener.Warn("Could not read the lock, so Terraform will do any waiting: %v", err)
			}
		}
		o, err := otherApply(ctx)
		if o != nil && o.Description != announced {
			announced = o.Description
			w.Listener.Notice("Waiting for %s.", o.Description)
		}
		return o, err
	})
}

// lookAhead starts a look now. result waits for it, and abandon ends it if it is still going.
func lookAhead(ctx context.Context, early look) (result look, abandon func()) {
	var o *Obstacle
	var err error
	done := make(chan struct{})
	abandon = background.Start(ctx, func(ctx context.Context) {
		defer close(done)
		o, err = early(ctx)
	})
	return func(context.Context) (*Obstacle, error) {
		<-done
		return o, err
	}, abandon
}

// longSilent is how old a heartbeat must be, by the other machine's clock, for us not to wait for it
// at all.
const longSilent = 5 * time.Minute

// otherApply returns an apply that is under way, with or without the lock, or
// else a [holder.HeldError] if anything blocks applies.
func (w *Waiter) otherApply(ctx context.Context, silentSince map[string]time.Time) (*Obstacle, error) {
	began := time.Now()
	blocks, err := holder.ReadBlocks(ctx, w.Judge.Session.Ledger, "")
	switch {
	case err != nil:
		return nil, err
	case len(blocks.Holds) == 0 && len(blocks.Going) == 0:
		return nil, nil
	case len(blocks.Holds) == 0:
		clear(silentSince)
		return new(RunObstacle(blocks.Going[0])), nil
	}
	held := &holder.HeldError{Holds: blocks.Holds}
	if !blocks.OnlySilence() {
		return nil, held
	}
	// A silent run may only be cut off from the store. It would retry for as long as we do, so it gets a
	// third more than that to come back.
	run := blocks.Silent[0]
	if _, known := silentSince[run.ID]; !known {
		silentSince[run.ID] = began
	}
	if time.Since(silentSince[run.ID]) > w.Judge.Session.StorePatience()*4/3 || time.Since(run.LastBeat()) > longSilent {
		return nil, held
	}
	o := RunObstacle(run)
	o.Description, o.orElse = o.Description+", which has gone silent", held
	return &o, nil
}
