package ledger

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func withFormerIdentity(l *Ledger) *Ledger {
	l.former = New(l.store, statelock.State{Backend: statelock.Local, Location: "/former"})
	return l
}

func wantHolds(t *testing.T, l *Ledger, want int) []Hold {
	t.Helper()
	holds, err := l.Holds(t.Context())
	if err != nil || len(holds) != want {
		t.Fatalf("the holds are %+v, want %d; %v", holds, want, err)
	}
	return holds
}

func TestAFormerIdentitysHoldsAreReadAndLiftedButNeverPlaced(t *testing.T) {
	l := withFormerIdentity(emptyLedger(t))
	must(t, l.former.PlaceHold(t.Context(), Hold{ID: "old", Cause: Manual}))
	must(t, l.PlaceHold(t.Context(), Hold{ID: "new", Cause: Manual}))
	wantHolds(t, l.former, 1)

	must(t, l.Lift(t.Context(), wantHolds(t, l, 2), "oncall", "done"))
	wantHolds(t, l, 0)
}

func TestAnExpiryIsAuditedOnceWhereverAWriterCrashes(t *testing.T) {
	for crashAt := range 12 {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			s := newMemory()
			l := New(s, testState)
			must(t, l.PlaceHold(ctx, Hold{ID: "brief", Cause: Manual, Since: time.Now(), Until: time.Now().Add(time.Hour)}))
			must(t, l.PlaceHold(ctx, Hold{ID: "endless", Cause: Manual, Since: time.Now()}))
			time.Sleep(2 * time.Hour)
			write := func(s *link) {
				writer := New(s, testState)
				_, _ = writer.Holds(ctx)
				_ = writer.Tidy(ctx, time.Time{})
			}
			write(&link{Store: s, crashAt: crashAt + 1})
			var writers sync.WaitGroup
			for seed := range uint64(3) {
				writers.Go(func() { write(&link{Store: s, seed: seed + 1}) })
			}
			writers.Wait()

			wantHolds(t, l, 1)
			trail, err := l.AuditTrail(ctx)
			if err != nil || len(trail) != 3 || trail[2].Action != "hold_expire" {
				t.Errorf("after a crash at request %d, the trail is %+v; %v", crashAt+1, trail, err)
			}
		})
	}
}

func TestAHoldIsAuditedThoughItsCallerIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l := New(&testlab.TappedStore{Store: newMemory(), Tap: func(_ context.Context, method, _ string) error {
		if method == "Put" {
			cancel()
		}
		return nil
	}}, testState)
	placeErr := l.PlaceHold(ctx, Hold{ID: "lost", Cause: LockLost})
	if trail, err := l.AuditTrail(t.Context()); placeErr != nil || err != nil || len(trail) != 1 {
		t.Errorf("placing gave %v, and the trail is %v, %v", placeErr, trail, err)
	}
}
