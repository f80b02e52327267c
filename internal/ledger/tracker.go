package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/store"
)

const (
	// RunBeat is the longest that a live run leaves its [Run.Beat] unchanged.
	RunBeat = 10 * time.Second
	// cancelPoll is how often a run looks for a request to stop.
	cancelPoll = 2 * time.Second
	// A run that has been in the queue for longQueued is changing nothing, so it polls every queuedCancelPoll.
	longQueued       = 20 * time.Second
	queuedCancelPoll = 4500 * time.Millisecond
	// flushInterval batches a run's changes, so that a short one is written only at its start and end.
	flushInterval = 2 * time.Second
	// prefetchDelay lets the requests that Terraform's start waits for go first.
	prefetchDelay = 50 * time.Millisecond
)

// PhaseQueued is the [Run.Phase] of a run that waits behind others in the queue.
const PhaseQueued = "queued"

// A Tracker keeps a [Run] and its log up to date, and looks for a request to
// stop. It works in the background, so a slow or failing store holds nothing up.
type Tracker struct {
	// ledger's requests must not hang.
	ledger *Ledger
	urgent chan struct{}
	stop   chan struct{}
	loops  sync.WaitGroup

	mu       sync.Mutex
	run      Run
	changed  bool
	logBytes int

	log partWriter[json.RawMessage]

	// saving is held while the record is written, and guards the rest.
	saving  sync.Mutex
	version store.Version
	written time.Time
}

// NewTracker returns a tracker that has written nothing. l's requests must not hang.
func (l *Ledger) NewTracker(run Run) *Tracker {
	run.Locator = l.locator
	return &Tracker{
		ledger: l, run: run,
		log:    partWriter[json.RawMessage]{format: logFormat, prefix: path.Join(logArea, run.ID)},
		urgent: make(chan struct{}, 1), stop: make(chan struct{}),
	}
}

// Open writes the record through l, which unlike the tracker's own ledger may ride out an outage.
func (t *Tracker) Open(ctx context.Context, l *Ledger) error { return t.save(ctx, l) }

// Discard takes the run off the list.
func (t *Tracker) Discard(ctx context.Context) error {
	return runFormat.DeleteFrom(ctx, t.ledger.store, t.ledger.runKey(t.Run()), t.version)
}

// Start begins the background work, which lasts until [Tracker.Stop]. Without an
// earlier [Tracker.Open], it writes the record first. It calls cancel when it
// finds a request to stop. Once ctx ends, for that reason or any other, the
// record says that the run is stopping.
func (t *Tracker) Start(ctx context.Context, cancel func(by string)) {
	lasting := context.WithoutCancel(ctx) // a cancelled write might land after the last
	t.ledger.heartbeat.onEnding(func() { t.resumeBeating(lasting) })
	t.loops.Go(func() { t.keepRecord(lasting) })
	t.loops.Go(func() {
		if pause(t.stop, prefetchDelay, nil) {
			_, _ = t.ledger.readIndex(lasting) // so that the run need not read it as it ends
		}
	})
	t.loops.Go(func() {
		by, stopping := t.awaitCancel(ctx)
		if !stopping {
			return
		}
		t.Update(func(run *Run) {
			run.Stopping = true
			run.CancelledBy = by
		})
		if by != "" {
			cancel(by)
		}
		signal(t.urgent)
	})
}

// keepRecord ignores failures, since its loop tries each write again.
func (t *Tracker) keepRecord(ctx context.Context) {
	if t.isStale() {
		_ = t.save(ctx, t.ledger)
	}
	for pause(t.stop, flushInterval, t.urgent) {
		_ = t.log.flush(ctx, t.ledger)
		if t.isStale() {
			_ = t.save(ctx, t.ledger)
		}
	}
}

// isStale reports whether the record has changed, or is due to beat. It need not while it names an attempt that does.
func (t *Tracker) isStale() bool {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.changed, t.written.IsZero():
		return true
	case t.run.Attempt != "" && t.run.Attempt == t.ledger.Beating():
		return false
	}
	return time.Since(t.written) > RunBeat-flushInterval/2
}

// resumeBeating writes the record if its beat is an old one, which the attempt's has stood in for.
func (t *Tracker) resumeBeating(ctx context.Context) {
	if run := t.Run(); run.Attempt != "" && time.Since(run.Beat) > RunBeat {
		_ = t.save(ctx, t.ledger)
	}
}

// awaitCancel waits for a request to stop, or for ctx to end. stopping is false if the tracker is stopped first.
func (t *Tracker) awaitCancel(ctx context.Context) (by string, stopping bool) {
	for polled := time.Now(); by == "" && ctx.Err() == nil; {
		if !pause(t.stop, cancelPoll/4, ctx.Done()) && ctx.Err() == nil {
			return "", false
		}
		run := t.Run()
		interval := cancelPoll
		if run.Phase == PhaseQueued && time.Since(run.Started) > longQueued {
			interval = queuedCancelPoll
		}
		if time.Since(polled) < interval && ctx.Err() == nil {
			continue
		}
		poll, done := context.WithTimeout(context.WithoutCancel(ctx), cancelPoll)
		request, _, _ := cancelFormat.Get(poll, t.ledger.store, t.ledger.runKey(run)+cancelSuffix) // the next poll may work
		done()
		by = request.By
		polled = time.Now()
	}
	return by, true
}

// Run returns the record as it now stands.
func (t *Tracker) Run() Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	run := t.run
	run.Phases = maps.Clone(run.Phases)
	return run
}

// Update changes the record.
func (t *Tracker) Update(change func(*Run)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.run)
	t.changed = true
}

// Log adds an event to the stored log, if the run has one and it is not full.
func (t *Tracker) Log(event json.RawMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.logBytes += len(event)
	if t.run.HasLog && t.logBytes <= LogLimit {
		t.log.add(event)
	}
}

// Stop ends the background work.
func (t *Tracker) Stop() {
	t.ledger.heartbeat.onEnding(nil)
	close(t.stop)
	t.loops.Wait()
}

// Close writes the rest of the log and then the ending, through l as in [Tracker.Open]. Call
// [Tracker.Stop] first.
func (t *Tracker) Close(ctx context.Context, l *Ledger, ending json.RawMessage) error {
	t.Update(func(run *Run) {
		run.Finished = time.Now().UTC()
		run.Ending = ending
	})
	logErr := t.log.flush(ctx, l)
	return errors.Join(logErr, t.saveLast(ctx, l))
}

// saveLast puts a run with a short log straight in the archive, and leaves any other to [Ledger.Tidy].
func (t *Tracker) saveLast(ctx context.Context, l *Ledger) error {
	run := t.Run()
	run.Beat = run.Finished
	run.Attempt = ""
	if run.Stopping {
		l.MarkUntidy() // for the request to stop
	}
	name := runName(run.Purpose, run.ID)
	if !t.written.IsZero() {
		archived, err := archiveWith(ctx, l, &t.log, runFormat, name, run)
		if archived {
			l.dropArchived(ctx, append(t.log.written, looseRecord{name: name, version: t.version}))
		}
		if archived || err != nil {
			return err
		}
	}
	l.MarkUntidy()
	return t.save(ctx, l)
}

// save lets the owner win: if the record was archived meanwhile, it is written again.
func (t *Tracker) save(ctx context.Context, to *Ledger) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	t.run.Attempt = t.ledger.Beating()
	t.run.Beat = time.Now().UTC()
	t.changed = false
	t.mu.Unlock()
	run := t.Run()
	t.written = time.Time{}
	version, err := runFormat.Overwrite(ctx, to.store, to.runKey(run), run, t.version)
	if err == nil {
		t.version = version
		t.written = time.Now()
	}
	return err
}
