package attempt

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

const (
	// holdPace is how often an apply looks for a new hold, and waitingHoldPace
	// how often while Terraform is still waiting for the lock.
	holdPace        = 2 * time.Second
	waitingHoldPace = 250 * time.Millisecond
	// versionPace is how often state is saved during an incident.
	versionPace = time.Second
	pullTimeout = time.Minute
)

// watchIncident looks for new holds. If one appears before Terraform has the lock, the apply is
// interrupted. Later, a lost lock or another run's incident means that two writers may overwrite each
// other's state, so from then on it saves every state version that it sees. It reports whether it
// began to do so.
func (r *run) watchIncident(ctx context.Context, withdraw func(error), lost <-chan struct{}) (incident bool) {
	records := r.Session.HastyLedger(func(error) {}) // the recorder reports outages
	var mustHold, announced bool
	var lastSaved string
	for pace := waitingHoldPace; r.isApply; {
		select {
		case <-ctx.Done():
			return incident
		case <-lost:
			lost, incident, mustHold = nil, true, true
		case <-time.After(pace):
		}
		if mustHold {
			mustHold = records.PlaceHold(ctx, r.lostLockHold()) != nil
		}
		if incident {
			pace, lastSaved = versionPace, r.saveVersion(ctx, lastSaved)
			continue
		}
		holds, _ := records.Holds(ctx)
		holds = slices.DeleteFunc(holds, func(h ledger.Hold) bool { return h.RunID == r.record.Attempt().ID })
		if r.tenure().Since.IsZero() {
			if len(holds) > 0 {
				withdraw(&holder.HeldError{Holds: holds})
			}
			continue
		}
		pace = holdPace
		if i := slices.IndexFunc(holds, func(h ledger.Hold) bool { return h.Cause != ledger.Manual }); i >= 0 {
			incident, pace = true, 0
			r.Listener.Warn("A hold appeared: %s. This apply carries on, and saves the state versions it sees.", holds[i].Reason)
		} else if len(holds) > 0 && !announced {
			announced = true
			r.Listener.Warn("A hold appeared: %s (set by %s). This apply carries on.", holds[0].Reason, holds[0].By)
		}
	}
	return false
}

func (r *run) lostLockHold() ledger.Hold {
	return ledger.HoldFor(r.record.Attempt(), outcome.LostLock.Cause, outcome.LostLock.Reason)
}

func (r *run) pullState(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	return r.Session.Terraform.Impatient().StatePull(ctx)
}

// saveVersion keeps the state as it is now, unless it has the digest lastSaved.
// It returns the digest of the latest that is kept.
func (r *run) saveVersion(ctx context.Context, lastSaved string) string {
	if r.Session.Terraform.MayEncryptState() {
		return "" // all that we could get is a decrypted copy
	}
	state, err := r.pullState(ctx)
	digest := tfcli.Digest(state)
	if err != nil || state == nil || digest == lastSaved {
		return lastSaved
	}
	// It may be the only copy by now, so it is kept even if the watch is ending.
	if _, err := r.Session.Ledger.SaveSnapshot(context.WithoutCancel(ctx), ledger.Snapshot{RunID: r.record.Attempt().ID, Data: state}); err != nil {
		return lastSaved
	}
	return digest
}
