package ledger

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// runner returns a new process's ledger, which may write and delete copies of the state but not see them.
func runner(s store.Store) *Ledger {
	return New(&testlab.TappedStore{Store: s, Tap: func(_ context.Context, method, key string) error {
		if areaOf(key) == secretArea && (method == "Get" || method == "List") {
			return fs.ErrPermission
		}
		return nil
	}}, testState)
}

func wantCopies(t *testing.T, s *memory, when string, attemptIDs ...string) {
	t.Helper()
	must(t, runner(s).Tidy(t.Context(), time.Time{}))
	var got []string
	for _, key := range s.keys() {
		if areaOf(key) == secretArea {
			got = append(got, ownerOf(key))
		}
	}
	if !slices.Equal(got, attemptIDs) {
		t.Errorf("%s, there are copies from %q, want %q", when, got, attemptIDs)
	}
}

func TestAnIncidentsCopiesAreDeletedUnreadOnceItIsOver(t *testing.T) {
	ctx := t.Context()
	s := newMemory()
	a := Attempt{Run: liveness.Run{ID: record.NewID()}, Operation: statelock.OperationApply, PlanID: "plan", Finished: time.Now()}
	_, openErr := runner(s).SaveAttempt(ctx, a, store.Absent)
	_, saveErr := runner(s).SaveSnapshot(ctx, Snapshot{RunID: a.ID, Errored: true, Data: []byte("unsaved")})
	must(t, errors.Join(openErr, saveErr))
	wantCopies(t, s, "while it is open", a.ID)

	hold := HoldFor(a, StateNotSaved, "could not save its state")
	must(t, runner(s).PlaceHold(ctx, hold))
	must(t, runner(s).CloseAttempt(ctx, a))
	wantCopies(t, s, "during the hold", a.ID)

	must(t, runner(s).Lift(ctx, []Hold{hold}, "oncall", "recovered"))
	wantCopies(t, s, "afterwards")
}

func TestTheCopiesThatUndoASeriesOfWritesOutliveAnApplyButNotAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newMemory()
		apply := func() {
			time.Sleep(time.Minute)
			must(t, job{id: record.NewID(), purpose: ToApply}.run(t.Context(), runner(s)))
		}
		guardedWrite(t, runner(s))
		apply()
		var series []string
		for range 6 {
			time.Sleep(time.Minute)
			series = append(series, guardedWrite(t, runner(s)))
		}
		apply()
		time.Sleep(UndoPeriod - time.Hour)
		wantCopies(t, s, "within the week", series[0], series[4], series[5])

		must(t, New(s, testState).DeleteSnapshots(t.Context(), series[5]))
		wantCopies(t, s, "after one was deleted", series[0], series[4])

		time.Sleep(time.Hour)
		must(t, New(s, testState).Tidy(t.Context(), time.Time{}))
		wantCopies(t, s, "after the week")
	})
}
