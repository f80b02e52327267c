// Package holder is the one place that answers "is it alive?", about a run or
// the holder of a lock, and the only one that removes a lock.
package holder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Life is what can be told of a run whose record is open.
type Life int

// The lives.
const (
	// Going means that the run is at work. That includes one that is paused, or has closed since its
	// record was read.
	Going Life = iota
	// Silent is no proof of death: the run may be cut off from the store.
	Silent
	// Over means that nobody looks after the run any more, and its Terraform is not known to exist.
	Over
)

// LifeOf judges an open run. For one on another machine, that takes a few seconds.
func LifeOf(ctx context.Context, records *ledger.Ledger, run ledger.Attempt) (Life, error) {
	supervisor := proc.ID(run.Supervisor)
	switch {
	case proc.ID(run.Terraform).Exists():
		return Going, nil
	case !run.Finished.IsZero():
		return Over, nil
	case supervisor.Fate() == proc.Stopped:
		return Going, nil
	}
	life := Over
	var err error
	if supervisor.Gone() {
		_, err = records.Heartbeat(ctx, run.ID)
	} else {
		var e liveness.Evidence
		e, err = liveness.HeartbeatProbe(records.Heartbeat).Probe(ctx, liveness.Holder{Run: &liveness.Run{ID: run.ID}})
		if life = Silent; e.Verdict == liveness.Alive {
			life = Going
		}
	}
	if errors.Is(err, ledger.ErrClosed) {
		return Going, nil
	}
	return life, err
}

// ApplyIsGoing reports whether an apply for this change is [Going].
func ApplyIsGoing(ctx context.Context, records *ledger.Ledger, change string) (bool, error) {
	runs, err := records.OpenAttempts(ctx)
	for _, run := range runs {
		if run.Operation != statelock.OperationApply || run.Change != change {
			continue
		}
		if life, err := LifeOf(ctx, records, run); life == Going || err != nil {
			return err == nil, err
		}
	}
	return false, err
}

// Blocks are all that stops applies on a state.
type Blocks struct {
	// Holds are those that were placed, and one implied by each apply that may
	// have work outside state and is not [Going].
	Holds []ledger.Hold
	// Going and Silent are the applies with those lives.
	Going, Silent []ledger.Attempt
	// Open are all the open runs, apart from the caller's own.
	Open []ledger.Attempt
}

// ReadBlocks reads the holds, and judges each open run that may have work outside state. It leaves out
// the run with the ID self.
func ReadBlocks(ctx context.Context, records *ledger.Ledger, self string) (b Blocks, err error) {
	// Runs first: a run places its hold before it closes, so this order misses neither.
	var implied []ledger.Hold
	for _, each := range records.Identities() {
		more, err := b.addRuns(ctx, each, self)
		if err != nil {
			return Blocks{}, err
		}
		implied = append(implied, more...)
	}
	if b.Holds, err = records.Holds(ctx); err != nil {
		return Blocks{}, err
	}
	for _, hold := range implied {
		if !slices.ContainsFunc(b.Holds, func(h ledger.Hold) bool { return h.RunID == hold.RunID }) {
			b.Holds = append(b.Holds, hold)
		}
	}
	return b, nil
}

// addRuns adds the open runs to b. An apply that stopped without reporting its end could place no
// hold, so it returns one for each of those.
func (b *Blocks) addRuns(ctx context.Context, records *ledger.Ledger, self string) (implied []ledger.Hold, err error) {
	runs, err := records.OtherOpenAttempts(ctx, self)
	b.Open = append(b.Open, runs...)
	for _, run := range slices.DeleteFunc(runs, func(run ledger.Attempt) bool { return !run.MayHaveUnsavedWork }) {
		life, err := LifeOf(ctx, records, run)
		var harmless bool
		if err == nil && life != Going {
			harmless, err = records.LeftNothing(ctx, run)
		}
		switch {
		case err != nil:
			return nil, err
		case life == Going:
			b.Going = append(b.Going, run)
		case !harmless:
			hold := ledger.HoldFor(run, ledger.Unfinished, "started and never reported that its work was saved")
			hold.Since, hold.LockID, hold.Implied = run.Started, run.LockID, true
			if implied = append(implied, hold); life == Silent {
				b.Silent = append(b.Silent, run)
			}
		}
	}
	return implied, err
}

// OnlySilence reports whether there are holds, and each stands only for a [Silent] run.
func (b Blocks) OnlySilence() bool {
	return len(b.Holds) > 0 && !slices.ContainsFunc(b.Holds, func(h ledger.Hold) bool {
		return !h.Implied || !slices.ContainsFunc(b.Silent, func(run ledger.Attempt) bool { return run.ID == h.RunID })
	})
}

// InForce returns the holds to show. A crashed run that still has the lock blocks applies through that
// lock, so its implied hold is left out until the lock is dealt with.
func (b Blocks) InForce(lock *statelock.Lock) []ledger.Hold {
	return slices.DeleteFunc(slices.Clone(b.Holds), func(h ledger.Hold) bool { return lock != nil && h.LockID != "" && h.LockID == lock.ID })
}

// A HeldError means that holds stop an apply.
type HeldError struct{ Holds []ledger.Hold }

func (e *HeldError) Error() string { return fmt.Sprintf("%d holds stop applies", len(e.Holds)) }

// RulesOut reports whether the record shows that run did not take lock.
func RulesOut(lock *statelock.Lock, run ledger.Attempt) bool {
	switch {
	case lock.Operation == "":
		return false // not Terraform's own record, so its other fields may mean anything
	case lock.Operation != run.Operation:
		return true
	case lock.Who == run.Who:
		return !lock.Created.IsZero() && lock.Created.Before(run.Started.Truncate(time.Second)) // one machine, one clock
	}
	// A Terraform that we could not identify may run as another user, or in a container with another name.
	return strings.Contains(lock.Who, "@") && !run.OutOfSight
}
