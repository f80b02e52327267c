package changelock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

const withdrawTimeout = 10 * time.Second

// Check returns a [*HeldError] if a lock would refuse this apply now. It writes
// nothing. An empty id is an apply that belongs to no change. addresses are as for
// [Locks.Acquire], but are optional, since a check may come before the plan: with
// [ScopeResource] and no addresses, only a lock on the whole state refuses it.
func (l *Locks) Check(ctx context.Context, id string, t Target, addresses ...string) error {
	_, err := l.check(ctx, id, t, addresses)
	return err
}

// check is [Locks.Check], and also returns the generation that it read.
func (l *Locks) check(ctx context.Context, id string, t Target, addresses []string) (Generation, error) {
	tb, c, err := l.preview(ctx, id, t)
	if err != nil {
		return 0, err
	}
	return tb.Clock, l.checkRivals(ctx, &tb, c, t, l.reachOf(addresses))
}

// Acquire takes all of a change's locks, or none, just before its apply on t.
// It refuses with a [*HeldError] or [ErrSuperseded]. With an empty id, it only checks.
//
// Call undo only if the apply cannot have started. It gives back the locks that
// no other event has needed. Otherwise follow with [Locks.Applied] or [Locks.Failed].
//
// addresses are all that the apply touches, counting both ends of a move. With
// [ScopeResource] it locks just those, and another change's lock by resource refuses
// it only where they overlap. Giving none, or a nil slice, means the whole state.
// An empty slice that is not nil means that the apply touches nothing.
func (l *Locks) Acquire(ctx context.Context, id string, t Target, planned Generation, addresses ...string) (undo func(context.Context) error, err error) {
	var r reach
	if addresses != nil {
		r = l.reachOf(addresses)
	}
	// Checking first means that a plain refusal writes nothing.
	tb, c, err := l.preview(ctx, id, t)
	if err != nil {
		return nil, err
	}
	if err := l.admit(ctx, &tb, c, t, planned, r); err != nil {
		return nil, err
	}
	if id == "" {
		return func(context.Context) error { return nil }, nil
	}
	if err := l.Declare(ctx, id, t); err != nil {
		return nil, err
	}

	claim := record.NewID()
	var before mark
	undo = func(ctx context.Context) error {
		return l.updateTable(ctx, id, func(tb *table, _ change) error {
			tb.withdraw(claim)
			tb.History.withdraw(t, claim, before)
			return nil
		})
	}
	err = l.updateTable(ctx, id, func(tb *table, c change) error {
		if err := l.admit(ctx, tb, c, t, planned, r); err != nil {
			return err
		}
		before = tb.History.of(t)
		tb.claim(c, claim, t, r)
		tb.History.add(t, event{Change: id, At: tb.Clock, Claim: claim})
		return nil
	})
	switch {
	case err == nil:
		return undo, nil
	case errors.Is(err, ErrHeld), errors.Is(err, ErrSuperseded):
		return nil, err
	}
	// The write may have landed all the same.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	if undo(ctx) != nil {
		err = fmt.Errorf("%w (the change may hold its locks all the same; list the change locks to see)", err)
	}
	return nil, err
}

// preview returns the table, and the change as it would be during an apply on t.
func (l *Locks) preview(ctx context.Context, id string, t Target) (table, change, error) {
	var c change
	if id != "" {
		err := checkID(id)
		if err == nil {
			c, err = l.readChange(ctx, id)
		}
		if err != nil {
			return table{}, change{}, err
		}
	}
	c.set(l.pending(t))
	tb, err := l.readTable(ctx)
	return tb, c, err
}

func (l *Locks) admit(ctx context.Context, tb *table, c change, t Target, planned Generation, r reach) error {
	if err := l.checkRivals(ctx, tb, c, t, r); err != nil {
		return err
	}
	if planned > tb.Clock {
		return fmt.Errorf("%w: it was made with another store; plan and apply with the same one", ErrSuperseded)
	}
	return tb.History.checkPlan(c.ID, t, planned)
}

func (l *Locks) checkRivals(ctx context.Context, tb *table, c change, t Target, r reach) error {
	e, conflicts, held := tb.rival(c, t, r)
	if !held {
		return nil
	}
	owner, err := l.readChange(ctx, e.Change)
	if err != nil {
		return err
	}
	return &HeldError{Lock: e.describe(owner), conflicts: conflicts}
}
