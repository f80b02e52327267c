package statelock

import (
	"context"
	"fmt"
	"slices"
)

// A force-unlock between two requests would make a sound server grant both, so a third is needed.
const maxGrants = 3

// CheckExclusion asks for the lock under new IDs, until the server refuses one. It returns
// nil if it does, [ErrLockingOff] if it never does, and any other error if there is no answer.
func (h *httpInspector) CheckExclusion(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // an abandoned LOCK might still succeed
	var granted []*Lock
	defer func() { h.releaseAll(ctx, granted) }()
	for len(granted) < maxGrants {
		ours := newInspectionLock()
		won, _, err := h.tryLock(ctx, ours)
		if !won {
			return err
		}
		granted = append(granted, ours)
	}
	return fmt.Errorf("%w in the http backend: its server granted a lock that was already held, "+
		"so two runs can overwrite each other's state; point lock_address at a server that answers 423 or 409 then", ErrLockingOff)
}

func (h *httpInspector) releaseAll(ctx context.Context, locks []*Lock) {
	failed := false
	for _, ours := range slices.Backward(locks) {
		if h.release(ctx, ours) != nil {
			failed = true
		}
	}
	if failed {
		_, _ = h.Inspect(ctx) // it tries again, if the server still shows a lock of ours
	}
}
