package safeapply_test

import (
	"context"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestARunSaysWhatItsRecoveryWaitsFor(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	must(t, c.ledger().PlaceHold(t.Context(), ledger.Hold{ID: "incident", Cause: ledger.Unfinished, Since: time.Now()}))
	planBehindALock := func(ctx context.Context, dir string, opts *safeapply.Options) ([]string, error) {
		s.backend.SetLock(foreignLock("theirs", 0))
		r, err := safeapply.New(dir, opts)
		if err == nil {
			_, err = r.Plan(ctx, nil)
		}
		if err == nil {
			_, err = r.LiftHolds(ctx, safeapply.LiftRequest{HoldID: "incident", By: "on-call", Reason: "nothing was made"})
		}
		return nil, err
	}

	run := c.start(safeapply.Options{Reclaim: true, Recover: planBehindALock})
	waiting := c.awaitEvent(safeapply.EventWaiting)
	c.awaitOutput("Waiting: the lock belongs to")
	s.backend.SetLock(nil)
	result := run.ends(safeapply.Applied, nil)
	if planned := c.eventsOf(safeapply.EventPlanned); waiting.RunID != result.RunID || len(planned) != 1 {
		t.Errorf("run %s waited as %s, and reported %d plans", result.RunID, waiting.RunID, len(planned))
	}
}
