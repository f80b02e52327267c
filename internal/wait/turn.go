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
	// slowestQueuePace is the longest that a waiter goes without reading the queue.
	slowestQueuePace = 2500 * time.Millisecond
	// windUp is how long a run is expected to stay in the queue after it releases the lock.
	windUp = 2 * time.Second
	// A waiter in the queue reads the lock every peekPace. After a long wait the next in
	// line reads it every nextPeekPace, unless that means taking it for a moment, as on http.
	peekPace     = 5 * time.Second
	nextPeekPace = time.Second
)

// Turn waits until the call is first in the state's queue, and then until no other call uses its
// directory for that state. The caller keeps both until it calls leave.
func (w *Waiter) Turn(ctx context.Context, change string, origin liveness.Origin) (leave func(), err error) {
	var jobURL string
	if origin.Job != nil {
		jobURL = origin.Job.URL
	}
	site := w.Judge.Session
	ticket, err := queue.New(site.Store, site.State).Join(ctx, change, jobURL)
	if err != nil {
		return nil, fmt.Errorf("joining the queue: %w", err)
	}
	release := func() {}
	leave = func() {
		release()
		_ = ticket.Leave(ctx) // if that fails, the place lapses
	}
	if err = w.untilFirst(ctx, ticket); err == nil {
		release, err = w.Claim(ctx, site.Terraform.StateClaim(site.State))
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
	return w.until(ctx, func(ctx context.Context) (_ *Obstacle, err error) {
		if len(ahead) == 1 && w.patience.onHolder > longWait && !w.inspectingWrites() {
			peek.at(ctx, w, nextPeekPace)
		}
		ahead, err = ticket.Ahead(ctx, w.queuePace(ahead, &peek))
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
			w.Listener.Queued(announced, first)
		}
		o := &Obstacle{ID: ahead[0].ID, Description: "the run of " + plain.Line(first), ahead: len(ahead)}
		if len(ahead) == 1 || w.Reclaim {
			o.Lock = peek.at(ctx, w, peekPace)
		}
		return o, nil
	})
}

// queuePace returns how old a reading of the queue may be. Each reading costs a store request, and a
// short delay matters little after a long wait. So the age is a twentieth of the wait for the run in
// front, until there is a sign that this run is ending.
func (w *Waiter) queuePace(ahead []queue.Entry, peek *lockPeek) time.Duration {
	switch {
	case len(ahead) == 0:
		return slowestQueuePace // joining has just read it
	case w.patience.onHolder < longWait, w.patience.remaining() == 0, time.Since(peek.released) < windUp, ahead[0].Process.Gone():
		return 0
	}
	return min(w.patience.onHolder/20, slowestQueuePace)
}

// Claim takes the claims on the directory one after another, waiting for any that another call has.
// release is never nil.
func (w *Waiter) Claim(ctx context.Context, claims ...tfcli.Claim) (release func(), err error) {
	var held []func()
	release = func() {
		for _, giveBack := range held {
			giveBack()
		}
		held = nil
	}
	var peek lockPeek
	for _, claim := range claims {
		var announced bool
		err := w.until(ctx, func(ctx context.Context) (*Obstacle, error) {
			giveBack, err := claim.Try()
			if giveBack != nil {
				held = append(held, giveBack)
			}
			if giveBack != nil || err != nil {
				return nil, err
			}
			if !announced {
				announced = true
				w.Listener.Notice("Waiting for %s.", claim.Description)
			}
			return &Obstacle{ID: claim.Description, Description: claim.Description, Lock: peek.at(ctx, w, peekPace)}, nil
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

func (p *lockPeek) at(ctx context.Context, w *Waiter, pace time.Duration) *statelock.Lock {
	if site := w.Judge.Session; site != nil && site.Inspector != nil && time.Since(p.read) >= pace {
		lock, _ := site.Inspect(ctx) // unreadable is nothing to report
		if p.read = time.Now(); lock == nil && p.lock != nil {
			p.released = p.read
		}
		p.lock = lock
	}
	return p.lock
}
