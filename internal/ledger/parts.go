package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

// A partWriter stores a growing list, such as a journal or a log, as numbered parts that never change.
// Anyone may add to it, but only one goroutine at a time may flush.
type partWriter[T any] struct {
	format record.Format[[]T]
	parent string

	mu      sync.Mutex
	pending []T

	next int
	// unsent is a part whose write failed. It may have been stored, so it is sent again as it was.
	unsent []T
}

func (w *partWriter[T]) add(item T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, item)
}

// isIdle reports whether there is nothing to flush.
func (w *partWriter[T]) isIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unsent == nil && w.pending == nil
}

// flush writes all that was added before it was called.
func (w *partWriter[T]) flush(ctx context.Context, s store.Store) error {
	if err := w.send(ctx, s); err != nil {
		return err
	}
	w.mu.Lock()
	w.unsent = w.pending
	w.pending = nil
	w.mu.Unlock()
	return w.send(ctx, s)
}

func (w *partWriter[T]) send(ctx context.Context, s store.Store) error {
	if w.unsent == nil {
		return nil
	}
	if err := putOnce(ctx, s, w.format, partKey(w.parent, w.next), w.unsent); err != nil {
		return err
	}
	w.next++
	w.unsent = nil
	return nil
}

func partKey(parent string, part int) string { return fmt.Sprintf("%s/%08d", parent, part) }

// putOnce creates a record that never changes. If there is one already, it stands.
func putOnce[T any](ctx context.Context, s store.Store, format record.Format[T], key string, value T) error {
	_, err := format.Put(ctx, s, key, value, store.Absent)
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}
