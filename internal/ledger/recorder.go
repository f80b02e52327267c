package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/store"
)

const (
	// journalDelay lets entries that come together go in one write.
	journalDelay = 20 * time.Millisecond
	// An apply may write its journal every journalPace, for journalBurst writes in a
	// row. If it stays that busy, it slows to one write every busyJournalPace.
	journalPace     = 100 * time.Millisecond
	journalBurst    = 20
	busyJournalPace = time.Second
	// updateDelay is how long [Recorder.UpdateSoon] waits for another change to share its write.
	updateDelay = 50 * time.Millisecond
)

// A Recorder keeps an open run's record, heartbeat and journal up to date. It
// writes in the background, so a slow or failing store holds nothing up.
type Recorder struct {
	ledger, background *Ledger

	recordDue, journalDue chan struct{}
	stop                  chan struct{}
	loops                 sync.WaitGroup

	mu      sync.Mutex
	run     Attempt
	entries []Entry

	// intended is true once there may be a journal.
	intended bool

	// Owned by the loops until they end.
	version store.Version
	// stored is the record in the store, or nil after a write that may or may not have landed.
	stored *Attempt
	part   int
	unsent []Entry
}

// Open writes the run's record, durably, and starts its heartbeat. Later writes go through background,
// a ledger whose calls must not hang, and are repeated if they fail.
func (l *Ledger) Open(ctx context.Context, run Attempt, background *Ledger) (*Recorder, error) {
	version, err := l.SaveAttempt(ctx, run, store.Absent)
	if err != nil {
		_ = l.deleteOpen(ctx, run.ID, store.Absent) // the write may have happened
		return nil, err
	}
	r := &Recorder{
		ledger: l, background: background, run: run, version: version, stored: &run, part: 1,
		recordDue: make(chan struct{}, 1), journalDue: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	// A write that is cancelled might still land, after the run has been closed.
	ctx = context.WithoutCancel(ctx)
	r.loops.Go(func() { r.keepRecord(ctx) })
	r.loops.Go(func() { r.keepJournal(ctx) })
	return r, nil
}

// Intend writes, before it returns, what the run is about to do. Then even a
// crash that loses the rest of the journal leaves a list of what to look for.
func (r *Recorder) Intend(ctx context.Context, planned []Entry) error {
	r.intended = true
	return r.ledger.WriteJournal(ctx, r.Attempt().ID, 0, planned)
}

// Attempt returns the record as it now stands.
func (r *Recorder) Attempt() Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.run
}

// Update changes the record.
func (r *Recorder) Update(change func(*Attempt)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.run)
	signal(r.recordDue)
}

// UpdateSoon is [Recorder.Update] for a change that another is likely to follow or undo at once.
func (r *Recorder) UpdateSoon(change func(*Attempt)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.run)
	time.AfterFunc(updateDelay, func() { signal(r.recordDue) })
}

// Append adds to the journal.
func (r *Recorder) Append(e Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, e)
	signal(r.journalDue)
}

// Stop ends the background writes. Follow it with [Recorder.FlushJournal] and [Recorder.Save] or
// [Recorder.Close], or else with [Recorder.Discard].
func (r *Recorder) Stop() {
	close(r.stop)
	r.loops.Wait()
}

// Save leaves the record open, as run.
func (r *Recorder) Save(ctx context.Context, run Attempt) error {
	_, err := r.ledger.SaveAttempt(ctx, run, r.version)
	return err
}

// Close is [Ledger.CloseAttempt].
func (r *Recorder) Close(ctx context.Context, run Attempt) error {
	return r.ledger.closeAttempt(ctx, run, r.version)
}

// Discard removes every trace of a run that provably changed nothing.
func (r *Recorder) Discard(ctx context.Context) error {
	id := r.Attempt().ID
	if err := r.ledger.deleteOpen(ctx, id, r.version); err != nil || !r.intended && r.part == 1 && r.unsent == nil {
		return err
	}
	return deleteAll(ctx, r.ledger, journalFormat, r.ledger.key("journals", id))
}

// FlushJournal writes the entries that are still only in memory.
func (r *Recorder) FlushJournal(ctx context.Context) error { return r.flush(ctx, r.ledger) }

func (r *Recorder) flush(ctx context.Context, to *Ledger) error {
	// A part whose write failed may have been stored, so it is sent again as it was.
	for range 2 {
		retrying := r.unsent != nil
		if !retrying {
			r.mu.Lock()
			r.unsent, r.entries = r.entries, nil
			r.mu.Unlock()
		}
		if r.unsent == nil {
			break
		}
		if err := to.WriteJournal(ctx, r.Attempt().ID, r.part, r.unsent); err != nil {
			return err
		}
		if r.part, r.unsent = r.part+1, nil; !retrying {
			break
		}
	}
	return nil
}

// keepRecord writes the record when it changes, and at least every heartbeat.
func (r *Recorder) keepRecord(ctx context.Context) {
	heartbeat := time.NewTimer(liveness.HeartbeatInterval)
	defer heartbeat.Stop()
	for {
		select {
		case <-r.stop:
			return
		case <-heartbeat.C:
		case <-r.recordDue:
			if r.stored != nil && *r.stored == r.Attempt() {
				continue
			}
		}
		r.beat(ctx)
		heartbeat.Reset(liveness.HeartbeatInterval)
	}
}

func (r *Recorder) beat(ctx context.Context) {
	r.mu.Lock()
	r.run.Heartbeat++
	r.run.Beat = time.Now().UTC()
	run := r.run
	r.mu.Unlock()
	r.stored = nil
	if version, err := r.background.SaveAttempt(ctx, run, r.version); err == nil { // the store reports an outage
		r.version, r.stored = version, &run
	}
}

// keepJournal writes entries as they come, and tries a failed write again at every heartbeat.
func (r *Recorder) keepJournal(ctx context.Context) {
	// Each write runs up a debt of busyJournalPace, which time pays off.
	var debtPaid time.Time
	for pause(r.stop, liveness.HeartbeatInterval, r.journalDue) && pause(r.stop, journalDelay, nil) {
		before := r.part
		if err := r.flush(ctx, r.background); err == nil && r.part == before {
			continue // there was nothing to write
		}
		debt := max(time.Until(debtPaid), 0) + busyJournalPace
		debtPaid = time.Now().Add(debt)
		if !pause(r.stop, max(journalPace, debt-journalBurst*busyJournalPace)-journalDelay, nil) {
			return
		}
	}
}

// pause waits for d, or for early. It returns false if stop is closed first.
func pause(stop <-chan struct{}, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-stop:
		return false
	case <-early:
	case <-time.After(d):
	}
	return true
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
