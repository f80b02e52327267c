package queue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A slowApply is a run that is listed, first in the queue, and a minute into applying one resource.
type slowApply struct {
	id        string
	store     *testlab.TappedStore
	writes    atomic.Int64
	cancelled chan string
	// elsewhere is the ledger as another machine sees it.
	elsewhere *ledger.Ledger
	// finish closes the attempt.
	finish func()
}

func duringASlowApply(t *testing.T, test func(*testing.T, *slowApply)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		a := &slowApply{id: record.NewID(), elsewhere: newQueue(t).records, cancelled: make(chan string, 1)}
		a.store = &testlab.TappedStore{Store: a.elsewhere.Store(), Tap: func(_ context.Context, method, _ string) error {
			if method == "Put" || method == "Delete" {
				a.writes.Add(1)
			}
			return nil
		}}
		records := ledger.New(a.store, a.elsewhere.State())
		background := records.WithStore(a.store)
		tracker := background.NewTracker(ledger.Run{ID: a.id, Purpose: ledger.ToApply})
		tracker.Start(ctx, func(by string) { a.cancelled <- by })
		defer tracker.Stop()
		join(t, Of(records))
		recorder, err := records.Open(ctx, ledger.Attempt{Run: liveness.Run{ID: a.id}, Operation: statelock.OperationPlan}, background)
		must(t, err)
		a.finish = sync.OnceFunc(func() {
			recorder.Stop()
			_ = recorder.Close(ctx, recorder.Attempt()) // some tests take the store away
		})
		defer a.finish()
		time.Sleep(time.Minute + time.Millisecond)
		test(t, a)
	})
}

func TestASlowApplyWritesAtMost12TimesAMinute(t *testing.T) {
	duringASlowApply(t, func(t *testing.T, a *slowApply) {
		for range 5 {
			a.writes.Store(0)
			a.store.Requests.Store(0)
			time.Sleep(time.Minute)
			if writes := a.writes.Load(); writes > 12 || a.store.Requests.Load()-writes > 30 {
				t.Errorf("%d writes among %d requests", writes, a.store.Requests.Load())
			}
		}
		t.Logf("%d writes among %d requests a minute", a.writes.Load(), a.store.Requests.Load())
	})
}

func TestASlowApplyIsSeenAliveAndCancelledWithinFiveSeconds(t *testing.T) {
	duringASlowApply(t, func(t *testing.T, a *slowApply) {
		probe := liveness.HeartbeatProbe(a.elsewhere.Heartbeat)
		for range 10 {
			began := time.Now()
			e, err := probe.Probe(t.Context(), liveness.Holder{Run: &liveness.Run{ID: a.id}})
			if err != nil || e.Verdict != liveness.Alive || time.Since(began) > 5*time.Second {
				t.Fatalf("after %s: %+v; %v", time.Since(began), e, err)
			}
			time.Sleep(130 * time.Millisecond)
		}
		began := time.Now()
		must(t, a.elsewhere.RequestCancel(t.Context(), ledger.Run{ID: a.id, Purpose: ledger.ToApply}, "ops"))
		if by := <-a.cancelled; by != "ops" || time.Since(began) > 5*time.Second {
			t.Errorf("cancelled by %q after %s", by, time.Since(began))
		}
	})
}

func TestASlowApplyKeepsItsPlaceAndIsNeverSilentEvenAsItEnds(t *testing.T) {
	duringASlowApply(t, func(t *testing.T, a *slowApply) {
		q := Of(a.elsewhere)
		waiter := join(t, q)
		for second := range 180 {
			if second == 120 {
				a.finish()
			}
			run, runErr := a.elsewhere.Run(t.Context(), a.id)
			entries, listErr := q.List(t.Context())
			must(t, errors.Join(runErr, listErr))
			if time.Since(run.Beat) > ledger.RunBeat || len(entries) != 2 || ahead(t, waiter) != 1 {
				t.Fatalf("at second %d, the beat is %s old and the queue is %+v", second, time.Since(run.Beat), entries)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestTheQueueDropsASlowApplyThatVanishes(t *testing.T) {
	for name, c := range map[string]struct{ waited, within time.Duration }{
		"before the waiter came": {0, TTL + 2*time.Second},
		"while it waited":        {time.Minute + 10*time.Second, 2*TTL + 2*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			duringASlowApply(t, func(t *testing.T, a *slowApply) {
				waiter := join(t, Of(a.elsewhere))
				time.Sleep(c.waited)
				a.store.Down.Store(true)
				began := time.Now()
				for ahead(t, waiter) > 0 && time.Since(began) <= c.within {
					time.Sleep(time.Second)
				}
				if took := time.Since(began); took > c.within || took < TTL-liveness.HeartbeatInterval {
					t.Errorf("it was dropped after %s", took)
				}
			})
		})
	}
}
