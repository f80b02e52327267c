package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPruneKeepsIncidentsAndTheAuditTrail(t *testing.T) {
	ctx := t.Context()
	dir, err := store.NewDir(t.TempDir())
	must(t, err)
	counted := &testlab.TappedStore{Store: dir}
	l := New(counted, statelock.State{Backend: statelock.HTTP, Location: "here"})
	apply := func(n int) Attempt {
		return Attempt{Run: liveness.Run{ID: fmt.Sprintf("%04d", n)}, Operation: statelock.OperationApply, Finished: time.Now()}
	}
	wantFinished := func(when string, want int) {
		t.Helper()
		must(t, l.Prune(ctx, time.Now()))
		if runs, err := l.FinishedAttempts(ctx); err != nil || len(runs) != want {
			t.Fatalf("%s: %d finished runs, want %d; %v", when, len(runs), want, err)
		}
	}
	for n := range KeptRuns + 5 {
		must(t, l.CloseAttempt(ctx, apply(n)))
	}
	must(t, l.WriteJournal(ctx, apply(0).ID, 0, []Entry{{Step: Planned}}))

	crashed := apply(999)
	crashed.MayHaveUnsavedWork = true
	_, err = l.SaveAttempt(ctx, crashed, store.Absent)
	must(t, err)
	wantFinished("with an unsettled run", KeptRuns+5)

	hold := HoldFor(apply(1), LockLost, "lost its lock")
	must(t, l.PlaceHold(ctx, hold))
	must(t, l.Lift(ctx, []Hold{HoldFor(crashed, Unfinished, "crashed")}, "oncall", "checked"))
	wantFinished("with a hold", KeptRuns+6)

	must(t, l.Lift(ctx, []Hold{hold}, "oncall", "checked"))
	wantFinished("once resolved", KeptRuns)
	if journal, err := l.Journal(ctx, apply(0).ID); len(journal) > 0 || err != nil {
		t.Errorf("a pruned run's journal: %v, %v", journal, err)
	}
	if trail, err := l.AuditTrail(ctx); len(trail) != 3 || err != nil {
		t.Errorf("audit trail: %v, %v", trail, err)
	}

	must(t, l.CloseAttempt(ctx, apply(1000)))
	counted.Requests.Store(0)
	must(t, l.Prune(ctx, time.Now()))
	if n := counted.Requests.Load(); n > 10 {
		t.Errorf("pruning one run took %d requests", n)
	}
}
