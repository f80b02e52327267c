package ledger

import (
	"context"
	"path"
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
	// Provenance is set for an apply, and goes to the audit trail when the record closes.
	Provenance Provenance `json:"provenance,omitzero"`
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
	// JournalEntries is how many entries were in its journal when this was written. It shows if some are lost since.
	JournalEntries int `json:"journal_entries,omitempty"`
	// MayHaveUnsavedWork is true while the attempt may have done work that is not in state.
	// Such a record blocks other applies.
	MayHaveUnsavedWork bool `json:"unsettled"`
	// Finished is when the supervisor stopped looking after the attempt.
	Finished time.Time `json:"finished,omitzero"`
	// Outcome is a safeapply.Outcome, once an apply has finished.
	Outcome string `json:"outcome,omitempty"`
}

// formerHeartbeatInterval is how often the heartbeat rose in releases that did not record when.
const formerHeartbeatInterval = 2 * time.Second

// LastBeat returns when the heartbeat last rose. Earlier releases did not record that, so for their
// records it is estimated from the count.
func (a Attempt) LastBeat() time.Time {
	if a.Beat.IsZero() {
		return a.Started.Add(time.Duration(a.Heartbeat) * formerHeartbeatInterval)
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
	return attemptFormat.Overwrite(ctx, l.store, l.key(openArea, a.ID), a, known)
}

// CloseAttempt moves an apply among the finished attempts, and forgets a plan.
func (l *Ledger) CloseAttempt(ctx context.Context, a Attempt) error {
	l.MarkUntidy() // its run may have left records too
	return l.closeAttempt(ctx, a, store.Absent)
}

func (l *Ledger) closeAttempt(ctx context.Context, a Attempt, known store.Version) error {
	if a.Operation == statelock.OperationApply {
		if err := l.auditApply(ctx, a); err != nil {
			return err
		}
		if err := l.saveFinished(ctx, a); err != nil {
			return err
		}
	}
	return l.deleteOpen(ctx, a.ID, known)
}

func (l *Ledger) saveFinished(ctx context.Context, a Attempt) error {
	l.MarkUntidy()
	_, err := attemptFormat.Overwrite(ctx, l.store, l.key(finishedArea, a.ID), a, store.Absent)
	return err
}

func (l *Ledger) deleteOpen(ctx context.Context, id string, known store.Version) error {
	return attemptFormat.DeleteFrom(ctx, l.store, l.key(openArea, id), known)
}

// OpenAttempts returns the open attempts, oldest first.
func (l *Ledger) OpenAttempts(ctx context.Context) ([]Attempt, error) {
	return l.OtherOpenAttempts(ctx, "")
}

// OtherOpenAttempts is [Ledger.OpenAttempts] without the attempt that has the ID self.
func (l *Ledger) OtherOpenAttempts(ctx context.Context, self string) ([]Attempt, error) {
	open, err := attemptFormat.All(ctx, l.store, l.key(openArea), l.key(openArea, self))
	if len(open) > 0 {
		l.sawOpenAttempt.Store(true)
	}
	return open, err
}

// FinishedAttempts returns the finished applies that are still kept, oldest first.
func (l *Ledger) FinishedAttempts(ctx context.Context) ([]Attempt, error) {
	return findAll(ctx, l, attemptFormat, finishedArea)
}

// HasAttempts reports whether any attempt on the state is on record.
func (l *Ledger) HasAttempts(ctx context.Context) (bool, error) {
	for _, area := range []string{openArea, finishedArea} {
		if names, err := l.listLoose(ctx, area); err != nil || len(names) > 0 {
			return err == nil, err
		}
	}
	x, err := l.readIndex(ctx)
	return len(x.Kept[finishedArea]) > 0, err
}

// LeftNothing reports whether an open record with [Attempt.MayHaveUnsavedWork] can be ignored, because its attempt
// either finished or never started Terraform. An apply journals its plan before it starts Terraform,
// so one with no journal and no process has changed no resource.
func (l *Ledger) LeftNothing(ctx context.Context, a Attempt) (bool, error) {
	// A write that was given up can land after the record has closed.
	closed, err := find(ctx, l, attemptFormat, path.Join(finishedArea, a.ID))
	if err != nil {
		return false, err
	}
	if closed.Outcome != "" && a.Outcome == "" {
		return true, nil
	}
	if a.Terraform.PID != 0 || !a.Finished.IsZero() || a.LockID != "" {
		return false, nil
	}
	parts, err := l.collect(ctx, path.Join(journalArea, a.ID))
	return err == nil && len(parts) == 0, err
}

// FindAttempt reads an attempt, open or finished. Its ID is empty if there is none.
func (l *Ledger) FindAttempt(ctx context.Context, id string) (a Attempt, isOpen bool, err error) {
	// In the order in which a record moves, so that it cannot be missed.
	open, _, err := attemptFormat.Get(ctx, l.store, l.key(openArea, id))
	if err != nil || open.Outcome != "" {
		return open, true, err
	}
	finished, err := find(ctx, l, attemptFormat, path.Join(finishedArea, id))
	if finished.Outcome == "" && open.ID != "" {
		return open, true, err
	}
	return finished, false, err
}
