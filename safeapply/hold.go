package safeapply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/record"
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

// inForce drops the stand-in for a run that still has the lock. Until that lock
// is dealt with, it is what blocks applies.
func inForce(blocks []ledger.Hold, lock *statelock.Lock) []ledger.Hold {
	return slices.DeleteFunc(blocks, func(h ledger.Hold) bool { return lock != nil && h.LockID != "" && h.LockID == lock.ID })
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
	s := r.newSession()
	defer s.close()
	if err := s.identify(); err != nil {
		return Hold{}, err
	}
	now := time.Now().UTC()
	hold := ledger.Hold{ID: record.NewID(), Cause: ledger.Manual, By: req.By, Reason: req.Reason, Since: now, Until: now.Add(req.For)}
	if err := s.ledger.PlaceHold(ctx, hold); err != nil {
		return Hold{}, err
	}
	return holdOf(hold), nil
}

// A LiftRequest says who lets applies run again, and why. Both are required.
type LiftRequest struct {
	By, Reason string
	// HoldID picks one hold. The default is all that are in force.
	HoldID string
}

// LiftHolds lifts holds by hand, and returns them. It checks nothing about the
// state: after an incident, prefer package recovery, which does.
func (r *Runner) LiftHolds(ctx context.Context, req LiftRequest) ([]Hold, error) {
	if strings.TrimSpace(req.By) == "" || strings.TrimSpace(req.Reason) == "" {
		return nil, errors.New("lifting a hold needs a name and a reason")
	}
	s := r.newSession()
	defer s.close()
	if err := s.identify(); err != nil {
		return nil, err
	}
	blocks, active, err := s.ledger.Blocks(ctx, "")
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(blocks, func(h ledger.Hold) bool { return h.LockID != "" }) {
		if s.openInspector(ctx); s.inspector != nil {
			lock, err := s.inspect(ctx)
			if err != nil {
				return nil, fmt.Errorf("reading the lock of %s: %w", s.state, err)
			}
			blocks = inForce(blocks, lock)
		}
	}
	if req.HoldID != "" {
		if blocks = slices.DeleteFunc(blocks, func(h ledger.Hold) bool { return h.ID != req.HoldID }); len(blocks) == 0 {
			return nil, fmt.Errorf("no hold %q is in force; see `tfsafe status`", req.HoldID)
		}
	}
	if len(active) > 0 && slices.ContainsFunc(blocks, func(h ledger.Hold) bool { return h.Cause != ledger.Manual }) {
		return nil, fmt.Errorf("apply %s is still running, so let it finish first: %w", plain.Line(active[0].ID), &HoldError{Holds: holdsOf(blocks)})
	}
	if len(blocks) > 0 {
		if err := s.ledger.Lift(ctx, blocks, req.By, req.Reason); err != nil {
			return nil, err
		}
	}
	return holdsOf(blocks), nil
}
