package ledger

import (
	"context"
	"fmt"
	"path"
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
	return find(ctx, l, useFormat, path.Join(planArea, planID))
}

// UsePlan spends a plan on an attempt. It returns [store.ErrConflict] if it is spent.
func (l *Ledger) UsePlan(ctx context.Context, planID, attemptID string) error {
	// Earlier releases kept each use loose.
	was, _, err := useFormat.Get(ctx, l.store, l.key(planArea, planID))
	if err != nil {
		return err
	}
	use := PlanUse{RunID: attemptID, Time: time.Now().UTC()}
	if was.RunID == "" {
		was, err = l.swapUse(ctx, planID, "", use)
	}
	// If the reply to our write was lost, the use that was found is our own.
	if err == nil && was.RunID != "" && (was.RunID != use.RunID || !was.Time.Equal(use.Time)) {
		return fmt.Errorf("plan %s was used by run %s: %w", planID, was.RunID, store.ErrConflict)
	}
	return err
}

// ReturnPlan undoes [Ledger.UsePlan], if it was this attempt that spent the plan. The use may be in a
// segment by now, so an empty one is put over it.
func (l *Ledger) ReturnPlan(ctx context.Context, planID, attemptID string) error {
	_, err := l.swapUse(ctx, planID, attemptID, PlanUse{Time: time.Now().UTC()})
	return err
}

// swapUse stores use if the plan is spent on the expected attempt, and returns the use that it found.
func (l *Ledger) swapUse(ctx context.Context, planID, expected string, use PlanUse) (was PlanUse, err error) {
	name := path.Join(planArea, planID)
	data, err := useFormat.Encode(use)
	if err != nil {
		return was, err
	}
	err = l.updateIndex(ctx, func(x *index) error {
		was = PlanUse{}
		found, err := l.search(ctx, x, name)
		if err == nil && found[name] != nil {
			was, err = useFormat.Decode(l.keyOf(name), found[name])
		}
		switch {
		case err != nil:
			return err
		case was.RunID != expected:
			return record.ErrUnchanged
		}
		x.Records[name] = data
		return nil
	})
	return was, err
}
