package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

var attemptFormat = record.Format[Attempt]{Kind: "run", Version: 1}

// A Attempt is the record of one plan or apply. It is open, which means stored under open/, from just
// before Terraform starts until nobody needs it to judge a lock or to look for missing work.
type Attempt struct {
	liveness.Run
	Operation statelock.Operation `json:"operation"`
	Who       string              `json:"who"`
	Change    string              `json:"change,omitempty"`
	PlanID    string              `json:"plan_id,omitempty"`
	// Edit is true for a write that has no plan. Its Operation is that of an apply, and Command
	// is the Terraform command that it last ran, such as "state rm", if that is known.
	Edit    bool   `json:"edit,omitempty"`
	Command string `json:"command,omitempty"`
	// LockID is set only when the lock is known to be this run's.
	LockID string `json:"lock_id,omitempty"`
	// LockedBy is a time by which Terraform had the lock. It helps to recognise the lock if the run dies
	// before it learns LockID.
	LockedBy time.Time `json:"locked_by,omitzero"`
	// Beat is when the heartbeat last rose, on the run's own clock.
	Beat time.Time `json:"beat,omitzero"`
	// OutOfSight is true if Terraform runs behind a wrapper, and has not been found among this machine's
	// processes.
	OutOfSight bool `json:"out_of_sight,omitempty"`
	// Base is the state that an apply started from, unless its plan is encrypted.
	Base *Revision `json:"base,omitempty"`
	// MayHaveUnsavedWork is true while the run may have done work that is not in state. Such a record blocks other
	// applies.
	MayHaveUnsavedWork bool `json:"unsettled"`
	// Finished is when the supervisor stopped looking after the run.
	Finished time.Time `json:"finished,omitzero"`
	// Outcome is a safeapply.Outcome, once an apply has finished.
	Outcome string `json:"outcome,omitempty"`
}

// LastBeat returns when the heartbeat last rose. Earlier releases did not record that, so for their
// records it is estimated from the count.
func (r Attempt) LastBeat() time.Time {
	if r.Beat.IsZero() {
		return r.Started.Add(time.Duration(r.Heartbeat) * liveness.HeartbeatInterval)
	}
	return r.Beat
}

// A Revision names one version of a state. The zero value is "no state yet".
type Revision struct {
	Lineage string `json:"lineage"`
	Serial  uint64 `json:"serial"`
}

// SaveAttempt writes an open run's record. known is the version that its owner last
// wrote, which saves a read. The owner always wins: if someone closed the
// record meanwhile, it opens again.
func (l *Ledger) SaveAttempt(ctx context.Context, run Attempt, known store.Version) (store.Version, error) {
	return attemptFormat.Overwrite(ctx, l.store, l.key("open", run.ID), run, known)
}

// CloseAttempt moves an apply among the finished runs, and forgets a plan.
func (l *Ledger) CloseAttempt(ctx context.Context, run Attempt) error {
	return l.closeAttempt(ctx, run, store.Absent)
}

// CloseEdit moves a run that only edited state, such as an import, among the
// finished runs. [Ledger.CloseAttempt] would forget it, as it does a plan.
func (l *Ledger) CloseEdit(ctx context.Context, run Attempt) error {
	if err := l.saveFinished(ctx, run); err != nil {
		return err
	}
	return l.deleteOpen(ctx, run.ID, store.Absent)
}

func (l *Ledger) closeAttempt(ctx context.Context, run Attempt, known store.Version) error {
	if run.Operation == statelock.OperationApply {
		if err := l.saveFinished(ctx, run); err != nil {
			return err
		}
	}
	return l.deleteOpen(ctx, run.ID, known)
}

func (l *Ledger) saveFinished(ctx context.Context, run Attempt) error {
	_, err := attemptFormat.Overwrite(ctx, l.store, l.key("finished", run.ID), run, store.Absent)
	return err
}

func (l *Ledger) deleteOpen(ctx context.Context, id string, known store.Version) error {
	return attemptFormat.DeleteFrom(ctx, l.store, l.key("open", id), known)
}

// OpenAttempts returns the open runs, oldest first.
func (l *Ledger) OpenAttempts(ctx context.Context) ([]Attempt, error) {
	return attemptFormat.All(ctx, l.store, l.key("open"))
}

// OtherOpenAttempts is [Ledger.OpenAttempts] without the run that has the ID self.
func (l *Ledger) OtherOpenAttempts(ctx context.Context, self string) ([]Attempt, error) {
	return attemptFormat.All(ctx, l.store, l.key("open"), l.key("open", self))
}

// FinishedAttempts returns the finished applies that are still kept, oldest first.
func (l *Ledger) FinishedAttempts(ctx context.Context) ([]Attempt, error) {
	return attemptFormat.All(ctx, l.store, l.key("finished"))
}

// HasAttempts reports whether any run on the state is on record.
func (l *Ledger) HasAttempts(ctx context.Context) (bool, error) {
	keys, err := l.store.List(ctx, l.key("open"))
	if err == nil && len(keys) == 0 {
		keys, err = l.store.List(ctx, l.key("finished"))
	}
	return len(keys) > 0, err
}

// Heartbeat reads an open run's heartbeat, for [liveness.HeartbeatProbe].
func (l *Ledger) Heartbeat(ctx context.Context, id string) (int64, error) {
	run, version, err := attemptFormat.Get(ctx, l.store, l.key("open", id))
	if err == nil && version == store.Absent {
		err = fmt.Errorf("run %s: %w", id, ErrClosed)
	}
	return run.Heartbeat, err
}

// ErrClosed means that a run's record is no longer open.
var ErrClosed = errors.New("it has just finished")

// LeftNothing reports whether an open record that is [Attempt.MayHaveUnsavedWork] can be ignored, because its run
// either finished or never started Terraform. An apply journals its plan before it starts Terraform,
// so one with no journal and no process has changed no resource.
func (l *Ledger) LeftNothing(ctx context.Context, run Attempt) (bool, error) {
	// A write that was given up can land after the record has closed.
	if closed, _, err := attemptFormat.Get(ctx, l.store, l.key("finished", run.ID)); err != nil || closed.Outcome != "" && run.Outcome == "" {
		return err == nil, err
	}
	if run.Terraform.PID != 0 || !run.Finished.IsZero() || run.LockID != "" {
		return false, nil
	}
	parts, err := l.store.List(ctx, l.key("journals", run.ID))
	return err == nil && len(parts) == 0, err
}
