package wait

import (
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// maxQueueInterval is the longest that a waiter goes without reading the queue.
	maxQueueInterval = 2500 * time.Millisecond
	// windDown is how long a run is expected to stay in the queue after it releases the lock.
	windDown = 2 * time.Second
	// A waiter in the queue reads the lock every peekInterval. After a long wait the next in
	// line reads it every nextPeekInterval, unless that means taking it for a moment, as on http.
	peekInterval     = 5 * time.Second
	nextPeekInterval = time.Second
)

// Turn waits until the run is first in the state's queue, and then until no other run uses its
// directory for that state. The caller keeps both until it calls leave.
func (w *Waiter) Turn(ctx context.Context, directory tfcli.Claim, change string, origin liveness.Origin) (leave func(), err error) {
	var jobURL string
	if origin.Job != nil {
		jobURL = origin.Job.URL
	}
	ticket, err := w.Queue.Join(ctx, change, jobURL)
	if err != nil {
		return nil, fmt.Errorf("joining the queue: %w", err)
	}
	release := func() {}
	leave = func() {
		release()
		_ = ticket.Leave(ctx) // if that fails, the place lapses
	}
	if err = w.untilFirst(ctx, ticket); err == nil {
		release, err = w.Claim(ctx, directory)
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

func (w *Waiter) untilFirst(ctx context.Context, ticket *queue.Ticket) error {
	var announced int
	var peek lockPeek
	var ahead []queue.Entry
	return w.until(ctx, func(ctx context.Context) (_ *Blocker, err error) {
		if len(ahead) == 1 && w.budget.onBlocker > longWait && !w.inspectingWrites() {
			peek.at(ctx, w, nextPeekInterval)
		}
		ahead, err = ticket.Ahead(ctx, w.queueInterval(ahead, &peek))
		if len(ahead) == 0 {
			return nil, err
		}
		first := ahead[0].Who
		if ahead[0].JobURL != "" {
			first += " (" + ahead[0].JobURL + ")"
		}
		if announced > 0 && len(ahead) > announced {
			w.Listener.Notice("This run lost its place in the queue, because it could not renew it in the store for %s. "+
				"Runs that came later may now apply before it.", queue.TTL)
		}
		if len(ahead) != announced {
			announced = len(ahead)
			w.Listener.Queued(ctx, announced, first)
		}
		b := &Blocker{ID: ahead[0].ID, Description: "the run of " + plain.Line(first), ahead: len(ahead)}
		if len(ahead) == 1 || w.Reclaim {
			b.Lock = peek.at(ctx, w, peekInterval)
		}
		return b, nil
	})
}

// queueInterval returns how old a reading of the queue may be. Each reading costs a store request, and a
// short delay matters little after a long wait. So the age is a twentieth of the wait for the run in
// front, until there is a sign that this run is ending.
func (w *Waiter) queueInterval(ahead []queue.Entry, peek *lockPeek) time.Duration {
	switch {
	case len(ahead) == 0:
		return maxQueueInterval // joining has just read it
	case w.budget.onBlocker < longWait, w.budget.remaining() == 0, time.Since(peek.released) < windDown, ahead[0].Process.Gone():
		return 0
	}
	return min(w.budget.onBlocker/20, maxQueueInterval)
}

// Claim takes the claims on the directory one after another, waiting for any that another run has.
// release is never nil.
func (w *Waiter) Claim(ctx context.Context, claims ...tfcli.Claim) (release func(), err error) {
	return w.claim(ctx, w.Listener.Notice, claims)
}

func (w *Waiter) claim(ctx context.Context, notice func(string, ...any), claims []tfcli.Claim) (release func(), err error) {
	var held []func()
	release = func() {
		for _, unclaim := range held {
			unclaim()
		}
		held = nil
	}
	var peek lockPeek
	for _, claim := range claims {
		var announced bool
		err := w.until(ctx, func(ctx context.Context) (*Blocker, error) {
			unclaim, err := claim.Try()
			if unclaim != nil {
				held = append(held, unclaim)
			}
			if unclaim != nil || err != nil {
				return nil, err
			}
			if !announced {
				announced = true
				notice("Waiting for %s.", claim.Description)
			}
			return &Blocker{ID: claim.Description, Description: claim.Description, Lock: peek.at(ctx, w, peekInterval)}, nil
		})
		if err != nil {
			release()
			return release, err
		}
	}
	return release, nil
}

// A lockPeek reads the lock now and then, to say what the run ahead is doing and to notice when it
// unlocks.
type lockPeek struct {
	lock *statelock.Lock
	// released is when a lock was last found to have gone.
	read, released time.Time
}

func (p *lockPeek) at(ctx context.Context, w *Waiter, interval time.Duration) *statelock.Lock {
	if w.Judge.Inspector != nil && time.Since(p.read) >= interval && w.lock.UntilDue() == 0 {
		lock, _ := w.currentLock(ctx) // the poll warns of failures
		p.read = time.Now()
		if lock == nil && p.lock != nil {
			p.released = p.read
		}
		p.lock = lock
	}
	return p.lock
}

// Claim is [Waiter.Claim] for a run whose state is not known yet.
func Claim(ctx context.Context, limit time.Duration, notice func(string, ...any), claims ...tfcli.Claim) (release func(), err error) {
	return New(Config{PerHolder: limit, Overall: limit}).claim(ctx, notice, claims)
}
