package ledger

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/store"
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
	// Masked is true if a secret is masked in Address or ID. Exact then numbers their [Name], from 1, if that was kept.
	Masked bool `json:"masked,omitempty"`
	Exact  int  `json:"exact,omitempty"`
}

// NamesFormat is that of a list of names. Recovery keeps its own lists in it too.
var NamesFormat = record.Format[[]Name]{Kind: "journal-names", Version: 1}

// A Name is an object's address and ID as state has them, secrets included. An attempt's are one
// record under secrets/, which expires with its copies of the state.
type Name struct {
	Address string `json:"address"`
	ID      string `json:"id,omitempty"`
}

const namesLeaf = "names"

func namesName(attemptID string) string { return path.Join(secretArea, attemptID, namesLeaf) }

// A nameWriter stores an attempt's names. Anyone may add to it, but only one goroutine at a time may flush.
type nameWriter struct {
	mu      sync.Mutex
	names   []Name
	numbers map[Name]int

	stored  int
	version store.Version
}

func (w *nameWriter) add(name Name) (number int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.numbers[name] == 0 {
		w.names = append(w.names, name)
		w.numbers[name] = len(w.names)
	}
	return w.numbers[name]
}

func (w *nameWriter) flush(ctx context.Context, l *Ledger, attemptID string) error {
	w.mu.Lock()
	names := w.names
	w.mu.Unlock()
	if len(names) == w.stored {
		return nil
	}
	version, err := NamesFormat.Overwrite(ctx, l.store, l.keyOf(namesName(attemptID)), names, w.version)
	if err != nil {
		return err
	}
	l.noteSecret(ctx, namesName(attemptID), version)
	w.stored = len(names)
	w.version = version
	return nil
}

// WriteJournal writes one part of an attempt's journal. Parts count up from 0. Writing
// a part again, with the same entries, is harmless.
func (l *Ledger) WriteJournal(ctx context.Context, attemptID string, part int, entries []Entry) error {
	return putOnce(ctx, l.store, journalFormat, partName(l.key(journalArea, attemptID), part), entries)
}

// Journal returns an attempt's journal, in order, for matching with state: it may hold secrets. Where the
// exact name was not kept or has expired, an entry stays Masked and has no ID, as when Terraform hides one.
func (l *Ledger) Journal(ctx context.Context, attemptID string) ([]Entry, error) {
	journal, err := new(JournalReader).Read(ctx, l, attemptID)
	if err != nil || !slices.ContainsFunc(journal, func(e Entry) bool { return e.Masked }) {
		return journal, err
	}
	names, _, err := NamesFormat.Get(ctx, l.store, l.keyOf(namesName(attemptID)))
	if err != nil {
		return nil, err
	}
	for i, e := range journal {
		if e.Exact > 0 && e.Exact <= len(names) {
			name := names[e.Exact-1]
			if learn := l.secrecy.Learn; learn != nil {
				learn(slices.Concat(redact.Unmasked(e.Address, name.Address), redact.Unmasked(e.ID, name.ID)))
			}
			journal[i] = Entry{Time: e.Time, Step: e.Step, Address: name.Address, Action: e.Action, ID: name.ID}
		} else if e.Masked {
			journal[i].ID = ""
		}
	}
	return journal, nil
}

// A JournalReader follows journals as they grow. A part is final once another follows it, and is then not read again.
type JournalReader struct{ parts sync.Map }

// Read returns an attempt's journal, in order, with its secrets masked.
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
		if len(names) > 0 && name < names[len(names)-1] {
			r.parts.Store(l.keyOf(name), parts[name])
		}
	}
	var journal []Entry
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		journal = append(journal, parts[name]...)
	}
	return journal, nil
}
