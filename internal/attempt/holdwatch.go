package attempt

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

const (
	// holdInterval is how often an apply looks for a new hold, and waitingHoldInterval
	// how often while Terraform is still waiting for the lock.
	holdInterval        = 2 * time.Second
	waitingHoldInterval = 250 * time.Millisecond
	// versionInterval is how often state is saved during an incident.
	versionInterval = time.Second
	pullTimeout     = time.Minute
)

// watchHolds waits for an incident: a lost lock, or another writer's hold. Two writers may then
// overwrite each other's state, so from then on it saves every version that it sees. It reports
// whether it began to do so.
func (a *attempt) watchHolds(ctx context.Context, withdraw func(withdrawal), lost <-chan struct{}) (incident bool) {
	records := a.Session.LedgerWithoutRetries(func(error) {}) // the recorder reports outages
	if !a.writes || !a.awaitIncident(ctx, records, withdraw, lost) {
		return false
	}
	var lastSaved string
	for {
		select {
		case <-lost:
			if records.PlaceHold(ctx, a.lostLockHold()) == nil {
				lost = nil
			}
		default:
		}
		lastSaved = a.saveVersion(ctx, lastSaved)
		if !background.Sleep(ctx, versionInterval) {
			return true
		}
	}
}

// awaitIncident returns false if ctx ends first. A hold that appears before Terraform has the lock interrupts it.
func (a *attempt) awaitIncident(ctx context.Context, records *ledger.Ledger, withdraw func(withdrawal), lost <-chan struct{}) bool {
	var announced bool
	interval := waitingHoldInterval
	for {
		var due <-chan time.Time
		if !a.isEdit { // nothing shows whether an edit has the lock, so it is never interrupted
			due = time.After(interval)
		}
		select {
		case <-ctx.Done():
			return false
		case <-lost:
			return true
		case <-due:
		}
		holds, _ := records.Holds(ctx) // the next read may work
		holds = slices.DeleteFunc(holds, func(h ledger.Hold) bool { return h.RunID == a.id })
		if !a.hadLock() {
			if len(holds) > 0 {
				withdraw(withdrawal{holds: holds})
			}
			continue
		}
		interval = holdInterval
		if i := slices.IndexFunc(holds, func(h ledger.Hold) bool { return h.Cause != ledger.Manual }); i >= 0 {
			a.Listener.Warn("A hold appeared: %s. This apply carries on, and saves the state versions it sees.", holds[i].Reason)
			return true
		}
		if len(holds) > 0 && !announced {
			announced = true
			a.Listener.Warn("A hold appeared: %s (set by %s). This apply carries on.", holds[0].Reason, holds[0].By)
		}
	}
}

func (a *attempt) lostLockHold() ledger.Hold {
	return ledger.HoldFor(a.record.Attempt(), outcome.LostLock.Cause, outcome.LostLock.Reason)
}

func (a *attempt) pullState(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	return a.Terraform.Pull(ctx, a.Session.State)
}

// saveVersion keeps the state as it is now, unless it has the digest lastSaved.
// It returns the digest of the latest that is kept.
func (a *attempt) saveVersion(ctx context.Context, lastSaved string) string {
	if a.Terraform.MayEncryptState() {
		return "" // all that we could get is a decrypted copy
	}
	state, err := a.pullState(ctx)
	digest := tfcli.Digest(state)
	if err != nil || state == nil || digest == lastSaved {
		return lastSaved
	}
	// It may be the only copy by now, so it is kept even if the watch is ending.
	if _, err := a.Session.Ledger.SaveSnapshot(context.WithoutCancel(ctx), ledger.Snapshot{RunID: a.id, Data: state}); err != nil {
		return lastSaved
	}
	return digest
}
