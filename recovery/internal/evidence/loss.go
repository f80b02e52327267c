package evidence

import (
	"context"
	"slices"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
)

func isStateLost(h ledger.Hold) bool { return h.Cause == ledger.StateLost }

// gatherLoss finds out whether a state that is held for being lost still is.
func (l *loader) gatherLoss(ctx context.Context) error {
	if !slices.ContainsFunc(l.Holds, isStateLost) {
		return nil
	}
	record, err := deployed.In(l.Store, l.State.Key()).Read(ctx)
	l.Loss = record.Lost(deployed.StateOf(l.Current.Outline()))
	return err
}

// gatherEarlierSnapshots adds what runs before the incident saved of a lost state.
func (l *loader) gatherEarlierSnapshots(ctx context.Context, runs []ledger.Attempt) error {
	for _, run := range runs {
		if l.Loss == nil || slices.ContainsFunc(l.Runs, func(r Apply) bool { return r.Run.ID == run.ID }) {
			continue
		}
		if err := l.gatherSnapshots(ctx, &run, true); err != nil {
			return err
		}
	}
	return nil
}

// WaysBack returns the versions of a lost state's lineage that are ahead of what is left of it, newest first.
func (e *Evidence) WaysBack() []*Copy {
	if e.Loss == nil {
		return nil
	}
	ways := slices.DeleteFunc(e.DistinctStates(true), func(c *Copy) bool {
		isBehind := c.Lineage == e.Current.Lineage && c.Serial <= e.Current.Serial
		return c.Lineage != e.Loss.Recorded.Lineage || c.Kind == ErroredState || isBehind
	})
	slices.Reverse(ways)
	return ways
}

// Restorable returns the version to put in the place of a lost state that is absent or empty, or nil.
func (e *Evidence) Restorable() *Copy {
	if ways := e.WaysBack(); len(ways) > 0 && len(e.Current.Entries) == 0 {
		return ways[0]
	}
	return nil
}
