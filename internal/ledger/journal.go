package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

var journalFormat = record.Format[[]Entry]{Kind: "journal", Version: 1}

// A Step is how far the work on one resource has got.
type Step string

// The steps. Planned entries are written before Terraform starts. The others
// follow as they happen, so a crash can lose the last tenth of a second, or the
// last second of an apply that has been busy for a while.
const (
	Planned   Step = "planned"
	Started   Step = "started"
	Completed Step = "completed"
	Errored   Step = "errored"
)

// An Entry is one line of an apply's journal.
type Entry struct {
	Time    time.Time `json:"time"`
	Step    Step      `json:"step"`
	Address string    `json:"address"`
	// Action is Terraform's word: create, update, delete, replace, read and so on.
	Action string `json:"action"`
	// ID is that of the existing object at a start, and of the new one at a completion.
	ID string `json:"id,omitempty"`
}

// WriteJournal writes one part of an attempt's journal. Parts count up from 0. Writing
// a part again, with the same entries, is harmless.
func (l *Ledger) WriteJournal(ctx context.Context, attemptID string, part int, entries []Entry) error {
	return putOnce(ctx, l.store, journalFormat, partKey(l.key("journals", attemptID), part), entries)
}

// Journal returns an attempt's journal, in order.
func (l *Ledger) Journal(ctx context.Context, attemptID string) ([]Entry, error) {
	return new(JournalReader).Read(ctx, l, attemptID)
}

// A JournalReader follows journals as they grow. Parts never change, so it reads each only once.
type JournalReader struct{ parts sync.Map }

// Read returns an attempt's journal, in order.
func (r *JournalReader) Read(ctx context.Context, l *Ledger, attemptID string) ([]Entry, error) {
	keys, err := l.store.List(ctx, l.key("journals", attemptID))
	if err != nil {
		return nil, fmt.Errorf("listing the journal of run %s: %w", attemptID, err)
	}
	parts := make([][]Entry, len(keys))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(8)
	for i, key := range keys {
		if known, ok := r.parts.Load(key); ok {
			parts[i], _ = known.([]Entry)
			continue
		}
		reads.Go(func() (err error) {
			parts[i], _, err = journalFormat.Get(ctx, l.store, key)
			if err == nil {
				r.parts.Store(key, parts[i])
			}
			return err
		})
	}
	err = reads.Wait()
	return slices.Concat(parts...), err
}
