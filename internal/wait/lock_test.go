package wait

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/statelock"
)

// A countedLock throttles every read but the first, if throttles is set.
type countedLock struct {
	memoryLock
	reads     atomic.Int32
	throttles atomic.Bool
}

func (c *countedLock) Inspect(ctx context.Context) (*statelock.Lock, error) {
	if c.reads.Add(1) > 1 && c.throttles.Load() {
		return nil, &httpapi.StatusError{Status: http.StatusTooManyRequests}
	}
	return c.memoryLock.Inspect(ctx)
}

func TestAWaiterReadsTheLockAtMostOnceASecond(t *testing.T) {
	const held = 2*time.Minute + time.Millisecond
	forTheLock := func(t *testing.T, w *Waiter) error {
		_, err := w.Race().UntilFree(t.Context(), Writers{})
		return err
	}
	inTheQueue := func(t *testing.T, w *Waiter) error {
		first, err := w.Queue.Join(t.Context(), "", "")
		must(t, err)
		time.AfterFunc(held, func() { _ = first.Leave(t.Context()) })
		next, err := w.Queue.Join(t.Context(), "", "")
		must(t, err)
		defer func() { must(t, next.Leave(t.Context())) }()
		return w.untilFirst(t.Context(), next)
	}
	for name, c := range map[string]struct {
		wait      func(*testing.T, *Waiter) error
		throttles bool
		reads     int32
		late      time.Duration
	}{
		"for the lock":            {forTheLock, false, 122, time.Second},
		"for the lock, throttled": {forTheLock, true, 10, 32 * time.Second},
		"in the queue":            {inTheQueue, false, 122, maxQueueInterval},
		"in the queue, throttled": {inTheQueue, true, 10, maxQueueInterval + time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			records, state, lock := memstore.New(), statelock.State{Backend: statelock.S3, Location: "here"}, new(countedLock)
			lock.Store(&statelock.Lock{ID: "theirs"})
			lock.throttles.Store(c.throttles)
			time.AfterFunc(held, func() {
				lock.Store(nil)
				lock.throttles.Store(false)
			})
			judge := holder.Judge{State: state, Ledger: ledger.New(records, state), Inspector: lock}
			began := time.Now()
			must(t, c.wait(t, New(Config{Judge: judge, Queue: queue.New(records, state), Listener: deafListener{}, PerHolder: time.Hour, Overall: time.Hour})))
			late := time.Since(began) - held
			if t.Logf("%s: %d reads, and %s late", name, lock.reads.Load(), late); lock.reads.Load() > c.reads || late < 0 || late > c.late {
				t.Errorf("want at most %d and %s", c.reads, c.late)
			}
		})
	}
}
