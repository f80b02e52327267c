package safeapply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/record"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// An UnlockRequest names a lock and the person who wants it removed.
type UnlockRequest struct {
	LockID string
	By     string
	// Attestation says how By knows that the holder has ended. It is needed if
	// the verdict is Unknown, and never overrides Alive.
	Attestation string
}

// An UnlockResult is a lock that is no longer there.
type UnlockResult struct {
	// Removed is false if the lock was already gone.
	Removed bool `json:"removed"`
	// Status is what the decision was based on.
	Status *Status `json:"status"`
	// Holds were placed first, because the holder may have changed something.
	Holds []Hold `json:"holds"`
}

// Unlock removes one lock, if its holder is proven dead, or is not known to be
// alive and someone attests to its end. Otherwise it returns an [UnlockError].
// The decision and its evidence go to the audit trail first.
func (r *Runner) Unlock(ctx context.Context, req UnlockRequest) (*UnlockResult, error) {
	req = UnlockRequest{strings.TrimSpace(req.LockID), strings.TrimSpace(req.By), strings.TrimSpace(req.Attestation)}
	if req.LockID == "" || req.By == "" {
		return nil, errors.New("an unlock needs the lock's ID and the name of whoever decides it")
	}
	s := r.newSession()
	defer s.close()
	if err := s.prepareToInspect(ctx); err != nil {
		return nil, err
	}
	status, err := s.judgeCurrent(ctx)
	switch {
	case err != nil:
		return nil, err
	case !status.Locked:
		return &UnlockResult{Status: status, Holds: []Hold{}}, nil
	case status.Lock.ID == "":
		return nil, refuseUnlock(ErrNotRemovable, status, "the %s backend does not say whose lock this is; it frees itself once its holder is gone", s.state.Backend)
	case status.Lock.ID != req.LockID:
		return nil, refuseUnlock(ErrOtherLock, status, "%q is not the lock that is held: %s. See `tfsafe status`", req.LockID, status)
	case status.Verdict == liveness.Alive:
		return nil, refuseUnlock(ErrHolderAlive, status, "%s. Let it finish, or stop it gracefully where it runs", status)
	case status.Verdict != liveness.Dead && req.Attestation == "":
		return nil, refuseUnlock(ErrNeedsAttestation, status, "%s. Find the holder, and if it has ended, attest how you know", status)
	}
	result, err := s.remove(ctx, status, ledger.AuditEntry{Action: "unlock", By: req.By, Reason: req.Attestation}, holdsBefore(status))
	if err == nil && len(status.suspects) == 0 && mayWrite(status.Lock) {
		s.warn("The holder left no run record, and its work may be missing from state. Check its log with `tfsafe recover report --log FILE`.")
	}
	return result, err
}

// reclaim removes a dead holder's lock, with no person to look after what it left.
func (s *session) reclaim(ctx context.Context, status *Status) error {
	holds := holdsBefore(status)
	if status.Run == nil && len(holds) == 0 && mayWrite(status.Lock) {
		holds = append(holds, ledger.Hold{
			ID: record.NewID(), Cause: ledger.Unfinished, By: "tfsafe", Since: time.Now().UTC(),
			Reason: describeLock(status.Lock) + " died, and left no run record",
		})
	}
	result, err := s.remove(ctx, status, ledger.AuditEntry{Action: "reclaim", By: "tfsafe for " + proc.Who()}, holds)
	switch {
	case errors.Is(err, ErrOtherLock):
		return nil // someone else reclaimed it, and there is a new holder to wait for
	case err == nil && result.Removed:
		s.announce(Event{Type: EventReclaimed, Status: status}, "Removed the lock of "+describeLock(status.Lock)+", which is dead.")
	}
	return err
}

func holdsBefore(status *Status) []ledger.Hold {
	var holds []ledger.Hold
	for _, run := range status.suspects {
		if run.Unsettled {
			holds = append(holds, ledger.HoldFor(run, ledger.Unfinished, "ended without saving its work, and its lock was removed"))
		}
	}
	return holds
}

func mayWrite(lock *statelock.Lock) bool {
	return lock.Operation != statelock.OperationPlan && lock.Operation != statelock.OperationInspect
}

// remove records the decision, places the holds, removes the lock and records the result.
func (s *session) remove(ctx context.Context, status *Status, decision ledger.AuditEntry, holds []ledger.Hold) (*UnlockResult, error) {
	decision.Lock, decision.Verdict, decision.Evidence = status.Lock, status.Verdict, status.Evidence
	decisionID, err := s.ledger.Audit(ctx, decision)
	if err != nil {
		return nil, fmt.Errorf("the lock was left in place: %w", err)
	}
	for _, hold := range holds {
		err = errors.Join(err, s.ledger.PlaceHold(ctx, hold))
	}
	if err == nil {
		err = s.inspector.Remove(ctx, status.Lock.ID)
	}

	outcome := ledger.AuditEntry{Action: decision.Action + "_result", By: decision.By, Decision: decisionID, Lock: status.Lock, Detail: "removed"}
	result := &UnlockResult{Removed: err == nil, Status: status, Holds: holdsOf(holds)}
	switch {
	case err == nil:
	case errors.Is(err, statelock.ErrNotLocked):
		outcome.Detail, err = "already gone", nil
	case errors.Is(err, statelock.ErrReplaced):
		outcome.Detail, err = "left: it has a new holder", refuseUnlock(ErrOtherLock, status, "%w", err)
	case errors.Is(err, statelock.ErrNotRemovable):
		outcome.Detail, err = "left: the backend cannot remove it safely", refuseUnlock(ErrNotRemovable, status, "%w", err)
	default:
		// The error itself may quote an address with credentials in it.
		outcome.Detail, err = "failed, and may or may not have been removed", fmt.Errorf("removing the lock (see `tfsafe status` for whether it is gone): %w", err)
	}
	s.persist(ctx, "record the result in the audit trail", func(ctx context.Context) error {
		_, err := s.ledger.Audit(ctx, outcome)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
