package safeapply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Hold stops tfsafe's applies on one state. Plans still run.
type Hold struct {
	ID     string    `json:"id"`
	Cause  HoldCause `json:"cause"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// Until is when a manual hold ends. Other holds have no end.
	Until time.Time `json:"until,omitzero"`
	// RunID is the apply that caused it, if that is known.
	RunID string `json:"run_id,omitempty"`
}

// A HoldCause is why a hold exists.
type HoldCause string

// The causes. All but HoldManual mean that work may be missing from state.
const (
	HoldManual          = HoldCause(ledger.Manual)
	HoldLockLost        = HoldCause(ledger.LockLost)
	HoldStateNotSaved   = HoldCause(ledger.StateNotSaved)
	HoldUnfinishedApply = HoldCause(ledger.Unfinished)
)

// String returns the reason, owner and end, on one line that is safe to print.
func (h Hold) String() string {
	text := fmt.Sprintf("%s (set by %s", h.Reason, h.By)
	if !h.Until.IsZero() {
		text += ", until " + h.Until.Format(time.RFC3339)
	}
	return plain.Line(text + ")")
}

func holdOf(h ledger.Hold) Hold {
	return Hold{ID: h.ID, Cause: HoldCause(h.Cause), By: h.By, Reason: h.Reason, Since: h.Since, Until: h.Until, RunID: h.RunID}
}

func holdsOf(stored []ledger.Hold) []Hold {
	holds := make([]Hold, len(stored))
	for i, h := range stored {
		holds[i] = holdOf(h)
	}
	return holds
}

// A HoldRequest says who stops applies, why, and for how long. All are required.
type HoldRequest struct {
	By, Reason string
	For        time.Duration
}

// SetHold stops applies on the state. One that already has the lock carries on.
func (r *Runner) SetHold(ctx context.Context, req HoldRequest) (Hold, error) {
	if strings.TrimSpace(req.By) == "" || strings.TrimSpace(req.Reason) == "" || req.For <= 0 {
		return Hold{}, errors.New("a hold needs an owner, a reason and a duration above zero")
	}
	return reading(ctx, r, func(c *call) (Hold, error) {
		now := time.Now().UTC()
		hold := ledger.Hold{ID: record.NewID(), Cause: ledger.Manual, By: req.By, Reason: req.Reason, Since: now, Until: now.Add(req.For)}
		if err := c.session.Ledger.PlaceHold(ctx, hold); err != nil {
			return Hold{}, err
		}
		for _, doubt := range c.doubtsAboutStore(ctx) {
			c.out.Warn("The hold may stop nothing. %s", doubt)
		}
		return holdOf(hold), nil
	})
}

// A LiftRequest says who lets applies run again, and why. Both are required.
type LiftRequest struct {
	By, Reason string
	// HoldID picks one hold. The default is all that are in force.
	HoldID string
	// ManualOnly leaves the holds that an incident placed.
	ManualOnly bool
}

// LiftHolds lifts holds by hand, and returns them. It checks nothing about the
// state: after an incident, prefer package recovery, which does.
func (r *Runner) LiftHolds(ctx context.Context, req LiftRequest) ([]Hold, error) {
	if strings.TrimSpace(req.By) == "" || strings.TrimSpace(req.Reason) == "" {
		return nil, errors.New("lifting a hold needs a name and a reason")
	}
	return reading(ctx, r, func(c *call) ([]Hold, error) {
		holds, going, err := c.holdsInForce(ctx)
		if err != nil {
			return nil, err
		}
		isIncident := func(h ledger.Hold) bool { return h.Cause != ledger.Manual }
		holds = slices.DeleteFunc(holds, func(h ledger.Hold) bool {
			return req.HoldID != "" && h.ID != req.HoldID || req.ManualOnly && isIncident(h)
		})
		incident := slices.IndexFunc(holds, isIncident)
		switch {
		case len(holds) == 0 && req.HoldID != "":
			return nil, fmt.Errorf("no hold %q is in force on %s; its status lists those that are", req.HoldID, c.session.State)
		case len(holds) == 0:
			return []Hold{}, nil
		case incident >= 0 && len(going) > 0:
			return nil, fmt.Errorf("apply %s is still running, so let it finish first: %w", plain.Line(going[0].ID), &HoldError{Holds: holdsOf(holds)})
		}
		if err := c.session.Ledger.Lift(ctx, holds, req.By, req.Reason); err != nil {
			return nil, err
		}
		if incident >= 0 && req.HoldID == "" {
			c.out.Warn("This also lifted an incident's hold, and nothing has checked that its work is in state: %s. "+
				"To lift only the holds that people set, say so.", holdOf(holds[incident]))
		}
		return holdsOf(holds), nil
	})
}

func (c *call) holdsInForce(ctx context.Context) (holds []ledger.Hold, going []ledger.Attempt, err error) {
	blocks, err := holder.ReadBlocks(ctx, c.session.Ledger, "")
	var lock *statelock.Lock
	if err == nil && c.session.Inspector != nil && slices.ContainsFunc(blocks.Holds, func(h ledger.Hold) bool { return h.LockID != "" }) {
		lock, err = c.session.Inspect(ctx)
	}
	return blocks.InForce(lock), blocks.Active, err
}
