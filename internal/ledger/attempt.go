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

// An Attempt is the record of one Terraform process. It is open, which means stored under open/, from just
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
	// LockID is set only when the lock is known to be this attempt's.
	LockID string `json:"lock_id,omitempty"`
	// LockedBy is a time by which Terraform had the lock. It helps to recognise the lock if the attempt dies
	// before it learns LockID.
	LockedBy time.Time `json:"locked_by,omitzero"`
	// Beat is when the heartbeat last rose, on the attempt's own clock.
	Beat time.Time `json:"beat,omitzero"`
	// OutOfSight is true if Terraform runs behind a wrapper, and has not been found among this machine's
	// processes.
	OutOfSight bool `json:"out_of_sight,omitempty"`
	// Base is the state that an apply started from, unless its plan is encrypted.
	Base *Revision `json:"base,omitempty"`
	// MayHaveUnsavedWork is true while the attempt may have done work that is not in state.
	// Such a record blocks other applies.
	MayHaveUnsavedWork bool `json:"unsettled"`
	// Finished is when the supervisor stopped looking after the attempt.
	Finished time.Time `json:"finished,omitzero"`
	// Outcome is a safeapply.Outcome, once an apply has finished.
	Outcome string `json:"outcome,omitempty"`
}

// LastBeat returns when the heartbeat last rose. Earlier releases did not record that, so for their
// records it is estimated from the count.
func (a Attempt) LastBeat() time.Time {
	if a.Beat.IsZero() {
		return a.Started.Add(time.Duration(a.Heartbeat) * liveness.HeartbeatInterval)
	}
	return a.Beat
}

// A Revision names one version of a state. The zero value is "no state yet".
type Revision struct {
	Lineage string `json:"lineage"`
	Serial  uint64 `json:"serial"`
}

// SaveAttempt writes an open attempt's record. known is the version that its owner last
// wrote, which saves a read. The owner always wins: if someone closed the
// record meanwhile, it opens again.
func (l *Ledger) SaveAttempt(ctx context.Context, a Attempt, known store.Version) (store.Version, error) {
	return attemptFormat.Overwrite(ctx, l.store, l.key("open", a.ID), a, known)
}

// CloseAttempt moves an apply among the finished attempts, and forgets a plan.
func (l *Ledger) CloseAttempt(ctx context.Context, a Attempt) error {
	return l.closeAttempt(ctx, a, store.Absent)
}

// CloseEdit moves an attempt that only edited state, such as an import, among the
// finished attempts. [Ledger.CloseAttempt] would forget it, as it does a plan.
func (l *Ledger) CloseEdit(ctx context.Context, a Attempt) error {
	if err := l.saveFinished(ctx, a); err != nil {
		return err
	}
	return l.deleteOpen(ctx, a.ID, store.Absent)
}

func (l *Ledger) closeAttempt(ctx context.Context, a Attempt, known store.Version) error {
	if a.Operation == statelock.OperationApply {
		if err := l.saveFinished(ctx, a); err != nil {
			return err
		}
	}
	return l.deleteOpen(ctx, a.ID, known)
}

func (l *Ledger) saveFinished(ctx context.Context, a Attempt) error {
	_, err := attemptFormat.Overwrite(ctx, l.store, l.key("finished", a.ID), a, store.Absent)
	return err
}

func (l *Ledger) deleteOpen(ctx context.Context, id string, known store.Version) error {
	return attemptFormat.DeleteFrom(ctx, l.store, l.key("open", id), known)
}

// OpenAttempts returns the open attempts, oldest first.
func (l *Ledger) OpenAttempts(ctx context.Context) ([]Attempt, error) {
	return attemptFormat.All(ctx, l.store, l.key("open"))
}

// OtherOpenAttempts is [Ledger.OpenAttempts] without the attempt that has the ID self.
func (l *Ledger) OtherOpenAttempts(ctx context.Context, self string) ([]Attempt, error) {
	return attemptFormat.All(ctx, l.store, l.key("open"), l.key("open", self))
}

// FinishedAttempts returns the finished applies that are still kept, oldest first.
func (l *Ledger) FinishedAttempts(ctx context.Context) ([]Attempt, error) {
	return attemptFormat.All(ctx, l.store, l.key("finished"))
}

// HasAttempts reports whether any attempt on the state is on record.
func (l *Ledger) HasAttempts(ctx context.Context) (bool, error) {
	keys, err := l.store.List(ctx, l.key("open"))
	if err == nil && len(keys) == 0 {
		keys, err = l.store.List(ctx, l.key("finished"))
	}
	return len(keys) > 0, err
}

// Heartbeat reads an open attempt's heartbeat, for [liveness.HeartbeatProbe].
func (l *Ledger) Heartbeat(ctx context.Context, id string) (int64, error) {
	a, version, err := attemptFormat.Get(ctx, l.store, l.key("open", id))
	if err == nil && version == store.Absent {
		err = fmt.Errorf("run %s: %w", id, ErrClosed)
	}
	return a.Heartbeat, err
}

// ErrClosed means that an attempt's record is no longer open.
var ErrClosed = errors.New("it has just finished")

// LeftNothing reports whether an open record with [Attempt.MayHaveUnsavedWork] can be ignored, because its attempt
// either finished or never started Terraform. An apply journals its plan before it starts Terraform,
// so one with no journal and no process has changed no resource.
func (l *Ledger) LeftNothing(ctx context.Context, a Attempt) (bool, error) {
	// A write that was given up can land after the record has closed.
	closed, _, err := attemptFormat.Get(ctx, l.store, l.key("finished", a.ID))
	if err != nil {
		return false, err
	}
	if closed.Outcome != "" && a.Outcome == "" {
		return true, nil
	}
	if a.Terraform.PID != 0 || !a.Finished.IsZero() || a.LockID != "" {
		return false, nil
	}
	parts, err := l.store.List(ctx, l.key("journals", a.ID))
	return err == nil && len(parts) == 0, err
}

// FindAttempt reads an attempt, open or finished. Its ID is empty if there is none.
func (l *Ledger) FindAttempt(ctx context.Context, id string) (a Attempt, isOpen bool, err error) {
	// In the order in which a record moves, so that it cannot be missed.
	open, _, err := attemptFormat.Get(ctx, l.store, l.key("open", id))
	if err != nil || open.Outcome != "" {
		return open, true, err
	}
	finished, _, err := attemptFormat.Get(ctx, l.store, l.key("finished", id))
	if finished.Outcome == "" && open.ID != "" {
		return open, true, err
	}
	return finished, false, err
}
