package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/store"
)

const (
	// RunBeat is the longest that a live call leaves its record unchanged.
	RunBeat = 10 * time.Second
	// cancelPace is how often a call looks for a request to stop.
	cancelPace = 2 * time.Second
	// A call that has been in the queue for longQueued is changing nothing, so it looks every queuedCancelPace.
	longQueued       = 20 * time.Second
	queuedCancelPace = 4500 * time.Millisecond
	// callPace batches a call's changes, so that a short one is written only at its start and end.
	callPace = 2 * time.Second
)

// PhaseQueued is the [Run.Phase] of a call that waits behind others in the queue.
const PhaseQueued = "queued"

// A Tracker keeps a [Run] and its log up to date, and looks for a request to
// stop. It works in the background, so a slow or failing store holds nothing up.
type Tracker struct {
	// ledger's calls must not hang.
	ledger *Ledger
	urgent chan struct{}
	stop   chan struct{}
	loops  sync.WaitGroup

	mu       sync.Mutex
	call     Run
	changed  bool
	events   []json.RawMessage
	logBytes int

	// Owned by the loop that writes, until it ends.
	version store.Version
	written time.Time
	part    int
	unsent  []json.RawMessage
}

// NewTracker returns a tracker that has written nothing. l's calls must not hang.
func (l *Ledger) NewTracker(c Run) *Tracker {
	return &Tracker{ledger: l, call: c, urgent: make(chan struct{}, 1), stop: make(chan struct{})}
}

// Open writes the record through l, which unlike the tracker's own ledger may ride out an outage.
func (t *Tracker) Open(ctx context.Context, l *Ledger) error { return t.save(ctx, l) }

// Discard takes the call off the list.
func (t *Tracker) Discard(ctx context.Context) error {
	return runFormat.DeleteFrom(ctx, t.ledger.store, t.ledger.runKey(t.Run()), t.version)
}

// Start begins the background work, which lasts until [Tracker.Stop]. Without an
// earlier [Tracker.Open], it writes the record first. It calls cancel when it
// finds a request to stop. Once ctx ends, for that reason or any other, the
// record says that the call is stopping.
func (t *Tracker) Start(ctx context.Context, cancel func(by string)) {
	t.loops.Go(func() { t.keepRecord(context.WithoutCancel(ctx)) }) // a cancelled write might land after the last
	t.loops.Go(func() {
		by, stopping := t.awaitCancel(ctx)
		if !stopping {
			return
		}
		t.Update(func(c *Run) { c.Stopping, c.CancelledBy = true, by })
		if by != "" {
			cancel(by)
		}
		signal(t.urgent)
	})
}

// keepRecord ignores failures, since its loop tries each write again.
func (t *Tracker) keepRecord(ctx context.Context) {
	if t.written.IsZero() {
		_ = t.save(ctx, t.ledger)
	}
	for pause(t.stop, callPace, t.urgent) {
		_ = t.flushLog(ctx, t.ledger)
		t.mu.Lock()
		due := t.changed || time.Since(t.written) > RunBeat-callPace/2
		t.mu.Unlock()
		if due {
			_ = t.save(ctx, t.ledger)
		}
	}
}

// awaitCancel waits for a request to stop, or for ctx to end. stopping is false if the tracker is stopped first.
func (t *Tracker) awaitCancel(ctx context.Context) (by string, stopping bool) {
	for looked := time.Now(); by == "" && ctx.Err() == nil; {
		if !pause(t.stop, cancelPace/4, ctx.Done()) && ctx.Err() == nil {
			return "", false
		}
		c, pace := t.Run(), cancelPace
		if c.Phase == PhaseQueued && time.Since(c.Started) > longQueued {
			pace = queuedCancelPace
		}
		if time.Since(looked) < pace && ctx.Err() == nil {
			continue
		}
		look, done := context.WithTimeout(context.WithoutCancel(ctx), cancelPace)
		request, _, _ := cancelFormat.Get(look, t.ledger.store, t.ledger.runKey(c)+cancelSuffix) // the next look may work
		done()
		by, looked = request.By, time.Now()
	}
	return by, true
}

// Run returns the record as it now stands.
func (t *Tracker) Run() Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.call
	c.Phases = maps.Clone(c.Phases)
	return c
}

// Update changes the record.
func (t *Tracker) Update(change func(*Run)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.call)
	t.changed = true
}

// Log adds an event to the stored log, if the call has one and it is not full.
func (t *Tracker) Log(event json.RawMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.call.HasLog && t.logBytes <= LogLimit {
		if t.logBytes += len(event); t.logBytes <= LogLimit {
			t.events = append(t.events, event)
		}
	}
}

// Stop ends the background work.
func (t *Tracker) Stop() {
	close(t.stop)
	t.loops.Wait()
}

// Close writes the rest of the log and then the ending, through l as in [Tracker.Open]. Run
// [Tracker.Stop] first.
func (t *Tracker) Close(ctx context.Context, l *Ledger, ending json.RawMessage) error {
	t.Update(func(c *Run) { c.Finished, c.Ending = time.Now().UTC(), ending })
	logErr := t.flushLog(ctx, l)
	return errors.Join(logErr, t.save(ctx, l))
}

func (t *Tracker) flushLog(ctx context.Context, to *Ledger) error {
	// A part whose write failed may have been stored, so it is sent again as it was.
	for more := true; more; t.part, t.unsent = t.part+1, nil {
		if more = t.unsent != nil; !more {
			t.mu.Lock()
			t.unsent, t.events = t.events, nil
			t.mu.Unlock()
		}
		if t.unsent == nil {
			break
		}
		if err := to.writeLog(ctx, t.Run().ID, t.part, t.unsent); err != nil {
			return err
		}
	}
	return nil
}

// save lets the owner win: if the record was pruned meanwhile, it is written again.
func (t *Tracker) save(ctx context.Context, to *Ledger) error {
	t.mu.Lock()
	t.call.Beat, t.changed = time.Now().UTC(), false
	t.mu.Unlock()
	c := t.Run()
	t.written = time.Time{}
	version, err := runFormat.Overwrite(ctx, to.store, to.runKey(c), c, t.version)
	if err == nil {
		t.version, t.written = version, time.Now()
	}
	return err
}
