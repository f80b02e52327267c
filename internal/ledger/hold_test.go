package ledger

import (
	"testing"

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
