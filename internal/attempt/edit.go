package attempt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// An Edit is a write to state that has no plan, such as an import or a push.
type Edit struct {
	// Decision is audited before the write, and its result afterwards.
	Decision ledger.AuditEntry
	// Excused are the IDs of holds that do not stop it.
	Excused []string
	// IsRecovery is true for a step of recovery. That keeps its own copy of the state, and belongs to no change.
	IsRecovery bool
	// Migration is set if the state is one end of a migration.
	Migration MigrationEnd
	// Deletes is true if it deletes the state's workspace.
	Deletes bool
	// Do is called at most once.
	Do func(context.Context, *tfcli.Editor) error
}

// An EditReport is how an edit ended.
type EditReport struct {
	Report
	// StateCopy is the store's key for the state as it was, if one was kept.
	StateCopy string
	// Err is what Do returned. It may hold secrets.
	Err error
}

// On http, reading the lock takes it for a moment, and nothing shows when an edit is about to ask for
// it. outlastInspection gives Terraform two more tries.
const outlastInspection = 4 * time.Second

// Edit waits for the lock and makes an edit. After an error, it has not begun.
func (j *Job) Edit(ctx context.Context, e Edit) (EditReport, error) {
	writers := wait.Writers{WaitFor: true, Excused: e.Excused}
	return untilLocked(ctx, j, writers, writers, func(lockTimeout time.Duration) (EditReport, *lostRace, error) {
		if j.Session.State.Backend == statelock.HTTP {
			lockTimeout = max(lockTimeout, outlastInspection)
		}
		c := &edit{Edit: e, terraform: j.Terraform, state: j.Session.State}
		report, race, err := j.write(ctx, c, e.Excused, lockTimeout)
		return EditReport{Report: report, StateCopy: c.stateCopy, Err: c.exit.Err}, race, err
	})
}

// An edit is the [change] that carries out an [Edit].
type edit struct {
	Edit
	terraform Terraform
	state     statelock.State

	// before is the state as it was, or nil.
	before []byte
	// summary is what the record of what is deployed needs of it, or nil if it could not be read.
	summary               *deployed.State
	stateCopy, decisionID string
	exit                  tfcli.EditExit
}

func (e *edit) describe(rec *ledger.Attempt) { rec.Edit = true }

func (e *edit) prepare(ctx context.Context, a *attempt, check func() error) (err error) {
	if err := check(); err != nil {
		return err
	}
	a.migration = e.Migration
	decision := e.Decision
	decision.Change = a.Change
	if !e.IsRecovery {
		// The empty address stands for every resource.
		if err := a.Session.ChangeLocks.Check(ctx, a.Change, a.Session.Target(), ""); err != nil {
			return err
		}
		if err := e.copyState(ctx, a); err != nil {
			return fmt.Errorf("nothing was changed, since no copy of the state could be kept first: %w", err)
		}
		decision.Detail += " (run " + a.id + "); " + e.describeCopy()
		if len(e.Excused) > 0 {
			decision.Detail += "; despite hold " + strings.Join(e.Excused, ", ")
		}
	}
	e.summary = e.summarize(ctx, a)
	// An attempt with neither a process nor a journal is taken never to have started.
	if err := a.record.Intend(ctx, []ledger.Entry{}); err != nil {
		return err
	}
	e.decisionID, err = a.Session.Ledger.Audit(ctx, decision)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	return nil
}

func (e *edit) summarize(ctx context.Context, a *attempt) *deployed.State {
	if state, err := tfstate.ParseOutline(e.before); e.before != nil && err == nil {
		return new(deployed.StateOf(state))
	}
	summary, _ := a.Session.Summary(ctx) // a state that cannot be read may be what the edit mends
	return summary
}

func (e *edit) describeCopy() string {
	if e.stateCopy == "" {
		return "no copy of the state was kept"
	}
	return "the state before it is at " + e.stateCopy
}

// copyState keeps the state in the store, unless there is none or it may not be stored.
func (e *edit) copyState(ctx context.Context, a *attempt) (err error) {
	if a.Terraform.MayEncryptState() {
		a.Listener.Warn("No copy of the state is kept, since it may be encrypted and could only be read decrypted. " +
			"Rely on the backend's own versions.")
		return nil
	}
	e.before, err = a.pullState(ctx)
	if err != nil || e.before == nil {
		return err
	}
	a.record.Update(func(rec *ledger.Attempt) { rec.Base = revisionOf(e.before) })
	e.stateCopy, err = a.Session.Ledger.SaveSnapshot(ctx, ledger.Snapshot{RunID: a.id, Data: e.before})
	if local := a.Session.Ledger.LocalSecrets(); err == nil && local != nil {
		a.Listener.Warn("The store lacks the state's encryption, so the copy of the state stays on this machine, under %s.", local)
	}
	return err
}

func revisionOf(state []byte) *ledger.Revision {
	header := tfstate.ReadHeader(state)
	return &ledger.Revision{Lineage: header.Lineage, Serial: header.Serial}
}

func (e *edit) run(ctx context.Context, lockTimeout time.Duration, w tfcli.Watcher) (err error) {
	e.exit, err = e.terraform.Edit(ctx, tfcli.EditArgs{State: e.state, LockTimeout: lockTimeout, Do: e.Do}, w)
	return err
}

func (e *edit) judge(ctx context.Context, a *attempt, seen observed) outcome.Write {
	facts := outcome.EditFacts{EditExit: e.exit, Cancelled: seen.cancelled, LostLock: seen.lock.lost, ErroredState: seen.unsaved.failed}
	// A migration says nothing if it cannot release a lock, so the lock itself is read.
	var lock *statelock.Lock
	if a.Session.Inspector != nil {
		var err error
		lock, err = a.Session.Inspect(ctx)
		if err != nil {
			a.Listener.Warn("Could not check that Terraform released the lock: %v", err)
		}
	}
	admitted := slices.ContainsFunc(e.exit.LockFailures, func(d statelock.Diagnosis) bool { return d.Releasing && !d.Lost })
	facts.LeftLock = lock != nil && a.tieEditLock(ctx, lock, admitted) != holder.No
	if e.Migration != "" && e.exit.Err == nil && !facts.LeftLock && a.canLoseLock() {
		facts.LostLock = facts.LostLock || e.metAnotherWriter(ctx, a, lock, seen.lock.stateAtRelease)
	}
	// Terraform ignores a failure to unlock a workspace, and deletes it under whoever has the lock.
	if e.Deletes && e.exit.Err == nil && !facts.LeftLock && lock != nil && holder.MayWrite(lock) {
		facts.LostLock = true
	}
	return outcome.Edit(facts)
}

func (e *edit) undo(ctx context.Context, a *attempt) {
	if e.decisionID != "" {
		e.auditResult(ctx, a, outcome.Failed)
	}
}

func (e *edit) finish(ctx context.Context, a *attempt, report Report) {
	e.auditResult(ctx, a, report.Kind)
	s := a.Session
	switch {
	case len(report.Holds) > 0: // the state is in doubt, and recovery will record it
	case e.Deletes && report.Kind.Complete():
		s.Persist(ctx, "forget what was deployed", func(ctx context.Context) error { return deployed.Clear(ctx, s.Store, s.State.Key()) })
	default:
		after, _ := s.Summary(ctx) // the record copes with not knowing
		a.recordDeployed(ctx, func(r deployed.Record) deployed.Record { return r.Wrote(*cmp.Or(e.summary, &r.State), after) })
	}
}

// auditResult leaves out the edit's error, which may quote a secret.
func (e *edit) auditResult(ctx context.Context, a *attempt, kind outcome.Kind) {
	result := ledger.AuditEntry{
		Action: e.Decision.Action + "_result", By: e.Decision.By, Decision: e.decisionID,
		Result: ledger.Result(kind), Detail: string(kind),
	}
	a.Session.Persist(ctx, "record the result in the audit trail", func(ctx context.Context) error {
		_, err := a.Session.Ledger.Audit(ctx, result)
		return err
	})
}
