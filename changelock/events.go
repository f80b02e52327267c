package changelock

import "context"

// Declare adds targets to a change, or makes them due for an apply again. It takes
// no lock. A merge locks only the targets that were planned or declared before it.
func (l *Locks) Declare(ctx context.Context, id string, targets ...Target) error {
	_, err := l.updateChange(ctx, id, func(c *change) {
		c.Closed = false
		for _, t := range targets {
			c.set(l.pending(t))
		}
	})
	return err
}

// Planned declares t, and returns the generation of the plan that is about to be
// made. Call it before planning. No lock blocks it. With an empty id, it only reads.
func (l *Locks) Planned(ctx context.Context, id string, t Target) (Generation, error) {
	if id != "" {
		if err := l.Declare(ctx, id, t); err != nil {
			return 0, err
		}
	}
	tb, err := l.readTable(ctx)
	return tb.Clock, err
}

// PlannedToApply is [Locks.Check] and then [Locks.Planned], for a plan that is to be applied
// at once. It saves a request.
func (l *Locks) PlannedToApply(ctx context.Context, id string, t Target) (Generation, error) {
	generation, err := l.check(ctx, id, t, nil)
	if err == nil && id != "" {
		err = l.Declare(ctx, id, t)
	}
	return generation, err
}

// Applied records a successful apply, which may release locks. With an empty id,
// it does nothing.
func (l *Locks) Applied(ctx context.Context, id string, t Target) error {
	p := l.pending(t)
	p.Applied = true
	return l.finish(ctx, id, p)
}

// Failed records an apply that may have changed something and did not succeed.
// The change keeps its locks, or takes them again. With an empty id, it does nothing.
func (l *Locks) Failed(ctx context.Context, id string, t Target) error {
	return l.finish(ctx, id, l.pending(t))
}

func (l *Locks) finish(ctx context.Context, id string, p part) error {
	if id == "" {
		return nil
	}
	if _, err := l.updateChange(ctx, id, func(c *change) { c.set(p) }); err != nil {
		return err
	}
	return l.updateTable(ctx, id, func(tb *table, c change) error {
		tb.settle(c, l.scope, p)
		return nil
	})
}

// Merged records a merge. The change releases its locks if it has been applied,
// and otherwise takes them, even where another change has one. Once it has
// succeeded, calling it again does nothing.
func (l *Locks) Merged(ctx context.Context, id string) error {
	c, err := l.updateChange(ctx, id, func(c *change) { c.Merged = true })
	if err != nil || c.MergeDone {
		return err
	}
	err = l.updateTable(ctx, id, func(tb *table, c change) error {
		tb.settle(c, l.scope, c.Parts...)
		return nil
	})
	if err != nil {
		return err
	}
	_, err = l.updateChange(ctx, id, func(c *change) { c.MergeDone = true })
	return err
}

// Closed records that a change was closed without merging. If it was applied, it
// keeps its locks: what it built is on no branch, and a person must look at that.
// After a merge, it does nothing.
func (l *Locks) Closed(ctx context.Context, id string) error {
	_, err := l.updateChange(ctx, id, func(c *change) { c.Closed = true })
	return err
}
