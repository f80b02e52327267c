package holder

import (
	"context"
	"errors"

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
	e, err := records.HeartbeatProbe().Probe(ctx, liveness.Holder{Run: &liveness.Run{ID: a.ID}})
	if e.Verdict == liveness.Alive || errors.Is(err, ledger.ErrClosed) {
		return Active, nil
	}
	return Silent, err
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
