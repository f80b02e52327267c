package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// The names that Terraform's locks give to recovery's writes. An import's lock has none of its own.
const (
	operationPush   statelock.Operation = "state-push"
	operationImport statelock.Operation = "OperationTypeInvalid"
)

func (in *incident) by() string { return cmp.Or(in.opts.By, proc.Who()) }

func (in *incident) audit(ctx context.Context, entry ledger.AuditEntry) (string, error) {
	entry.By = in.by()
	return in.ledger.Audit(ctx, entry)
}

// change queues like any writer, audits a decision, carries it out, and audits the result.
func (in *incident) change(ctx context.Context, operation statelock.Operation, decision ledger.AuditEntry, write func(*tfcli.Edit) error) error {
	lockTimeout, err := in.lockTimeout(ctx)
	if err != nil {
		return err
	}
	job := attempt.Job{Session: in.site, Listener: in.out, Origin: *cmp.Or(in.opts.Runner.Origin, new(liveness.DetectOrigin(in.tf.Getenv)))}
	leave, err := wait.New(wait.Config{Judge: in.judge(), Listener: in.out, PerHolder: lockTimeout, Overall: lockTimeout}).Turn(ctx, "", job.Origin)
	if err != nil {
		return classifyLockFailure(err)
	}
	defer leave()

	id, err := in.audit(ctx, decision)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	result := ledger.AuditEntry{Action: decision.Action + "_result", Decision: id, Detail: "done"}
	run, edit := job.NewRecord(operation), &tfcli.Edit{LockTimeout: lockTimeout}
	if err = in.onRecord(ctx, job, &run, func() error { return write(edit) }); err != nil {
		result.Detail = "failed, and may or may not have taken effect" // the error may quote a secret
	}
	ctx = context.WithoutCancel(ctx)
	if _, auditErr := in.audit(ctx, result); auditErr != nil && err == nil {
		err = fmt.Errorf("the change was made, but: %w", auditErr)
	}
	if err = classifyLockFailure(err); edit.LeftLock {
		return errors.Join(err, in.clearOwnLock(ctx, run))
	}
	return err
}

// onRecord keeps a run record and a heartbeat, by which others see that the lock's holder is alive.
func (in *incident) onRecord(ctx context.Context, job attempt.Job, run *ledger.Attempt, write func() error) error {
	recorder, err := job.Open(ctx, *run)
	if err != nil {
		return err
	}
	err = write()
	recorder.Stop()
	*run = recorder.Attempt()
	if run.Finished, run.Outcome = time.Now().UTC(), string(safeapply.Applied); err != nil {
		run.Outcome = string(safeapply.Failed)
	}
	in.site.Persist(ctx, "close the run record", func(ctx context.Context) error { return in.ledger.CloseEdit(ctx, *run) })
	return err
}

// clearOwnLock removes a lock that the run's Terraform failed to release, so that the next
// step does not wait for it. It was never released, so nobody else can have taken it.
func (in *incident) clearOwnLock(ctx context.Context, run ledger.Attempt) (err error) {
	judge := in.judge()
	var lock *statelock.Lock
	if judge.Session, err = in.site.OrContending(ctx); err == nil {
		lock, err = judge.Session.Inspect(ctx)
	}
	if err == nil && (lock == nil || holder.RulesOut(lock, run) || lock.Created.After(run.Finished)) {
		in.out.Warn("Terraform said that it could not release its lock, but no lock that is known to be its own is there now.")
		return nil
	}
	if err == nil {
		ended := liveness.Evidence{Probe: "run record", Subject: liveness.Process, Verdict: liveness.Dead, Summary: "the Terraform of run " + run.ID + " failed to release it, and exited"}
		_, err = judge.Unlock(ctx, &holder.Finding{Lock: lock, Report: liveness.Report{Verdict: liveness.Dead, Evidence: []liveness.Evidence{ended}}}, holder.Removal{By: in.by()})
	}
	if err != nil {
		return fmt.Errorf("%w: Terraform left its lock behind, and removing it failed too: %w. Remove it (`tfsafe status`, then `tfsafe unlock`), and run this step again",
			safeapply.ErrUnlockFailed, err)
	}
	in.out.Warn("Terraform could not release its lock (ID %s), so tfsafe has removed it.", lock.ID)
	return nil
}

func (in *incident) lockTimeout(ctx context.Context) (time.Duration, error) {
	if given := in.opts.Runner.LockTimeout; given != 0 {
		return max(given, 0), nil
	}
	history, err := locktimeout.New(in.store, &in.opts.Runner.Timeouts)
	if err != nil {
		return 0, err
	}
	measured, err := history.Recommend(ctx, in.state)
	return measured.Timeout, err
}

func classifyLockFailure(err error) error {
	failure, isLock := errors.AsType[*tfcli.LockError](err)
	switch _, gaveUp := errors.AsType[*wait.GaveUpError](err); {
	case gaveUp, isLock && !failure.Diagnosis.Releasing && failure.Diagnosis.Kind == statelock.Contention:
		return fmt.Errorf("%w: %w. See who is in the way (`tfsafe status`), then run this step again", safeapply.ErrLocked, err)
	case isLock && failure.Diagnosis.Releasing:
		return fmt.Errorf("%w: %w", safeapply.ErrUnlockFailed, err)
	case isLock && failure.Diagnosis.Kind == statelock.Permission:
		return fmt.Errorf("%w: %w", safeapply.ErrLockDenied, err)
	}
	return err
}
