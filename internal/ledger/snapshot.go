package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

var snapshotFormat = record.Format[Snapshot]{Kind: "state-version", Version: 1}

const (
	// UndoPeriod is how long the copy from before a guarded write is kept, so that a person can undo the write.
	UndoPeriod = 7 * 24 * time.Hour
	// keptLatest is how many of the latest such copies are kept, beside the one from before their series.
	keptLatest = 2
)

// A Snapshot is a whole state document that an attempt saved during an incident or before a
// guarded write. It holds secrets.
type Snapshot struct {
	RunID string    `json:"run_id"`
	Saved time.Time `json:"saved"`
	// Errored marks the state that the attempt failed to write. Others were read from the backend.
	Errored bool   `json:"errored"`
	Data    []byte `json:"state"`
}

// SaveSnapshot keeps a state document, once, and returns its key.
func (l *Ledger) SaveSnapshot(ctx context.Context, s Snapshot) (string, error) {
	kind := "seen"
	if s.Errored {
		kind = "errored"
	}
	sum := sha256.Sum256(s.Data)
	s.Saved = time.Now().UTC()
	saved, err := create(ctx, l, snapshotFormat, path.Join(secretArea, s.RunID, fmt.Sprintf("%s-%x", kind, sum[:16])), s)
	if err != nil {
		return "", err
	}
	l.noteSecret(ctx, saved.name, saved.version)
	return l.keyOf(saved.name), nil
}

// noteSecret tells the sweep of a record. Without this note it is still found by listing, and read before it is deleted.
func (l *Ledger) noteSecret(ctx context.Context, name string, version store.Version) {
	l.MarkUntidy()
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	_ = l.updateIndex(ctx, func(x *index) error {
		x.Snapshots[name] = cmp.Or(version, x.Snapshots[name])
		x.NextSweep = time.Time{}
		return nil
	})
}

// Snapshots returns the state documents that an attempt saved, in no set order.
func (l *Ledger) Snapshots(ctx context.Context, attemptID string) ([]Snapshot, error) {
	keys, err := l.SnapshotKeys(ctx, attemptID)
	if err != nil {
		return nil, err
	}
	return snapshotFormat.Each(ctx, l.store, keys)
}

// SnapshotKeys lists what [Ledger.Snapshots] returns, for a caller that reads one at a time.
func (l *Ledger) SnapshotKeys(ctx context.Context, attemptID string) ([]string, error) {
	keys, err := l.store.List(ctx, l.key(secretArea, attemptID))
	if err != nil {
		return nil, fmt.Errorf("listing the copies of the state that run %s saved: %w", attemptID, err)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return path.Base(key) == namesLeaf }), nil
}

// Snapshot reads the state document at key. If that has been deleted, the error wraps [store.ErrNotFound].
func (l *Ledger) Snapshot(ctx context.Context, key string) (Snapshot, error) {
	s, version, err := snapshotFormat.Get(ctx, l.store, key)
	if err == nil && version == store.Absent {
		err = fmt.Errorf("%s: %w", key, store.ErrNotFound)
	}
	return s, err
}

// DeleteSnapshots deletes the state documents that an attempt saved.
func (l *Ledger) DeleteSnapshots(ctx context.Context, attemptID string) error {
	x, err := l.readIndex(ctx)
	if err != nil {
		return err
	}
	names, err := l.listLoose(ctx, path.Join(secretArea, attemptID))
	if err != nil {
		return err
	}
	return l.deleteSnapshots(ctx, &x, names)
}

func (l *Ledger) deleteSnapshots(ctx context.Context, x *index, names []string) error {
	return forEach(ctx, names, func(ctx context.Context, _ int, name string) error {
		if path.Base(name) == namesLeaf {
			return NamesFormat.DeleteFrom(ctx, l.store, l.keyOf(name), x.Snapshots[name])
		}
		return snapshotFormat.DeleteFrom(ctx, l.store, l.keyOf(name), x.Snapshots[name])
	})
}

// expireSnapshots deletes the copies whose incident or write is over. Recovery may want any of them, so
// none goes while the state has a hold or an open attempt.
func (s *sweep) expireSnapshots(ctx context.Context, x *index) (deleted []string, err error) {
	names := slices.AppendSeq(s.loose[secretArea], maps.Keys(x.Snapshots))
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 0 {
		return nil, nil
	}
	if s.held || len(s.open) > 0 || s.spareSnapshots {
		s.dueBy(time.Time{})
		return nil, nil
	}
	finished, err := s.FinishedAttempts(ctx)
	if err != nil {
		return nil, err
	}
	for name, expires := range keptForUndo(names, finished) {
		names = slices.DeleteFunc(names, func(other string) bool { return other == name })
		s.dueBy(expires)
	}
	if err := s.deleteSnapshots(ctx, x, names); err != nil {
		return nil, err
	}
	return names, nil
}

// keptForUndo picks the copies from before guarded writes that are still kept, and says when each expires.
// A mistake is often noticed only after the next apply, so that does not end them. A script may make many
// writes in a row, and the copy from before the first is the one that undoes them all.
func keptForUndo(names []string, finished []Attempt) map[string]time.Time {
	type undo struct {
		name    string
		expires time.Time
	}
	var copies []undo
	var firstOfSeries int
	var afterApply bool
	for _, a := range finished {
		if !a.Edit && a.PlanID != "" {
			afterApply = true
			continue
		}
		expires := cmp.Or(a.Finished, a.Started).Add(UndoPeriod)
		i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, path.Join(secretArea, a.ID, "seen")) })
		if i < 0 || !time.Now().Before(expires) {
			continue
		}
		if afterApply {
			firstOfSeries = len(copies)
			afterApply = false
		}
		copies = append(copies, undo{names[i], expires})
	}
	kept := map[string]time.Time{}
	for i, c := range copies {
		if i == firstOfSeries || i >= len(copies)-keptLatest {
			kept[c.name] = c.expires
		}
	}
	return kept
}
