package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

// A partWriter stores a growing list, such as a journal or a log, as numbered parts. Only the last can change.
// Anyone may add to it, but only one goroutine at a time may flush.
type partWriter[T any] struct {
	format record.Format[[]T]
	// prefix is the name that the parts are under.
	prefix string
	// fillTo is how many items a part must have before another is begun. Until then it is written
	// again with more, since each part costs requests to read, archive and delete.
	fillTo int

	mu      sync.Mutex
	pending []T
	// added counts all the items that it was ever given.
	added int

	next int
	// unsent is a part whose write failed. It may have been stored, so it is sent again as it was.
	unsent []T
	// filling is the last part, if it has room, and version is its version.
	filling []T
	version store.Version
	// inDoubt is true once a write of unsent has failed.
	inDoubt bool
	// written has the parts, so that they can be archived unread, unless there were tooMany.
	written []looseRecord
	tooMany bool
}

func (w *partWriter[T]) add(item T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, item)
	w.added++
}

// backlog returns the items that are in no part yet, and how many were added in all.
func (w *partWriter[T]) backlog() (pending []T, added int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pending, w.added
}

// isIdle reports whether there is nothing to flush.
func (w *partWriter[T]) isIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unsent == nil && w.pending == nil
}

// flush writes all that was added before it was called.
func (w *partWriter[T]) flush(ctx context.Context, l *Ledger) error {
	if err := w.send(ctx, l); err != nil {
		return err
	}
	w.mu.Lock()
	w.unsent = w.pending
	w.pending = nil
	w.mu.Unlock()
	return w.send(ctx, l)
}

func (w *partWriter[T]) send(ctx context.Context, l *Ledger) error {
	if w.unsent == nil {
		return nil
	}
	part := w.next
	if w.filling != nil {
		part--
	}
	items := slices.Concat(w.filling, w.unsent)
	version, err := w.write(ctx, l, part, items, w.version)
	if err != nil {
		w.inDoubt = true
		return err
	}
	w.next = part + 1
	w.unsent = nil
	w.filling = nil
	w.version = store.Absent
	// A write that failed may yet land, which is harmless only while the part stays the same.
	if len(items) < w.fillTo && !w.inDoubt {
		w.filling = items
		w.version = version
	}
	w.inDoubt = false
	return nil
}

// write may be repeated, with the same items. known is the part's version, if it was written before.
func (w *partWriter[T]) write(ctx context.Context, l *Ledger, part int, items []T, known store.Version) (store.Version, error) {
	name := partName(w.prefix, part)
	data, err := w.format.Encode(items)
	if err != nil {
		return store.Absent, err
	}
	version, err := w.format.Overwrite(ctx, l.store, l.keyOf(name), items, known)
	if err != nil {
		return store.Absent, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = slices.DeleteFunc(w.written, func(r looseRecord) bool { return r.name == name })
	w.written = append(w.written, looseRecord{name, data, version})
	w.tooMany = w.tooMany || len(w.written) > fewParts || l.isLarge(batchOf(w.written))
	if w.tooMany {
		w.written = nil
	}
	return version, nil
}

// fewParts is how many parts their owner deletes as it ends, while others may wait for it.
const fewParts = 32

// archiveWith archives the parts together with their owner's record and any others, if all that is small.
// What is still in memory becomes the last part, which is then never loose.
func archiveWith[T, Owner any](
	ctx context.Context, l *Ledger, w *partWriter[T], format record.Format[Owner], name string, owner Owner, others ...looseRecord,
) (archived bool, err error) {
	if w.tooMany || w.unsent != nil {
		return false, nil
	}
	batch := batchOf(slices.Concat(w.written, others))
	batch[name], err = format.Encode(owner)
	if pending, _ := w.backlog(); pending != nil && err == nil {
		batch[partName(w.prefix, w.next)], err = w.format.Encode(pending)
	}
	if err != nil {
		return false, err
	}
	return l.archiveIfSmall(ctx, batch)
}

func partName(prefix string, part int) string { return fmt.Sprintf("%s/%08d", prefix, part) }

// create is [putOnce] for a record that the caller may go on to archive or delete.
func create[T any](ctx context.Context, l *Ledger, format record.Format[T], name string, value T) (looseRecord, error) {
	data, err := format.Encode(value)
	if err != nil {
		return looseRecord{}, err
	}
	version, err := l.store.Put(ctx, l.keyOf(name), data, store.Absent)
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return looseRecord{}, fmt.Errorf("writing %s to the store: %w", l.keyOf(name), err)
	}
	return looseRecord{name, data, version}, nil
}

// putOnce creates a record that never changes. If there is one already, it stands.
func putOnce[T any](ctx context.Context, s store.Store, format record.Format[T], key string, value T) error {
	_, err := format.Put(ctx, s, key, value, store.Absent)
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}
