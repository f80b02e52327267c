package ledger

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

var journalFormat = record.Format[[]Entry]{Kind: "journal", Version: 1}

// A Step is how far the work on one resource has got.
type Step string

// The steps. Planned entries are written before Terraform starts. The others
// follow as they happen, so a crash can lose the last tenth of a second, or the
// last second of an apply that has been busy for a while.
const (
	Planned Step = "planned"
	Started Step = "started"
	// Provisioning means that the object exists, and that its provisioners have begun.
	Provisioning Step = "provisioning"
	Completed    Step = "completed"
	Errored      Step = "errored"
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
	return putOnce(ctx, l.store, journalFormat, partName(l.key(journalArea, attemptID), part), entries)
}

// Journal returns an attempt's journal, in order.
func (l *Ledger) Journal(ctx context.Context, attemptID string) ([]Entry, error) {
	return new(JournalReader).Read(ctx, l, attemptID)
}

// A JournalReader follows journals as they grow. Parts never change, so it reads each only once.
type JournalReader struct{ parts sync.Map }

// Read returns an attempt's journal, in order.
func (r *JournalReader) Read(ctx context.Context, l *Ledger, attemptID string) ([]Entry, error) {
	prefix := path.Join(journalArea, attemptID)
	names, err := l.listLoose(ctx, prefix)
	if err != nil {
		return nil, err
	}
	parts := map[string][]Entry{}
	var unread []string
	for _, name := range names {
		if known, ok := r.parts.Load(l.keyOf(name)); ok {
			parts[name], _ = known.([]Entry)
		} else {
			unread = append(unread, name)
		}
	}
	loose, err := l.readLoose(ctx, unread...)
	if err != nil {
		return nil, err
	}
	found, err := l.withArchived(ctx, prefix, loose)
	if err != nil {
		return nil, err
	}
	for name, data := range found {
		parts[name], err = journalFormat.Decode(l.keyOf(name), data)
		if err != nil {
			return nil, err
		}
		r.parts.Store(l.keyOf(name), parts[name])
	}
	var journal []Entry
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		journal = append(journal, parts[name]...)
	}
	return journal, nil
}
