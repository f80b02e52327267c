package ledger

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

var useFormat = record.Format[PlanUse]{Kind: "plan-use", Version: 1}

// A PlanUse says which attempt spent a plan.
type PlanUse struct {
	RunID string    `json:"run_id"`
	Time  time.Time `json:"time"`
}

// PlanUse returns the use of a plan. Its RunID is empty if there was none.
func (l *Ledger) PlanUse(ctx context.Context, planID string) (PlanUse, error) {
	use, _, err := useFormat.Get(ctx, l.store, l.key("plans", planID))
	return use, err
}

// UsePlan spends a plan on an attempt. It returns [store.ErrConflict] if it is spent.
func (l *Ledger) UsePlan(ctx context.Context, planID, attemptID string) error {
	_, err := useFormat.Put(ctx, l.store, l.key("plans", planID), PlanUse{RunID: attemptID, Time: time.Now().UTC()}, store.Absent)
	return err
}

// ReturnPlan undoes [Ledger.UsePlan], if it was this attempt that spent the plan.
func (l *Ledger) ReturnPlan(ctx context.Context, planID, attemptID string) error {
	use, version, err := useFormat.Get(ctx, l.store, l.key("plans", planID))
	if err != nil || use.RunID != attemptID {
		return err
	}
	return l.store.Delete(ctx, l.key("plans", planID), version)
}
