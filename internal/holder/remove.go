package holder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// Why a lock may not be removed. The errors of [statelock.Inspector] are the others.
var (
	ErrAlive            = errors.New("the holder is alive")
	ErrOtherStore       = errors.New("the lock names another store")
	ErrNeedsAttestation = errors.New("the holder is not proven dead")
)

// A RemovalError is a waiter's failure to remove a dead holder's lock.
type RemovalError struct {
	Finding *Finding
	Err     error
}

func (e *RemovalError) Error() string { return e.Err.Error() }
func (e *RemovalError) Unwrap() error { return e.Err }

// A Removal is a decision to remove a lock.
type Removal struct {
	By string
	// Attestation says how By knows that the holder has ended.
	Attestation string
	// Hold stops applies first, even if no run record says that the holder may have changed something.
	Hold bool
	// StoreUnreachable lets an attestation count although the lock names another store.
	StoreUnreachable bool
}

// Removed is a lock that is no longer there.
type Removed struct {
	// ByUs is false if it was already gone.
	ByUs  bool
	Holds []ledger.Hold
}

// Unlock removes the lock of a holder that is dead, or that is not known to be
// alive and whose end someone attests to.
func (j Judge) Unlock(ctx context.Context, f *Finding, r Removal) (Removed, error) {
	return j.unlock(ctx, f, "unlock", r)
}

// Reclaim removes a dead holder's lock with no person involved. Nobody will check what the holder left
// behind, so a holder that may have changed something leaves a hold.
func (j Judge) Reclaim(ctx context.Context, f *Finding) (Removed, error) {
	return j.unlock(ctx, f, "reclaim", Removal{By: "tfsafe for " + proc.Who(), Hold: f.Attempt == nil && MayWrite(f.Lock)})
}

// Release removes an attempt's own lock, once its Terraform has saved its state and exited.
func (j Judge) Release(ctx context.Context, lock *statelock.Lock, attemptID string) error {
	decision := ledger.AuditEntry{Action: "release", By: "tfsafe", Lock: lock, Detail: "run " + attemptID + " had ended, and its own lock was still there"}
	_, err := j.audited(ctx, decision, func() error { return j.Inspector.Remove(ctx, lock.ID) })
	return err
}

func (j Judge) unlock(ctx context.Context, f *Finding, action string, r Removal) (Removed, error) {
	decision := ledger.AuditEntry{Action: action, By: r.By, Reason: r.Attestation, Lock: f.Lock, Verdict: f.Verdict, Evidence: f.Evidence}
	otherStore := j.OtherStore(f)
	switch {
	case f.Verdict == liveness.Alive:
		return Removed{}, ErrAlive
	case f.Verdict == liveness.Dead:
	case r.Attestation == "":
		return Removed{}, ErrNeedsAttestation
	case otherStore != "" && !r.StoreUnreachable:
		return Removed{}, ErrOtherStore
	case otherStore != "":
		decision.Detail = "the store that the lock names was declared unreachable: " + otherStore
	}
	if err := End(ctx, Leftovers(f.Suspects...)); err != nil {
		return Removed{}, err
	}

	holds := holdsBefore(f, r)
	byUs, err := j.audited(ctx, decision, func() error {
		for _, hold := range holds {
			if err := j.Ledger.PlaceHold(ctx, hold); err != nil {
				return err
			}
		}
		if f.Verdict != liveness.Dead {
			if err := j.giveNotice(ctx, f.Lock); err != nil {
				return err
			}
		}
		return j.Inspector.Remove(ctx, f.Lock.ID)
	})
	return Removed{ByUs: byUs, Holds: holds}, err
}

// audited records the decision, calls remove, and records the result.
func (j Judge) audited(ctx context.Context, decision ledger.AuditEntry, remove func() error) (byUs bool, err error) {
	id, err := j.Ledger.Audit(ctx, decision)
	if err != nil {
		return false, fmt.Errorf("the lock was left in place: %w", err)
	}
	err = remove()
	result := ledger.AuditEntry{Action: decision.Action + "_result", By: decision.By, Decision: id, Lock: decision.Lock}
	result.Result, result.Detail = describeRemoval(err)
	if _, err := j.Ledger.Audit(context.WithoutCancel(ctx), result); err != nil {
		j.Warn("Could not record the result in the audit trail: %v", err)
	}
	switch result.Result {
	case ledger.LockAlreadyGone:
		return false, nil
	case ledger.LockMayRemain:
		return false, fmt.Errorf("removing the lock (check its status to see whether it is gone): %w", err)
	}
	return err == nil, err
}

// describeRemoval leaves out the error's text, which may quote an address with credentials in it.
func describeRemoval(err error) (ledger.Result, string) {
	switch {
	case err == nil:
		return ledger.LockRemoved, "removed"
	case errors.Is(err, statelock.ErrNotLocked):
		return ledger.LockAlreadyGone, "already gone"
	case errors.Is(err, statelock.ErrReplaced):
		return ledger.LockLeft, "left: it has a new holder"
	case errors.Is(err, statelock.ErrNotRemovable):
		return ledger.LockLeft, "left: the backend cannot remove it safely"
	}
	return ledger.LockMayRemain, "failed, and may or may not have been removed"
}

func holdsBefore(f *Finding, r Removal) (holds []ledger.Hold) {
	for _, a := range f.Suspects {
		if a.MayHaveUnsavedWork {
			holds = append(holds, ledger.HoldFor(a, ledger.Unfinished, "ended without saving its work, and its lock was removed"))
		}
	}
	if r.Hold && len(holds) == 0 {
		holds = append(holds, ledger.Hold{
			ID: record.NewID(), Cause: ledger.Unfinished, By: r.By, Since: time.Now().UTC(),
			Reason: "the lock of " + Describe(f.Lock) + " was removed, and no run record says what it had done",
		})
	}
	return holds
}
