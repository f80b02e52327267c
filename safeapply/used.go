package safeapply

import (
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// A PlanUsedError says how the run that used a plan ended, so that a job that is
// tried again can tell success from failure. A [PlanError] for [ErrPlanUsed] wraps it.
type PlanUsedError struct {
	// RunID is for [Runner.Attach].
	RunID string    `json:"run_id"`
	Began time.Time `json:"began"`
	// Outcome is empty if the run has not reported an end, or is no longer on record.
	Outcome Outcome `json:"outcome,omitempty"`
}

func (e *PlanUsedError) Error() string {
	id := plain.Line(e.RunID)
	text := fmt.Sprintf("run %s began applying it at %s, and ", id, e.Began.Format(time.RFC3339))
	switch e.Outcome {
	case Applied, NoChanges:
		return text + "succeeded; for further changes, plan again"
	case "":
		return text + "no end of it is on record; follow that run, or plan again"
	case StateNotSaved, LockLost, OutcomeUnknown:
		return text + fmt.Sprintf("ended as %q; recover from that, and then plan again", e.Outcome)
	}
	return text + fmt.Sprintf("ended as %q; plan again", e.Outcome)
}

// refuseUsed explains a plan's use. The refusal stands even if the run cannot be read.
func (c *call) refuseUsed(ctx context.Context, use ledger.PlanUse) error {
	run, _, _ := c.session.Ledger.FindAttempt(ctx, use.RunID)
	return refusePlan(ErrPlanUsed, "%w", &PlanUsedError{RunID: use.RunID, Began: use.Time, Outcome: Outcome(run.Outcome)})
}
