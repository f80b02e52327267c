package safeapply

import (
	"context"
	"errors"
	"strings"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/statelock"
)

// An UnlockRequest names a lock and the person who wants it removed.
type UnlockRequest struct {
	LockID string
	By     string
	// Attestation says how By knows that the holder has ended. It is needed if
	// the verdict is Unknown, and never overrides Alive.
	Attestation string
	// By default, applies are put on hold first if the holder may have written. Hold does so whoever
	// it was. NoHold leaves that out for a holder with no run record, whose work By vouches for.
	Hold, NoHold bool
	// StoreUnreachable lets an attestation count although the lock names another
	// store, which may know that the holder is alive. It is audited.
	StoreUnreachable bool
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
// It first ends any provider plugins that the holder left on this machine, and
// writes the decision and its evidence to the audit trail.
func (r *Runner) Unlock(ctx context.Context, req UnlockRequest) (*UnlockResult, error) {
	id := strings.TrimSpace(req.LockID)
	removal := holder.Removal{By: strings.TrimSpace(req.By), Attestation: strings.TrimSpace(req.Attestation), StoreUnreachable: req.StoreUnreachable}
	if id == "" || removal.By == "" {
		return nil, errors.New("an unlock needs the lock's ID and the name of whoever decides it")
	}
	if req.Hold && req.NoHold {
		return nil, errors.New("an unlock cannot both place a hold and place none")
	}
	return using(ctx, r, toWriteRecords, func(c *call) (*UnlockResult, error) {
		judge, f, err := c.judgeCurrent(ctx)
		if err != nil {
			return nil, err
		}
		status := c.statusOf(ctx, f)
		switch {
		case f.Lock == nil:
			return &UnlockResult{Status: status, Holds: []Hold{}}, nil
		case f.Lock.ID == "":
			return nil, refuseUnlock(ErrNotRemovable, status, "the %s backend does not say whose lock this is; it frees itself once its holder is gone",
				status.State.Backend)
		case f.Lock.ID != id:
			return nil, refuseUnlock(ErrOtherLock, status, "%q is not the lock that is held: %s. Check the status again", id, status)
		}
		removal.Hold = req.Hold || !req.NoHold && f.Attempt == nil && holder.MayWrite(f.Lock)
		removed, err := judge.Unlock(ctx, f, removal)
		if err != nil {
			return nil, c.explainRemoval(ctx, f, err)
		}
		return &UnlockResult{Removed: removed.ByUs, Status: status, Holds: holdsOf(removed.Holds)}, nil
	})
}

func (c *call) explainRemoval(ctx context.Context, f *holder.Finding, err error) error {
	status := c.statusOf(ctx, f)
	switch {
	case errors.Is(err, holder.ErrAlive):
		return refuseUnlock(ErrHolderAlive, status, "%s. Let it finish, or stop it gracefully where it runs", status)
	case errors.Is(err, holder.ErrNeedsAttestation):
		return refuseUnlock(ErrNeedsAttestation, status, "%s. Find the holder, and if it has ended, attest how you know", status)
	case errors.Is(err, holder.ErrOtherStore):
		return refuseUnlock(ErrOtherStore, status, "the lock says that its run is recorded in %s, and this looked in %s. If that store is yours, ask again "+
			"with it, since it may show that the holder is alive. Only if it cannot be reached, say so", status.OtherStore, status.Store)
	case errors.Is(err, holder.ErrLeftovers):
		return refuseUnlock(ErrLeftoverPlugins, status, "%w", err)
	case errors.Is(err, statelock.ErrReplaced):
		return refuseUnlock(ErrOtherLock, status, "%w", err)
	case errors.Is(err, statelock.ErrNotRemovable):
		return refuseUnlock(ErrNotRemovable, status, "%w", err)
	}
	return err
}
