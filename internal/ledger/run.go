package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/record"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

var runFormat = record.Format[Run]{Kind: "run", Version: 1}

// A Run is the record of one plan or apply. It is open from just before
// Terraform starts until nothing about it is left to resolve.
type Run struct {
	liveness.Run
	Operation statelock.Operation `json:"operation"`
	Who       string              `json:"who"`
	Change    string              `json:"change,omitempty"`
	PlanID    string              `json:"plan_id,omitempty"`
	// LockID is set only when the lock is known to be this run's.
	LockID string `json:"lock_id,omitempty"`
	// Base is the state that an apply started from, unless its plan is encrypted.
	Base *Revision `json:"base,omitempty"`
	// Unsettled is true while the run may have done work that is not in state.
	Unsettled bool `json:"unsettled"`
	// Finished is when the supervisor stopped looking after the run.
	Finished time.Time `json:"finished,omitzero"`
	// Outcome is a safeapply.Outcome, once an apply has finished.
	Outcome string `json:"outcome,omitempty"`
}

// A Revision names one version of a state. The zero value is "no state yet".
type Revision struct {
	Lineage string `json:"lineage"`
	Serial  uint64 `json:"serial"`
}

// SaveRun writes an open run's record. known is the version that its owner last
// wrote, which saves a read. The owner always wins: if someone closed the
// record meanwhile, it opens again.
func (l *Ledger) SaveRun(ctx context.Context, run Run, known store.Version) (store.Version, error) {
	key := l.key("open", run.ID)
	for {
		version, err := runFormat.Put(ctx, l.store, key, run, known)
		if !errors.Is(err, store.ErrConflict) {
			return version, err
		}
		if _, known, err = runFormat.Get(ctx, l.store, key); err != nil {
			return store.Absent, err
		}
	}
}

// CloseRun moves an apply among the finished runs, and forgets a plan.
func (l *Ledger) CloseRun(ctx context.Context, run Run) error {
	if run.Operation == statelock.OperationApply {
		_, err := runFormat.Update(ctx, l.store, l.key("finished", run.ID), func(stored *Run) error {
			*stored = run
			return nil
		})
		if err != nil {
			return err
		}
	}
	return runFormat.Delete(ctx, l.store, l.key("open", run.ID))
}

// DiscardRun removes every trace of a run that provably started nothing.
func (l *Ledger) DiscardRun(ctx context.Context, id string) error {
	if err := runFormat.Delete(ctx, l.store, l.key("open", id)); err != nil {
		return err
	}
	return deleteAll(ctx, l, journalFormat, l.key("journals", id))
}

// OpenRuns returns the open runs, oldest first.
func (l *Ledger) OpenRuns(ctx context.Context) ([]Run, error) {
	return runFormat.All(ctx, l.store, l.key("open"))
}

// FinishedRuns returns the finished applies that are still kept, oldest first.
func (l *Ledger) FinishedRuns(ctx context.Context) ([]Run, error) {
	return runFormat.All(ctx, l.store, l.key("finished"))
}

// Heartbeat reads an open run's heartbeat, for [liveness.HeartbeatProbe].
func (l *Ledger) Heartbeat(ctx context.Context, id string) (int64, error) {
	run, version, err := runFormat.Get(ctx, l.store, l.key("open", id))
	if err == nil && version == store.Absent {
		err = fmt.Errorf("run %s: %w", id, errClosed)
	}
	return run.Heartbeat, err
}

var errClosed = errors.New("it has just finished")

// Active reports whether an open run is still going, or has closed since it was
// read. False is no proof of death: it may be cut off from the store. For a run
// on another machine, the answer takes a few seconds.
func (l *Ledger) Active(ctx context.Context, run Run) (bool, error) {
	terraform, supervisor := proc.ID(run.Terraform).Fate(), proc.ID(run.Supervisor).Fate()
	switch {
	case terraform == proc.Running || terraform == proc.Stopped:
		return true, nil
	case !run.Finished.IsZero():
		return false, nil
	case supervisor == proc.Stopped:
		return true, nil
	}
	var e liveness.Evidence
	var err error
	if supervisor == proc.Exited || supervisor == proc.Reused {
		_, err = l.Heartbeat(ctx, run.ID)
	} else {
		e, err = liveness.HeartbeatProbe(l.Heartbeat).Probe(ctx, liveness.Holder{Run: &liveness.Run{ID: run.ID}})
	}
	if errors.Is(err, errClosed) {
		return true, nil
	}
	return e.Verdict == liveness.Alive, err
}

// ApplyAlive reports whether an apply for this change is [Ledger.Active].
func (l *Ledger) ApplyAlive(ctx context.Context, change string) (bool, error) {
	runs, err := l.OpenRuns(ctx)
	if err != nil {
		return false, err
	}
	for _, run := range runs {
		if run.Operation != statelock.OperationApply || run.Change != change {
			continue
		}
		if active, err := l.Active(ctx, run); active || err != nil {
			return active, err
		}
	}
	return false, nil
}
