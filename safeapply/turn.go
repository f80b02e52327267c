package safeapply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/queue"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// takeTurn waits for the front of the state's queue and then for the directory,
// and keeps both until the session closes.
func (s *session) takeTurn(ctx context.Context) error {
	var jobURL string
	if s.origin.Job != nil {
		jobURL = s.origin.Job.URL
	}
	ticket, err := queue.New(s.opts.Store, s.state).Join(ctx, s.change, jobURL)
	if err != nil {
		return fmt.Errorf("joining the queue: %w", err)
	}
	s.onClose(func() { _ = ticket.Leave(ctx) }) // if that fails, the place lapses
	place := queuePlace{s: s, ticket: ticket}
	if err := s.await(ctx, place.look); err != nil {
		return err
	}
	return s.takeDirectory(ctx)
}

type queuePlace struct {
	s      *session
	ticket *queue.Ticket
	last   obstacle
	lastAt time.Time
	peek   lockPeek
}

func (q *queuePlace) look(ctx context.Context) (*obstacle, error) {
	ahead, err := q.ticket.Ahead(ctx)
	if _, unreadable := errors.AsType[*store.RecordError](err); err != nil && !unreadable && time.Since(q.lastAt) < q.s.storePatience {
		return &q.last, nil // a long wait is not thrown away for a short outage
	}
	if len(ahead) == 0 {
		return nil, err
	}
	first := ahead[0].Who
	if ahead[0].JobURL != "" {
		first += " (" + ahead[0].JobURL + ")"
	}
	if len(ahead) != q.last.ahead {
		q.s.announcePlace(len(ahead), first)
	}
	q.last, q.lastAt = obstacle{id: ahead[0].ID, description: "the run of " + plain.Line(first), ahead: len(ahead)}, time.Now()
	if len(ahead) == 1 {
		q.last.lock = q.peek.at(ctx, q.s)
	}
	return &q.last, nil
}

func (s *session) announcePlace(ahead int, first string) {
	place := &QueuePlace{Ahead: ahead, ExpectedWait: time.Duration(ahead) * s.usual.Typical}
	text := fmt.Sprintf("Queued with %d ahead; it is the turn of %s.", ahead, first)
	if place.ExpectedWait > 0 {
		text += fmt.Sprintf(" Expect about %s.", plain.Duration(place.ExpectedWait))
	}
	s.announce(Event{Type: EventQueued, Queue: place}, text)
}

func (s *session) takeDirectory(ctx context.Context) error {
	release, err := s.awaitDirectory(ctx)
	if err == nil {
		s.onClose(release)
	}
	return err
}

func (s *session) awaitDirectory(ctx context.Context) (release func(), err error) {
	var announced bool
	var peek lockPeek
	err = s.await(ctx, func(ctx context.Context) (_ *obstacle, err error) {
		if release, err = s.terraform.TryTurn(); release != nil || err != nil {
			return nil, err
		}
		o := &obstacle{id: "directory", description: "another run in " + s.terraform.Dir(), lock: peek.at(ctx, s)}
		if !announced {
			announced = true
			s.notice("Waiting for %s.", o.description)
		}
		return o, nil
	})
	if err != nil && release != nil {
		release()
	}
	return release, err
}

// A lockPeek reads the lock now and then, only to say what the run ahead is doing.
type lockPeek struct {
	lock *statelock.Lock
	read time.Time
}

func (p *lockPeek) at(ctx context.Context, s *session) *statelock.Lock {
	if s.inspector != nil && time.Since(p.read) > 5*time.Second {
		p.lock, _ = s.inspect(ctx) // unreadable is nothing to report
		p.read = time.Now()
	}
	return p.lock
}
