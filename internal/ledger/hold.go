package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

var holdsFormat = record.Format[holds]{Kind: "holds", Version: 1}

type holds struct {
	Holds []Hold `json:"holds"`
}

// A Hold stops applies on a state.
type Hold struct {
	ID     string    `json:"id"`
	Cause  Cause     `json:"cause"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until,omitzero"`
	RunID  string    `json:"run_id,omitempty"`
	// Implied marks a hold that was never placed, and stands for a run that did not
	// report its end. LockID is that run's lock, if it is known.
	Implied bool   `json:"-"`
	LockID  string `json:"-"`
}

// A Cause is why a hold exists.
type Cause string

// The causes. All but Manual mean that work may be missing from state.
const (
	Manual        Cause = "manual"
	LockLost      Cause = "lock_lost"
	StateNotSaved Cause = "state_not_saved"
	// Unfinished is an apply that ended without saving its work.
	Unfinished Cause = "unfinished_apply"
)

func (h Hold) expired() bool { return !h.Until.IsZero() && time.Now().After(h.Until) }

// Holds returns the holds that were placed and are in force, oldest first.
func (l *Ledger) Holds(ctx context.Context) (inForce []Hold, err error) {
	for _, each := range l.Identities() {
		stored, _, err := holdsFormat.Get(ctx, l.store, each.key("holds"))
		if err != nil {
			return nil, err
		}
		inForce = append(inForce, slices.DeleteFunc(stored.Holds, func(h Hold) bool { return h.expired() || h.isAmong(inForce) })...)
	}
	return inForce, nil
}

func (h Hold) isAmong(holds []Hold) bool {
	return slices.ContainsFunc(holds, func(other Hold) bool { return other.ID == h.ID })
}

// PlaceHold adds a hold, unless one with its ID is there, and audits it.
func (l *Ledger) PlaceHold(ctx context.Context, hold Hold) error {
	var added bool
	err := l.updateHolds(ctx, func(stored *holds) error {
		if hold.isAmong(stored.Holds) {
			return record.ErrUnchanged
		}
		added, stored.Holds = true, append(slices.DeleteFunc(stored.Holds, Hold.expired), hold)
		return nil
	})
	if err != nil || !added {
		return err
	}
	_, err = l.Audit(ctx, AuditEntry{Action: "hold_set", By: hold.By, Reason: hold.Reason, Detail: hold.describe()})
	return err
}

func (l *Ledger) updateHolds(ctx context.Context, change func(*holds) error) error {
	for _, each := range l.Identities() {
		if _, err := holdsFormat.Update(ctx, l.store, each.key("holds"), change); err != nil {
			return err
		}
	}
	return nil
}

// HoldFor returns a hold because of run. The same run and cause give the same ID, so placing it twice
// adds one hold.
func HoldFor(run Attempt, cause Cause, reason string) Hold {
	return Hold{
		ID: run.ID + "-" + string(cause), Cause: cause, By: "tfsafe", RunID: run.ID, Since: time.Now().UTC(),
		Reason: fmt.Sprintf("apply %s by %s %s", run.ID, run.Who, reason),
	}
}

// Lift audits and then removes these holds, and no others. An open run that is [Attempt.MayHaveUnsavedWork] would
// go on blocking applies, so that mark is cleared on each hold's run. The caller has checked that
// those runs are no longer going.
func (l *Ledger) Lift(ctx context.Context, blocks []Hold, by, reason string) error {
	for _, hold := range blocks {
		if _, err := l.Audit(ctx, AuditEntry{Action: "hold_lift", By: by, Reason: reason, Detail: hold.describe()}); err != nil {
			return err
		}
		if hold.RunID == "" {
			continue
		}
		for _, each := range l.Identities() {
			if err := each.settle(ctx, hold.RunID); err != nil {
				return err
			}
		}
	}
	return l.remove(ctx, blocks...)
}

// Withdraw audits and removes a hold that a run placed on itself, and leaves the run as it is.
func (l *Ledger) Withdraw(ctx context.Context, hold Hold, reason string) error {
	if _, err := l.Audit(ctx, AuditEntry{Action: "hold_lift", By: hold.By, Reason: reason, Detail: hold.describe()}); err != nil {
		return err
	}
	return l.remove(ctx, hold)
}

// settle clears [Attempt.MayHaveUnsavedWork]. The record may yet have to prove a lock's holder dead, so it stays
// open.
func (l *Ledger) settle(ctx context.Context, runID string) error {
	_, err := attemptFormat.Update(ctx, l.store, l.key("open", runID), func(run *Attempt) error {
		if !run.MayHaveUnsavedWork {
			return record.ErrUnchanged
		}
		run.MayHaveUnsavedWork = false
		return nil
	})
	return err
}

func (l *Ledger) remove(ctx context.Context, lifted ...Hold) error {
	return l.updateHolds(ctx, func(stored *holds) error {
		stored.Holds = slices.DeleteFunc(stored.Holds, func(h Hold) bool { return h.isAmong(lifted) })
		return nil
	})
}

func (h Hold) describe() string {
	text := fmt.Sprintf("hold %s (%s)", h.ID, h.Cause)
	if !h.Until.IsZero() {
		text += " until " + h.Until.Format(time.RFC3339)
	}
	return text
}
