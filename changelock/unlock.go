package changelock

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// An UnlockRequest asks to remove a change's locks.
type UnlockRequest struct {
	Change string
	// By names the person who decided. It is required, and is not verified.
	By     string
	Reason string
}

// Unlock removes the locks that a change has taken so far, and returns them.
// Those that an event takes or needs while it runs stay, and later events lock again.
//
// It records the decision in each state's audit trail first. It refuses, with
// [ErrUnlockRefused], without a name, if [Options.Authorize] objects, or while
// an apply that safeapply runs for the change is alive.
func (l *Locks) Unlock(ctx context.Context, req UnlockRequest) ([]Lock, error) {
	if err := checkID(req.Change); err != nil {
		return nil, err
	}
	if strings.TrimSpace(req.By) == "" {
		return nil, fmt.Errorf("%w: give the name of the person who decided", ErrUnlockRefused)
	}
	seen, err := l.readTable(ctx)
	if err != nil {
		return nil, err
	}
	c, err := l.readChange(ctx, req.Change)
	if err != nil {
		return nil, err
	}
	locks := describeAll(seen.release(c.ID, seen.Clock), c)
	if len(locks) == 0 {
		return locks, nil
	}
	if l.authorize != nil {
		if err := l.authorize(ctx, req, slices.Clone(locks)); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnlockRefused, err)
		}
	}
	if err := l.checkIdle(ctx, c); err != nil {
		return nil, err
	}

	decisions := make([]string, len(locks))
	for i, lock := range locks {
		decisions[i], err = l.audit(ctx, req, lock, ledger.AuditEntry{Action: "change_unlock", Detail: lock.Target.String()})
		if err != nil {
			return nil, err
		}
	}
	var removed []Lock
	err = l.updateTable(ctx, c.ID, func(tb *table, c change) error {
		removed = describeAll(tb.release(c.ID, seen.Clock), c)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, lock := range locks {
		result := ledger.AuditEntry{Action: "change_unlock_result", Decision: decisions[i], Detail: "removed"}
		if !slices.ContainsFunc(removed, func(r Lock) bool { return r.Target.same(lock.Target) }) {
			result.Detail = "not removed: a later event came first"
		}
		if _, err := l.audit(ctx, req, lock, result); err != nil {
			return removed, fmt.Errorf("after removing the locks: %w", err)
		}
	}
	return removed, nil
}

// checkIdle checks every target: an apply on one that takes no lock still
// relies on the locks of the others.
func (l *Locks) checkIdle(ctx context.Context, c change) error {
	for _, p := range c.Parts {
		alive, err := holder.ApplyIsGoing(ctx, ledger.New(l.store, p.Target.State), c.ID)
		if err != nil {
			return fmt.Errorf("looking for a running apply on %s: %w", p.Target, err)
		}
		if alive {
			return fmt.Errorf("%w: change %s is being applied on %s; wait for that to end", ErrUnlockRefused, plain.Line(c.ID), p.Target)
		}
	}
	return nil
}

func (l *Locks) audit(ctx context.Context, req UnlockRequest, lock Lock, entry ledger.AuditEntry) (string, error) {
	entry.Change, entry.By, entry.Reason = req.Change, req.By, req.Reason
	return ledger.New(l.store, lock.Target.State).Audit(ctx, entry)
}

func describeAll(entries []entry, owner change) []Lock {
	locks := make([]Lock, len(entries))
	for i, e := range entries {
		locks[i] = e.describe(owner)
	}
	return locks
}
