package safeapply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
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
	// Until is when a manual hold ends, if it has an end.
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
	// HoldStateLost is for a state that had resources, and is gone, replaced or rolled back.
	HoldStateLost = HoldCause(ledger.StateLost)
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

// A HoldRequest says who stops applies, and why. Both are required.
type HoldRequest struct {
	By, Reason string
	// For is how long the hold lasts. By default it lasts until it is lifted.
	For time.Duration
}

// SetHold stops applies on the state. One that already has the lock carries on.
func (r *Runner) SetHold(ctx context.Context, req HoldRequest) (Hold, error) {
	if strings.TrimSpace(req.By) == "" || strings.TrimSpace(req.Reason) == "" || req.For < 0 {
		return Hold{}, errors.New("a hold needs an owner and a reason, and its duration cannot be negative")
	}
	return using(ctx, r, toWriteRecords, func(c *call) (Hold, error) {
		hold := ledger.Hold{ID: record.NewID(), Cause: ledger.Manual, By: req.By, Reason: req.Reason, Since: time.Now().UTC()}
		if req.For > 0 {
			hold.Until = hold.Since.Add(req.For)
		}
		if err := c.session.Ledger.PlaceHold(ctx, hold); err != nil {
			return Hold{}, err
		}
		if doubt := c.doubtAboutStore(ctx); doubt != "" {
			c.out.Warn("The hold may stop nothing. %s", doubt)
		}
		return holdOf(hold), nil
	})
}

// A LiftRequest says who lets applies run again, and why. Both are required.
type LiftRequest struct {
	By, Reason string
	// HoldID picks one hold, as an incident's needs. The default is the holds that By set.
	HoldID string
	// ManualOnly picks the holds that anyone set by hand, and never an incident's.
	ManualOnly bool
}

func (req LiftRequest) picks(h ledger.Hold) bool {
	switch {
	case req.ManualOnly && h.Cause != ledger.Manual:
		return false
	case req.HoldID != "":
		return h.ID == req.HoldID
	case h.Cause != ledger.Manual, h.By == "tfsafe", h.ID == ledger.MovedHoldID:
		return false
	}
	return req.ManualOnly || strings.TrimSpace(h.By) == strings.TrimSpace(req.By)
}

// LiftHolds lifts holds by hand, and returns them. It checks nothing about the state: after an
// incident, prefer package recovery, which does. Lifting a [HoldStateLost] accepts the state as
// it is. Once an incident's last hold is lifted, the copies of the state that it kept are deleted.
func (r *Runner) LiftHolds(ctx context.Context, req LiftRequest) ([]Hold, error) {
	if strings.TrimSpace(req.By) == "" || strings.TrimSpace(req.Reason) == "" {
		return nil, errors.New("lifting a hold needs a name and a reason")
	}
	return using(ctx, r, toWriteRecords, func(c *call) ([]Hold, error) {
		all, going, err := c.holdsInForce(ctx)
		if err != nil {
			return nil, err
		}
		holds := slices.DeleteFunc(slices.Clone(all), func(h ledger.Hold) bool { return !req.picks(h) })
		isIncident := slices.ContainsFunc(holds, func(h ledger.Hold) bool { return h.Cause != ledger.Manual })
		switch {
		case len(holds) == 0 && req.HoldID != "":
			return nil, fmt.Errorf("no hold %q is in force on %s; its status lists those that are", req.HoldID, c.session.State)
		case isIncident && len(going) > 0:
			return nil, fmt.Errorf("apply %s is still running, so let it finish first: %w", plain.Line(going[0].ID), &HoldError{Holds: holdsOf(holds)})
		}
		if err := c.lift(ctx, holds, req); err != nil {
			return nil, err
		}
		for _, left := range slices.DeleteFunc(all, req.picks) {
			c.out.Warn("Hold %s still stops applies: %s.", left.ID, holdOf(left))
		}
		return holdsOf(holds), nil
	})
}

func (c *call) lift(ctx context.Context, holds []ledger.Hold, req LiftRequest) error {
	if len(holds) == 0 {
		return nil
	}
	if holds[0].Cause != ledger.StateLost {
		return c.session.Ledger.Lift(ctx, holds, req.By, req.Reason)
	}
	live, err := c.session.Summary(ctx)
	if err != nil {
		return err
	}
	// If this stops halfway, the next apply finds the loss again.
	if err := c.session.Ledger.Lift(ctx, holds, req.By, req.Reason); err != nil {
		return err
	}
	return c.session.UpdateDeployed(ctx, func(r deployed.Record) deployed.Record { return r.Accepted(holds[0].ID, *live) })
}

func (c *call) holdsInForce(ctx context.Context) (holds []ledger.Hold, going []ledger.Attempt, err error) {
	blocks, err := holder.ReadBlocks(ctx, c.session.Ledger, "")
	if err != nil {
		return nil, nil, err
	}
	var lock *statelock.Lock
	if c.session.Inspector != nil && slices.ContainsFunc(blocks.Holds, func(h ledger.Hold) bool { return h.LockID != "" }) {
		lock, err = c.session.Inspect(ctx)
	}
	holds = blocks.InForce(lock)
	if record, readErr := c.session.Deployed(ctx); readErr == nil && len(blocks.Active) == 0 {
		holds, _ = c.withLoss(ctx, holds, record) // a state that cannot be read must not stop a person from lifting a hold
	}
	return holds, blocks.Active, err
}
