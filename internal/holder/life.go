package holder

import (
	"context"
	"errors"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Life is what can be told of an attempt whose record is open.
type Life int

// The lives.
const (
	// Active includes an attempt that is paused, or has closed since its record was read.
	Active Life = iota
	// Silent is no proof of death: the attempt may be cut off from the store.
	Silent
	// Over means that nobody looks after the attempt any more, and its Terraform is not known to exist.
	Over
)

// LifeOf judges an open attempt. For one on another machine, that takes a few seconds.
func LifeOf(ctx context.Context, records *ledger.Ledger, a ledger.Attempt) (Life, error) {
	supervisor := proc.ID(a.Supervisor)
	switch {
	case proc.ID(a.Terraform).Exists():
		return Active, nil
	case !a.Finished.IsZero():
		return Over, nil
	case supervisor.Fate() == proc.Stopped:
		return Active, nil
	case supervisor.Gone():
		_, err := records.Heartbeat(ctx, a.ID)
		if errors.Is(err, ledger.ErrClosed) {
			return Active, nil
		}
		return Over, err
	}
	if wasProvenDead(ctx, records, a) {
		return Over, nil
	}
	e, err := records.HeartbeatProbe().Probe(ctx, liveness.Holder{Run: &liveness.Run{ID: a.ID}})
	if e.Verdict == liveness.Alive || errors.Is(err, ledger.ErrClosed) {
		return Active, nil
	}
	return Silent, err
}

// wasProvenDead reports whether the attempt's lock was removed on proof of its death, with no beat since.
// That verdict came after a watch of the heartbeat, which each step of a recovery would otherwise repeat.
func wasProvenDead(ctx context.Context, records *ledger.Ledger, a ledger.Attempt) bool {
	// The trail is long, and such a removal leaves a hold. What cannot be read proves nothing.
	holds, _ := records.Holds(ctx)
	if a.LockID == "" || !slices.ContainsFunc(holds, func(h ledger.Hold) bool { return h.RunID == a.ID }) {
		return false
	}
	trail, _ := records.AuditTrail(ctx)
	return slices.ContainsFunc(trail, func(e ledger.AuditEntry) bool {
		return e.Verdict == liveness.Dead && e.Lock != nil && e.Lock.ID == a.LockID && a.LastBeat().Before(e.Time)
	})
}

// ApplyIsGoing reports whether an apply for this change is [Active].
func ApplyIsGoing(ctx context.Context, records *ledger.Ledger, change string) (bool, error) {
	open, err := records.OpenAttempts(ctx)
	for _, a := range open {
		if a.Operation != statelock.OperationApply || a.Change != change {
			continue
		}
		life, err := LifeOf(ctx, records, a)
		if life == Active || err != nil {
			return err == nil, err
		}
	}
	return false, err
}
