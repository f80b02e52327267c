package ledger

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

// CloseRun marks as finished the run that an attempt belongs to, for an owner that never will. The
// caller knows that it has ended. The run gets no [Run.Ending], since nobody knows what it would have returned.
func (l *Ledger) CloseRun(ctx context.Context, attemptID string) error {
	id := RunOf(attemptID)
	if id == "" {
		return nil
	}
	_, err := runFormat.Update(ctx, l.store, l.keyOf(runName(ToApply, id)), func(run *Run) error {
		if run.ID == "" || !run.Finished.IsZero() {
			return record.ErrUnchanged
		}
		run.Finished = time.Now().UTC()
		return nil
	})
	return err
}

// unsentArea is on the run's own machine. It has the last records of applies that ended while the store was down.
const unsentArea = "unsent"

// KeepUnsent keeps in a local directory the last record of an attempt that has all its work
// in state and has released its lock, and could not tell the store.
func (l *Ledger) KeepUnsent(ctx context.Context, localDir string, a Attempt) error {
	local, err := store.NewDir(localDir)
	if err != nil {
		return err
	}
	_, err = attemptFormat.Overwrite(ctx, local, l.key(unsentArea, a.ID), a, store.Absent)
	return err
}

// SendUnsent closes the attempts that [Ledger.KeepUnsent] kept, as their owners would have.
func (l *Ledger) SendUnsent(ctx context.Context, localDir string) error {
	if localDir == "" {
		return nil
	}
	local, err := store.NewDir(localDir)
	if err != nil {
		return nil //nolint:nilerr // nothing can have been kept there
	}
	if kept, _ := local.List(ctx, l.key(unsentArea)); len(kept) == 0 {
		return nil // which spares the store a request
	}
	open, err := l.OpenAttempts(ctx)
	if err != nil {
		return err
	}
	for _, stale := range open {
		key := l.key(unsentArea, stale.ID)
		last, _, err := attemptFormat.Get(ctx, local, key)
		if err != nil || last.ID != stale.ID {
			continue // it stays open, and is judged as any other
		}
		if err := l.CloseAttempt(ctx, last); err != nil {
			return err
		}
		if err := l.CloseRun(ctx, last.ID); err != nil {
			return err
		}
		_ = attemptFormat.Delete(ctx, local, key) // it holds no secret, and is not read again
	}
	return nil
}
