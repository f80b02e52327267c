package holder

import (
	"context"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/statelock"
)

// Blocks are all that stops writes to a state.
type Blocks struct {
	// Holds are those that were placed, and one implied by each attempt that may
	// have work outside state and is not [Active].
	Holds []ledger.Hold
	// Active and Silent are the writers with those lives.
	Active, Silent []ledger.Attempt
	// Open are all the open attempts, apart from the caller's own.
	Open []ledger.Attempt
}

// ReadBlocks reads the holds, and judges each open attempt that may have work outside state.
// It leaves out the attempt with the ID self.
func ReadBlocks(ctx context.Context, records *ledger.Ledger, self string) (b Blocks, err error) {
	// An attempt places its hold before it closes, so reading attempts first misses neither.
	var implied []ledger.Hold
	for _, each := range records.Identities() {
		more, err := b.addAttempts(ctx, each, self)
		if err != nil {
			return Blocks{}, err
		}
		implied = append(implied, more...)
	}
	b.Holds, err = records.Holds(ctx)
	if err != nil {
		return Blocks{}, err
	}
	for _, hold := range implied {
		if !slices.ContainsFunc(b.Holds, func(h ledger.Hold) bool { return h.RunID == hold.RunID }) {
			b.Holds = append(b.Holds, hold)
		}
	}
	return b, nil
}

// addAttempts adds the open attempts to b. A writer that stopped without reporting
// its end could place no hold, so it returns one for each of those.
func (b *Blocks) addAttempts(ctx context.Context, records *ledger.Ledger, self string) (implied []ledger.Hold, err error) {
	open, err := records.OtherOpenAttempts(ctx, self)
	if err != nil {
		return nil, err
	}
	b.Open = append(b.Open, open...)
	for _, a := range open {
		if !a.MayHaveUnsavedWork {
			continue
		}
		life, err := LifeOf(ctx, records, a)
		if err != nil {
			return nil, err
		}
		if life == Active {
			b.Active = append(b.Active, a)
			continue
		}
		harmless, err := records.LeftNothing(ctx, a)
		if err != nil {
			return nil, err
		}
		if harmless {
			continue
		}
		hold := ledger.HoldFor(a, ledger.Unfinished, "started and never reported that its work was saved")
		hold.Since = a.Started
		hold.LockID = a.LockID
		hold.Implied = true
		implied = append(implied, hold)
		if life == Silent {
			b.Silent = append(b.Silent, a)
		}
	}
	return implied, nil
}

// Excusing returns the blocks without the holds that have these IDs.
func (b Blocks) Excusing(ids []string) Blocks {
	b.Holds = slices.DeleteFunc(slices.Clone(b.Holds), func(h ledger.Hold) bool { return slices.Contains(ids, h.ID) })
	return b
}

// OnlySilence reports whether there are holds, and each stands only for a [Silent] attempt.
func (b Blocks) OnlySilence() bool {
	return len(b.Holds) > 0 && !slices.ContainsFunc(b.Holds, func(h ledger.Hold) bool {
		return !h.Implied || !slices.ContainsFunc(b.Silent, func(a ledger.Attempt) bool { return a.ID == h.RunID })
	})
}

// InForce returns the holds to show. A crashed attempt that still has the lock blocks
// writes through that lock, so its implied hold is left out until the lock is dealt with.
func (b Blocks) InForce(lock *statelock.Lock) []ledger.Hold {
	return slices.DeleteFunc(slices.Clone(b.Holds), func(h ledger.Hold) bool {
		return lock != nil && h.LockID != "" && h.LockID == lock.ID
	})
}

// A HeldError means that holds stop a write.
type HeldError struct{ Holds []ledger.Hold }

func (e *HeldError) Error() string { return fmt.Sprintf("%d holds stop applies", len(e.Holds)) }
