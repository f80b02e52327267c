package wait

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// ForLock describes a wait for a lock. lock is nil if the backend does not say whose it is.
func ForLock(lock *statelock.Lock) *Blocker {
	if lock == nil {
		return &Blocker{ID: "unnamed", Description: "the lock"}
	}
	return &Blocker{ID: lock.ID, Description: "the lock", Lock: lock}
}

// ForWriter describes a wait for another attempt.
func ForWriter(a ledger.Attempt) *Blocker {
	return &Blocker{ID: a.ID, Description: plain.Line(fmt.Sprintf("apply %s by %s", a.ID, a.Who))}
}

// A Race is one Terraform command's tries to get the lock. Someone can get in between
// [Race.UntilFree] and Terraform's own try. Then call [Race.Lost], and wait again.
type Race struct {
	waiter  *Waiter
	backoff backoff.BackOff
	// Some locks last only a moment, such as an http inspector's. A few spare tries
	// keep those from failing a run that has no time to wait.
	spareTries int
	isLastTry  bool
}

// Race starts a race for the lock.
func (w *Waiter) Race() *Race {
	return &Race{waiter: w, spareTries: 3, backoff: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0))}
}

// Writers says whether a wait is also for other writers. If so, any hold but those in Excused ends it.
type Writers struct {
	WaitFor bool
	Excused []string
}

// UntilFree waits until nothing is in the way, and returns how long Terraform itself may wait.
func (r *Race) UntilFree(ctx context.Context, writers Writers) (lockTimeout time.Duration, err error) {
	w := r.waiter
	w.lockIsOld = true
	free := &freePoll{Waiter: w, writers: writers, silentSince: map[string]time.Time{}}
	if err := w.until(ctx, free.poll); err != nil {
		return 0, err
	}
	if w.Judge.Inspector != nil {
		w.budget.setBlocker("")
	}
	// Terraform makes no try at its own deadline, so when time is up there is one more, which does not wait.
	r.isLastTry = w.budget.remaining() == 0
	return w.budget.remaining(), nil
}

// Lost counts the time that Terraform waited behind winner. It returns an error if there is to be no other try.
func (r *Race) Lost(ctx context.Context, winner *Blocker, waited time.Duration) error {
	w := r.waiter
	pause := r.backoff.NextBackOff()
	// The lock may have changed hands meanwhile, so only the time since it was taken counts against this holder.
	onWinner := waited
	if lock := winner.Lock; lock != nil && !lock.Created.IsZero() {
		onWinner = min(waited, max(time.Since(lock.Created), 0))
	}
	w.budget.spend(waited - onWinner)
	w.budget.setBlocker(winner.ID)
	w.budget.spend(onWinner + pause)

	if r.isLastTry {
		r.spareTries--
	}
	if r.isLastTry && (r.spareTries < 0 || w.Judge.Inspector == nil) {
		if err := w.timeOut(ctx, winner); err != nil {
			return err
		}
	}
	background.Sleep(ctx, pause)
	return ctx.Err()
}

// A freePoll asks whether the state is free.
type freePoll struct {
	*Waiter
	writers     Writers
	silentSince map[string]time.Time
	// announced is the last writer that the listener was told of.
	announced      string
	polled, warned bool
}

func (p *freePoll) poll(ctx context.Context) (*Blocker, error) {
	// The lock is usually free at the first poll, so the store is asked meanwhile.
	otherWriter := p.otherWriter
	if !p.polled {
		p.polled = true
		var abandon func()
		otherWriter, abandon = prefetch(ctx, p.otherWriter)
		defer abandon()
	}
	if p.Judge.Inspector != nil {
		lock, err := p.currentLock(ctx)
		if lock != nil {
			b := ForLock(lock)
			b.isLock = true
			return b, nil
		}
		if err != nil && ctx.Err() == nil && !p.warned {
			p.warned = true
			p.Listener.Warn("Could not read the lock, so Terraform will do any waiting: %v", err)
		}
	}
	b, err := otherWriter(ctx)
	if b != nil && b.Description != p.announced {
		p.announced = b.Description
		p.Listener.Notice("Waiting for %s.", b.Description)
	}
	return b, err
}

// prefetch starts a poll now. result waits for it, and abandon ends it if it is still going.
func prefetch(ctx context.Context, early poll) (result poll, abandon func()) {
	var b *Blocker
	var err error
	done := make(chan struct{})
	abandon = background.Start(ctx, func(ctx context.Context) {
		defer close(done)
		b, err = early(ctx)
	})
	return func(context.Context) (*Blocker, error) {
		<-done
		return b, err
	}, abandon
}

// longSilent is how old a heartbeat must be, by the other machine's clock, for us not to wait for it at all.
const longSilent = 5 * time.Minute

// otherWriter returns a writer that is under way, with or without the lock, or
// else a [holder.HeldError] if anything blocks writes.
func (p *freePoll) otherWriter(ctx context.Context) (*Blocker, error) {
	if !p.writers.WaitFor {
		return nil, nil
	}
	began := time.Now()
	blocks, err := holder.ReadBlocks(ctx, p.Judge.Ledger, "")
	blocks = blocks.Excusing(p.writers.Excused)
	held := &holder.HeldError{Holds: blocks.Holds}
	switch {
	case err != nil:
		return nil, err
	case len(blocks.Holds) == 0 && len(blocks.Active) == 0:
		return nil, nil
	case len(blocks.Holds) == 0:
		clear(p.silentSince)
		return ForWriter(blocks.Active[0]), nil
	case !blocks.OnlySilence():
		return nil, held
	}

	// A silent writer may only be cut off from the store. It would retry for as long as
	// we do, so it gets a third more than that to come back.
	silent := blocks.Silent[0]
	if _, known := p.silentSince[silent.ID]; !known {
		p.silentSince[silent.ID] = began
	}
	if time.Since(p.silentSince[silent.ID]) > p.StoreTimeout*4/3 || time.Since(silent.LastBeat()) > longSilent {
		return nil, held
	}
	b := ForWriter(silent)
	b.Description += ", which has gone silent"
	b.onTimeout = held
	return b, nil
}
