package ledger

import (
	"context"
	"path"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

const (
	// journalDelay lets entries that come together go in one write.
	journalDelay = 20 * time.Millisecond
	// An apply may write its journal every journalInterval, for journalBurst writes in a
	// row. If it stays that busy, it slows to one write every busyJournalInterval.
	journalInterval     = 100 * time.Millisecond
	journalBurst        = 20
	busyJournalInterval = time.Second
	// journalPartEntries, about 8 kB, is as much as is worth sending again with each write.
	journalPartEntries = 64
	// updateDelay is how long [Recorder.UpdateSoon] waits for another change to share its write.
	updateDelay = 50 * time.Millisecond
	// retryInterval is the wait after a write that failed, so that one failure does not look like silence.
	retryInterval = time.Second
)

// A Recorder keeps an open attempt's record, heartbeat and journal up to date. It
// writes in the background, so a slow or failing store holds nothing up.
type Recorder struct {
	ledger, background *Ledger

	recordDue, journalDue chan struct{}
	stop                  chan struct{}
	loops                 sync.WaitGroup

	mu      sync.Mutex
	attempt Attempt

	journal partWriter[Entry]
	names   nameWriter

	// intended is true once part 0 of the journal may be stored.
	intended bool

	// Owned by the loops until they end.
	version store.Version
	// stored is the record in the store, or nil after a write that may or may not have landed.
	stored *Attempt
}

// Open writes the attempt's record, durably, and starts its heartbeat. Later writes go through background,
// a ledger whose calls must not hang, and are repeated if they fail.
func (l *Ledger) Open(ctx context.Context, a Attempt, background *Ledger) (*Recorder, error) {
	version, err := l.SaveAttempt(ctx, a, store.Absent)
	if err != nil {
		_ = l.deleteOpen(ctx, a.ID, store.Absent) // the write may have happened
		return nil, err
	}
	r := &Recorder{
		ledger: l, background: background, attempt: a, version: version, stored: &a,
		journal:   partWriter[Entry]{format: journalFormat, prefix: path.Join(journalArea, a.ID), next: 1, fillTo: journalPartEntries},
		names:     nameWriter{numbers: map[Name]int{}},
		recordDue: make(chan struct{}, 1), journalDue: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	l.heartbeat.start(a.ID)
	// A write that is cancelled might still land, after the attempt has been closed.
	ctx = context.WithoutCancel(ctx)
	r.loops.Go(func() { r.keepRecord(ctx) })
	r.loops.Go(func() { r.keepJournal(ctx) })
	return r, nil
}

// Intend writes, before it returns, what the attempt is about to do. Then even a
// crash that loses the rest of the journal leaves a list of what to look for.
func (r *Recorder) Intend(ctx context.Context, planned []Entry) error {
	r.intended = true
	if _, err := r.journal.write(ctx, r.ledger, 0, planned, store.Absent); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempt.JournalEntries = len(planned) // which goes with the record's next write
	return nil
}

// Attempt returns the record as it now stands.
func (r *Recorder) Attempt() Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attempt
}

// Update changes the record.
func (r *Recorder) Update(change func(*Attempt)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.attempt)
	signal(r.recordDue)
}

// UpdateSoon is [Recorder.Update] for a change that another is likely to follow or undo at once.
func (r *Recorder) UpdateSoon(change func(*Attempt)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.attempt)
	time.AfterFunc(updateDelay, func() { signal(r.recordDue) })
}

// Append adds to the journal.
func (r *Recorder) Append(e Entry) {
	r.journal.add(e)
	signal(r.journalDue)
}

// KeepExact keeps what an entry has masked, and returns the number for [Entry.Exact].
func (r *Recorder) KeepExact(name Name) int { return r.names.add(name) }

// Stop ends the background writes. Follow it with [Recorder.Save], [Recorder.Close] or [Recorder.Discard].
func (r *Recorder) Stop() {
	close(r.stop)
	r.loops.Wait()
	r.ledger.heartbeat.stop(r.Attempt().ID)
}

// Save writes the rest of the journal, and leaves the record open, as a.
func (r *Recorder) Save(ctx context.Context, a Attempt) error {
	if err := r.flushJournal(ctx, r.ledger); err != nil {
		return err
	}
	_, err := r.ledger.SaveAttempt(ctx, r.withWholeJournal(a), r.version)
	return err
}

func (r *Recorder) withWholeJournal(a Attempt) Attempt {
	_, appended := r.journal.backlog()
	a.JournalEntries = r.Attempt().JournalEntries + appended // the open record counts only what was planned
	return a
}

// Close is [Recorder.Save] and [Ledger.CloseAttempt]. An apply with a short journal goes straight to the archive.
func (r *Recorder) Close(ctx context.Context, a Attempt) error {
	if a.Operation != statelock.OperationApply {
		return r.ledger.deleteOpen(ctx, a.ID, r.version)
	}
	a = r.withWholeJournal(a)
	audited, err := r.ledger.applyRecords(a)
	if err != nil {
		return err
	}
	_ = r.names.flush(ctx, r.ledger, a.ID) // a runner may be denied secrets/
	archived, err := archiveWith(ctx, r.ledger, &r.journal, attemptFormat, path.Join(finishedArea, a.ID), a, audited...)
	if err != nil {
		return err
	}
	if !archived {
		if err := r.journal.flush(ctx, r.ledger); err != nil {
			return err
		}
		return r.ledger.closeAttempt(ctx, a, r.version)
	}
	var deleting sync.WaitGroup
	defer deleting.Wait()
	deleting.Go(func() { r.ledger.dropArchived(ctx, r.journal.written) })
	return r.ledger.deleteOpen(ctx, a.ID, r.version)
}

// Discard removes every trace of an attempt that provably changed nothing.
func (r *Recorder) Discard(ctx context.Context) error {
	if err := r.ledger.deleteOpen(ctx, r.Attempt().ID, r.version); err != nil {
		return err
	}
	if !r.intended && r.journal.next == 1 && r.journal.unsent == nil {
		return nil
	}
	names, err := r.ledger.listLoose(ctx, r.journal.prefix)
	if err != nil {
		return err
	}
	return forEach(ctx, names, func(ctx context.Context, _ int, name string) error {
		return journalFormat.Delete(ctx, r.ledger.store, r.ledger.keyOf(name))
	})
}

// flushJournal writes the journal even if the names cannot be written, since a runner may be denied secrets/.
func (r *Recorder) flushJournal(ctx context.Context, l *Ledger) error {
	err := r.journal.flush(ctx, l)
	if err == nil {
		_ = r.names.flush(ctx, l, r.Attempt().ID) // the next flush tries again
	}
	return err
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
		if r.stored == nil {
			heartbeat.Reset(retryInterval)
		} else {
			heartbeat.Reset(liveness.HeartbeatInterval)
		}
	}
}

func (r *Recorder) beat(ctx context.Context) {
	r.mu.Lock()
	r.attempt.Heartbeat++
	r.attempt.Beat = time.Now().UTC()
	a := r.attempt
	r.mu.Unlock()
	r.stored = nil
	if version, err := r.background.SaveAttempt(ctx, a, r.version); err == nil { // the store reports an outage
		r.version = version
		r.stored = &a
	}
}

// keepJournal writes entries as they come, and tries a failed write again.
func (r *Recorder) keepJournal(ctx context.Context) {
	writes := rate.NewLimiter(rate.Every(busyJournalInterval), journalBurst)
	for pause(r.stop, retryInterval, r.journalDue) && pause(r.stop, journalDelay, nil) {
		if r.journal.isIdle() {
			continue
		}
		_ = r.flushJournal(ctx, r.background) // the store reports an outage
		if !pause(r.stop, max(journalInterval, writes.Reserve().Delay())-journalDelay, nil) {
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
