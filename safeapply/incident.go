package safeapply

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/statelock"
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

// loseLock raises the alarm, once. successor may be nil.
func (x *execution) loseLock(successor *statelock.Lock) {
	if x.lostLock.Swap(true) {
		return
	}
	text := "LOCK LOST: this apply's lock was removed while it ran"
	if successor != nil {
		text += ", and now belongs to " + describeLock(successor)
	}
	x.s.announce(Event{Type: EventLockLost}, text+". Two writers can overwrite each other's state. Further applies are put on hold.")
	if x.s.opts.InterruptOnLockLoss {
		x.interrupt(terraform.ErrWithdrawn)
	}
	x.alarm <- struct{}{}
}

func (x *execution) lockLostHold() ledger.Hold {
	return ledger.HoldFor(x.record.Run(), ledger.LockLost, "lost its lock while it ran")
}

// watchIncident withdraws an apply if a hold appears before it has the lock.
// After that, a hold or a lost lock makes it save every state version it sees.
func (x *execution) watchIncident(ctx context.Context) {
	var held bool
	for pace := waitingHoldPace; ; {
		select {
		case <-ctx.Done():
			return
		case <-x.alarm:
		case <-time.After(pace):
		}
		_, lockedBy := x.seen.lockProgress()
		if !lockedBy.IsZero() {
			pace = holdPace
		}
		if x.lostLock.Load() {
			x.saving = true
			held = held || x.s.ledger.PlaceHold(ctx, x.lockLostHold()) == nil
		}
		if !x.saving {
			x.lookForHolds(ctx)
		}
		if x.saving {
			pace = versionPace
			x.saveVersion(ctx)
		}
	}
}

func (x *execution) lookForHolds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, x.s.storePatience)
	defer cancel()
	holds, _ := x.s.ledger.Holds(ctx) // the recorder reports outages
	if len(holds) == 0 {
		return
	}
	if _, lockedBy := x.seen.lockProgress(); lockedBy.IsZero() {
		x.withdraw(&HoldError{Holds: holdsOf(holds)})
		return
	}
	x.saving = true
	x.s.warn("A hold appeared: %s. This apply carries on, and saves the state versions it sees.", holdOf(holds[0]))
}

// saveVersion keeps the state as it is now. The next call makes up for a failure.
func (x *execution) saveVersion(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	state, err := x.s.tf.Impatient().StatePull(ctx)
	digest := terraform.Digest(state)
	if err != nil || state == nil || digest == x.lastSaved {
		return
	}
	// It may be the only copy by now, so it is kept even if the watch is ending.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), x.s.storePatience)
	defer cancel()
	if _, err := x.s.ledger.SaveSnapshot(ctx, ledger.Snapshot{RunID: x.record.Run().ID, Data: state}); err == nil {
		x.lastSaved = digest
	}
}
