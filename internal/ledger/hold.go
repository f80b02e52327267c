package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

var holdsFormat = record.Format[holds]{Kind: "holds", Version: 1}

const keptEnded = 200

type holds struct {
	Holds []Hold `json:"holds"`
	// Ended has the latest placements that were lifted or expired, so that [Merge] does not bring them back.
	Ended []string `json:"ended,omitempty"`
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
	// Implied marks a hold that was never placed, and stands for an attempt that did not
	// report its end. LockID is that attempt's lock, if it is known.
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
	// StateLost is a state that had resources, and is gone, replaced or rolled back.
	StateLost Cause = "state_lost"
)

func (h Hold) expired() bool { return !h.Until.IsZero() && time.Now().After(h.Until) }

// placement tells a hold from an earlier one with its ID. It is a [record.NewID] in form, dated at the hold's end if it has one.
func (h Hold) placement() string {
	sum := sha256.Sum256([]byte(h.ID + " " + h.Since.UTC().Format(time.RFC3339Nano)))
	return record.IDAt(cmp.Or(h.Until, h.Since), [6]byte(sum[:]))
}

// Holds returns the holds that were placed and are in force, oldest first.
func (l *Ledger) Holds(ctx context.Context) (inForce []Hold, err error) {
	for _, each := range l.Identities() {
		stored, _, err := holdsFormat.Get(ctx, l.store, each.key("holds"))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(stored.Holds, Hold.expired) {
			l.sawExpiredHold.Store(true)
		}
		inForce = append(inForce, slices.DeleteFunc(stored.Holds, func(h Hold) bool { return h.expired() || h.isAmong(inForce) })...)
	}
	return inForce, nil
}

func (h Hold) isAmong(holds []Hold) bool {
	return slices.ContainsFunc(holds, func(other Hold) bool { return other.ID == h.ID })
}

// OnHold has notify told of each hold that this ledger places. Call it before any other use.
func (l *Ledger) OnHold(notify func(Hold)) { l.onHold = notify }

// PlaceHold adds a hold, unless one with its ID is there, and audits it.
func (l *Ledger) PlaceHold(ctx context.Context, hold Hold) error {
	// Only the call that adds a hold audits it, so a cancellation must not come between the two.
	ctx, cancel := background.WithGrace(ctx, 5*time.Second)
	defer cancel()
	var added bool
	stored, err := holdsFormat.Update(ctx, l.store, l.key("holds"), func(stored *holds) error {
		if hold.isAmong(stored.Holds) {
			return record.ErrUnchanged
		}
		added = true
		stored.Holds = append(stored.Holds, hold)
		return nil
	})
	if err != nil || !added {
		return err
	}
	if l.onHold != nil {
		l.onHold(hold)
	}
	_, err = l.Audit(ctx, AuditEntry{Action: "hold_set", By: hold.By, Reason: hold.Reason, Detail: hold.describe()})
	if err == nil && slices.ContainsFunc(stored.Holds, Hold.expired) {
		_ = l.expireHolds(ctx) // the next writer tries again
	}
	return err
}

// expireHolds audits and then removes the holds that have expired. The entry's ID comes from the hold, so
// writers that race or crash in between leave one entry.
func (l *Ledger) expireHolds(ctx context.Context) error {
	var expired []Hold
	for _, each := range l.Identities() {
		stored, _, err := holdsFormat.Get(ctx, l.store, each.key("holds"))
		if err != nil {
			return err
		}
		expired = append(expired, slices.DeleteFunc(stored.Holds, func(h Hold) bool { return !h.expired() })...)
	}
	for _, hold := range expired {
		entry := AuditEntry{ID: hold.placement(), Time: hold.Until.UTC(), Action: "hold_expire", By: "tfsafe", Reason: hold.Reason, Detail: hold.describe()}
		if err := l.audit(ctx, entry); err != nil {
			return err
		}
	}
	return l.Remove(ctx, expired...)
}

// HoldFor returns a hold because of an attempt. The same attempt and cause give the same ID, so placing it twice
// adds one hold.
func HoldFor(a Attempt, cause Cause, reason string) Hold {
	return Hold{
		ID: a.ID + "-" + string(cause), Cause: cause, By: "tfsafe", RunID: a.ID, Since: time.Now().UTC(),
		Reason: fmt.Sprintf("apply %s by %s %s", a.ID, a.Who, reason),
	}
}

// Lift audits and then removes these holds, and no others. An open attempt with [Attempt.MayHaveUnsavedWork] would
// go on blocking applies, so that mark is cleared on each hold's attempt. The caller has checked that
// those attempts are no longer going.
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
	l.MarkUntidy() // for what the incident kept
	return l.Remove(ctx, blocks...)
}

// Withdraw audits and removes a hold that an attempt placed on itself, and leaves the attempt as it is.
func (l *Ledger) Withdraw(ctx context.Context, hold Hold, reason string) error {
	if _, err := l.Audit(ctx, AuditEntry{Action: "hold_lift", By: hold.By, Reason: reason, Detail: hold.describe()}); err != nil {
		return err
	}
	return l.Remove(ctx, hold)
}

// settle clears [Attempt.MayHaveUnsavedWork]. The record may yet have to prove a lock's holder dead, so it stays
// open.
func (l *Ledger) settle(ctx context.Context, attemptID string) error {
	_, err := attemptFormat.Update(ctx, l.store, l.key(openArea, attemptID), func(a *Attempt) error {
		if !a.MayHaveUnsavedWork {
			return record.ErrUnchanged
		}
		a.MayHaveUnsavedWork = false
		return nil
	})
	return err
}

// Remove removes holds, and audits nothing.
func (l *Ledger) Remove(ctx context.Context, lifted ...Hold) error {
	for _, each := range l.Identities() {
		_, err := holdsFormat.Update(ctx, l.store, each.key("holds"), func(stored *holds) error {
			before := len(stored.Ended)
			for _, hold := range stored.Holds {
				if hold.isAmong(lifted) {
					stored.Ended = append(stored.Ended, hold.placement())
				}
			}
			if len(stored.Ended) == before {
				return record.ErrUnchanged
			}
			stored.Holds = slices.DeleteFunc(stored.Holds, func(h Hold) bool { return h.isAmong(lifted) })
			stored.Ended = stored.Ended[max(len(stored.Ended)-keptEnded, 0):]
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (h Hold) describe() string {
	text := fmt.Sprintf("hold %s (%s)", h.ID, h.Cause)
	if !h.Until.IsZero() {
		text += " until " + h.Until.Format(time.RFC3339)
	}
	return text
}
