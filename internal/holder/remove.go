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

// MayWrite reports whether a lock's holder could have changed anything.
func MayWrite(lock *statelock.Lock) bool {
	return lock.Operation != statelock.OperationPlan && lock.Operation != statelock.OperationInspect
}

// Unlock removes the lock of a holder that is dead, or that is not known to be
// alive and whose end someone attests to.
func (j Judge) Unlock(ctx context.Context, f *Finding, r Removal) (Removed, error) {
	return j.remove(ctx, f, "unlock", r)
}

// Reclaim removes a dead holder's lock with no person involved. Nobody will check what the holder left
// behind, so a holder that may have changed something leaves a hold.
func (j Judge) Reclaim(ctx context.Context, f *Finding) (Removed, error) {
	return j.remove(ctx, f, "reclaim", Removal{By: "tfsafe for " + proc.Who(), Hold: f.Run == nil && MayWrite(f.Lock)})
}

// remove records the decision, places the holds, removes the lock and records the result.
func (j Judge) remove(ctx context.Context, f *Finding, action string, r Removal) (Removed, error) {
	var detail string
	switch other := j.OtherStore(f); {
	case f.Verdict == liveness.Alive:
		return Removed{}, ErrAlive
	case f.Verdict == liveness.Dead:
	case r.Attestation == "":
		return Removed{}, ErrNeedsAttestation
	case other != "" && !r.StoreUnreachable:
		return Removed{}, ErrOtherStore
	case other != "":
		detail = "the store that the lock names was declared unreachable: " + other
	}
	if err := End(ctx, Leftovers(f.Suspects...)); err != nil {
		return Removed{}, err
	}
	records := j.Session.Ledger
	decision, err := records.Audit(ctx, ledger.AuditEntry{
		Action: action, By: r.By, Reason: r.Attestation, Detail: detail, Lock: f.Lock, Verdict: f.Verdict, Evidence: f.Evidence,
	})
	if err != nil {
		return Removed{}, fmt.Errorf("the lock was left in place: %w", err)
	}
	holds := holdsBefore(f, r)
	for _, hold := range holds {
		err = errors.Join(err, records.PlaceHold(ctx, hold))
	}
	if err == nil && f.Verdict != liveness.Dead {
		j.giveNotice(ctx, f.Lock)
	}
	if err == nil {
		err = j.Session.Inspector.Remove(ctx, f.Lock.ID)
	}

	removed := Removed{ByUs: err == nil, Holds: holds}
	result := ledger.AuditEntry{Action: action + "_result", By: r.By, Decision: decision, Lock: f.Lock, Detail: "removed"}
	switch {
	case err == nil:
	case errors.Is(err, statelock.ErrNotLocked):
		result.Detail, err = "already gone", nil
	case errors.Is(err, statelock.ErrReplaced):
		result.Detail = "left: it has a new holder"
	case errors.Is(err, statelock.ErrNotRemovable):
		result.Detail = "left: the backend cannot remove it safely"
	default:
		// The error itself may quote an address with credentials in it.
		result.Detail, err = "failed, and may or may not have been removed", fmt.Errorf("removing the lock (check its status to see whether it is gone): %w", err)
	}
	j.Session.Persist(ctx, "record the result in the audit trail", func(ctx context.Context) error {
		_, err := records.Audit(ctx, result)
		return err
	})
	return removed, err
}

func holdsBefore(f *Finding, r Removal) (holds []ledger.Hold) {
	for _, run := range f.Suspects {
		if run.MayHaveUnsavedWork {
			holds = append(holds, ledger.HoldFor(run, ledger.Unfinished, "ended without saving its work, and its lock was removed"))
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
