// Package queue orders the applies on one state, first come, first served.
//
// A place in the queue is a lease, which lapses if it is not renewed. That is
// safe because the queue only decides whose turn it is: the attempt records and
// Terraform's own lock are what exclude a second apply.
package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// TTL is how long an entry may go unrenewed before those behind it drop it.
const TTL = 15 * time.Second

var format = record.Format[line]{Kind: "queue", Version: 1}

// The whole queue is one record, so the store's compare-and-swap decides the
// order of arrival and no clocks are compared.
type line struct {
	Entries []Entry `json:"entries"`
}

// An Entry is one run's place.
type Entry struct {
	ID      string    `json:"id"`
	Who     string    `json:"who"`
	Change  string    `json:"change,omitempty"`
	JobURL  string    `json:"job_url,omitempty"`
	Joined  time.Time `json:"joined"`
	Renewed time.Time `json:"renewed"`
	Process proc.ID   `json:"process"`
	// Attempt, if set, is the run's open attempt, whose heartbeat renews the lease.
	Attempt string `json:"attempt,omitempty"`
}

// A Queue is the queue of one state.
type Queue struct {
	records *ledger.Ledger
	store   store.Store
	key     string
	ttl     time.Duration
}

// Of returns the queue of a ledger's state. While that ledger has an attempt open, a ticket writes nothing.
func Of(records *ledger.Ledger) *Queue {
	return &Queue{records: records, store: records.Store(), key: "queue/" + records.State().Key(), ttl: TTL}
}

// New is [Of] for a caller that opens no attempt.
func New(s store.Store, state statelock.State) *Queue { return Of(ledger.New(s, state)) }

// List returns the entries for display, without those that look abandoned.
func (q *Queue) List(ctx context.Context) ([]Entry, error) {
	l, _, err := format.Get(ctx, q.store, q.key)
	return slices.DeleteFunc(l.Entries, func(e Entry) bool { return q.looksAbandoned(ctx, e) }), err
}

func (q *Queue) looksAbandoned(ctx context.Context, e Entry) bool {
	isOld := func(t time.Time) bool { return time.Since(t) > 4*q.ttl }
	if e.Attempt == "" || !isOld(e.Renewed) || e.Process.Gone() {
		return isOld(e.Renewed) || e.Process.Gone()
	}
	beat, err := q.records.LastBeat(ctx, e.Attempt)
	return err == nil && !beat.IsZero() && isOld(beat) // once the attempt closes, the ticket is soon renewed
}

// A Ticket keeps a place in the queue until [Ticket.Leave].
type Ticket struct {
	queue   *Queue
	entry   Entry
	stop    context.CancelFunc
	stopped chan struct{}

	mu sync.Mutex
	// latest is the queue as the last request found or left it, at latestAt.
	latest   record.Copy[line]
	latestAt time.Time
	// seen is when each other entry was last seen to change, on our own clock.
	seen      map[string]sighting
	refreshed time.Time
}

type sighting struct {
	renewed, at time.Time
	// beat is that of the entry's attempt, if hasBeat.
	beat    time.Time
	hasBeat bool
}

// Join takes the last place.
func (q *Queue) Join(ctx context.Context, change, jobURL string) (*Ticket, error) {
	t := &Ticket{queue: q, seen: map[string]sighting{}, stopped: make(chan struct{}), entry: Entry{
		ID: record.NewID(), Who: proc.Who(), Change: change, JobURL: jobURL, Joined: time.Now().UTC(), Process: proc.Self(),
	}}
	if _, err := t.refresh(ctx, true); err != nil {
		_ = t.withdraw(ctx) // the write may have happened
		return nil, err
	}
	// A cancelled apply keeps its place while it stops.
	ctx, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(t.stopped)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(q.ttl / 3):
				if !t.isRenewedByAttempt() {
					_, _ = t.refresh(ctx, true) // the next try may work, and a lapse is safe
				}
			}
		}
	}()
	return t, nil
}

// isRenewedByAttempt reports whether our entry names an attempt that is still beating.
func (t *Ticket) isRenewedByAttempt() bool {
	attempt := t.queue.records.Beating()
	t.mu.Lock()
	defer t.mu.Unlock()
	return attempt != "" && slices.ContainsFunc(t.latest.Value.Entries, func(e Entry) bool { return t.isOurs(e) && e.Attempt == attempt })
}

// Ahead returns the entries before ours. None means that it is our turn. Renewing
// the lease reads the queue too, so it makes a request only if the last one is maxAge old.
func (t *Ticket) Ahead(ctx context.Context, maxAge time.Duration) (_ []Entry, err error) {
	t.mu.Lock()
	l := t.latest.Value
	age := time.Since(t.latestAt)
	t.mu.Unlock()
	if age >= maxAge || !slices.ContainsFunc(l.Entries, t.isOurs) {
		l, err = t.refresh(ctx, false)
		if err != nil {
			return nil, err
		}
	}
	return l.Entries[:slices.IndexFunc(l.Entries, t.isOurs)], nil
}

// refresh returns the queue, with our entry in it and without those that have
// lapsed. If ours was dropped, it goes to the back. renew extends its lease.
func (t *Ticket) refresh(ctx context.Context, renew bool) (line, error) {
	return t.update(ctx, func(l *line) error {
		dropped := t.dropLapsed(ctx, l)
		i := slices.IndexFunc(l.Entries, t.isOurs)
		switch {
		case i < 0:
			i = len(l.Entries)
			l.Entries = append(l.Entries, t.entry)
		case !renew && !dropped:
			return record.ErrUnchanged
		}
		l.Entries[i].Renewed = time.Now().UTC()
		l.Entries[i].Attempt = t.queue.records.Beating()
		return nil
	})
}

func (t *Ticket) update(ctx context.Context, change func(*line) error) (line, error) {
	// While we are alone in the queue nobody else writes to it, so there is no need to read it first.
	var guess *record.Copy[line]
	t.mu.Lock()
	if entries := t.latest.Value.Entries; len(entries) == 1 && t.isOurs(entries[0]) {
		guess = &record.Copy[line]{Value: line{slices.Clone(entries)}, Version: t.latest.Version}
	}
	t.mu.Unlock()
	latest, err := format.UpdateFrom(ctx, t.queue.store, t.queue.key, guess, change)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.latest = latest
		t.latestAt = time.Now()
	}
	return latest.Value, err
}

func (t *Ticket) dropLapsed(ctx context.Context, l *line) (dropped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// If we could not reach the store for a while, the others may have been unable to renew. So their time
	// starts again.
	if time.Since(t.refreshed) > t.queue.ttl/2 {
		clear(t.seen)
	}
	t.refreshed = time.Now()
	before := len(l.Entries)
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return t.lapsed(ctx, e) })
	if len(l.Entries) < before {
		t.queue.records.MarkUntidy() // their runs may have left records
	}
	return len(l.Entries) < before
}

func (t *Ticket) lapsed(ctx context.Context, e Entry) bool {
	if t.isOurs(e) {
		return false
	}
	if e.Process.Gone() {
		return true
	}
	last, known := t.seen[e.ID]
	if !known || !last.renewed.Equal(e.Renewed) {
		last = sighting{renewed: e.Renewed, at: time.Now()}
	}
	// A heartbeat is read at first sight, and then only when the entry's time is up.
	if e.Attempt != "" && (!last.hasBeat || time.Since(last.at) > t.queue.ttl) {
		beat, err := t.queue.records.LastBeat(ctx, e.Attempt)
		if _, unreadable := errors.AsType[*store.RecordError](err); err != nil && !unreadable {
			return false
		}
		if !last.hasBeat || !beat.Equal(last.beat) {
			last = sighting{renewed: e.Renewed, at: time.Now(), beat: beat, hasBeat: true}
		}
	}
	t.seen[e.ID] = last
	return time.Since(last.at) > t.queue.ttl
}

// Leave gives up the place, even if ctx has ended. If that fails, the place lapses.
func (t *Ticket) Leave(ctx context.Context) error {
	t.stop()
	<-t.stopped
	return t.withdraw(ctx)
}

func (t *Ticket) withdraw(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), TTL/3)
	defer cancel()
	_, err := t.update(ctx, func(l *line) error {
		l.Entries = slices.DeleteFunc(l.Entries, t.isOurs)
		return nil
	})
	return err
}

func (t *Ticket) isOurs(e Entry) bool { return e.ID == t.entry.ID }
