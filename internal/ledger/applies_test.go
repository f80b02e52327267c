package ledger

import (
	"slices"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestACrashedApplyStaysInTheTrail(t *testing.T) {
	ctx := t.Context()
	l := New(memstore.New(), sampleState)
	wantResults := func(want ...Result) {
		t.Helper()
		trail, err := l.TrailWithOpenApplies(ctx)
		must(t, err)
		if !slices.EqualFunc(trail, want, func(e AuditEntry, r Result) bool { return e.Result == r && e.Apply.Approver == "dana" }) {
			t.Fatalf("trail = %+v, want %q", trail, want)
		}
	}
	a := Attempt{
		Run: liveness.Run{ID: record.NewID(), Started: time.Now().UTC()}, Operation: statelock.OperationApply,
		Provenance: Provenance{Actor: "sam", Approver: "dana"},
	}
	_, err := l.SaveAttempt(ctx, a, store.Absent)
	must(t, err)
	wantResults("")

	must(t, l.CloseAttempt(ctx, a))
	must(t, l.Tidy(ctx, time.Time{}))
	wantResults("unknown")

	a.Outcome = "applied" // it was only cut off
	must(t, l.CloseAttempt(ctx, a))
	wantResults("unknown", "applied")
}
