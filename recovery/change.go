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
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// The names that Terraform's locks give to recovery's writes.
const (
	operationPush   statelock.Operation = "state-push"
	operationImport                     = evidence.OperationImport
)

// A writeFunc makes one change. It runs every Terraform command on the state through tf.
type writeFunc func(tf *tfcli.CLI, edit *tfcli.Edit) error

// change queues like any writer, audits a decision, carries it out, and audits the result.
func (in *incident) change(ctx context.Context, operation statelock.Operation, decision ledger.AuditEntry, write writeFunc) error {
	lockTimeout, err := in.lockTimeout(ctx)
	if err != nil {
		return err
	}
	origin := cmp.Or(in.opts.Runner.Origin, new(liveness.DetectOrigin(in.site.Terraform.Getenv)))
	job := attempt.Job{Session: in.session, Listener: in.out, Origin: *origin}
	waiter := wait.New(wait.Config{Judge: in.judge(), Listener: in.out, PerHolder: lockTimeout, Overall: lockTimeout})
	leave, err := waiter.Turn(ctx, "", job.Origin)
	if err != nil {
		return classifyLockFailure(err)
	}
	defer leave()

	id, err := in.audit(ctx, decision)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	result := ledger.AuditEntry{Action: decision.Action + "_result", Decision: id, Detail: "done"}
	run := job.NewRecord(operation)
	edit := &tfcli.Edit{LockTimeout: lockTimeout}
	if err = in.onRecord(ctx, job, &run, func() error { return write(in.site.Terraform, edit) }); err != nil {
		result.Detail = "failed, and may or may not have taken effect" // the error may quote a secret
	}
	ctx = context.WithoutCancel(ctx)
	if _, auditErr := in.audit(ctx, result); auditErr != nil && err == nil {
		err = fmt.Errorf("the change was made, but: %w", auditErr)
	}
	err = classifyLockFailure(err)
	if edit.LeftLock {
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
	run.Finished = time.Now().UTC()
	run.Outcome = string(safeapply.Applied)
	if err != nil {
		run.Outcome = string(safeapply.Failed)
	}
	in.session.Persist(ctx, "close the run record", func(ctx context.Context) error { return in.site.Ledger.CloseEdit(ctx, *run) })
	return err
}

// clearOwnLock removes a lock that the run's Terraform failed to release, so that the next
// step does not wait for it. It was never released, so nobody else can have taken it.
func (in *incident) clearOwnLock(ctx context.Context, run ledger.Attempt) (err error) {
	judge := in.judge()
	var lock *statelock.Lock
	judge.Session, err = in.session.OrContending(ctx)
	if err == nil {
		lock, err = judge.Session.Inspect(ctx)
	}
	if err == nil && (lock == nil || holder.RulesOut(lock, run) || lock.Created.After(run.Finished)) {
		in.out.Warn("Terraform said that it could not release its lock, but no lock that is known to be its own is there now.")
		return nil
	}
	if err == nil {
		summary := "the Terraform of run " + run.ID + " failed to release it, and exited"
		ended := liveness.Evidence{Probe: "run record", Subject: liveness.Process, Verdict: liveness.Dead, Summary: summary}
		report := liveness.Report{Verdict: liveness.Dead, Evidence: []liveness.Evidence{ended}}
		_, err = judge.Unlock(ctx, &holder.Finding{Lock: lock, Report: report}, holder.Removal{By: in.by()})
	}
	if err != nil {
		return StepUnlock.errorf("%w: Terraform left its lock behind, and removing it failed too: %w. Remove it, and run this step again",
			safeapply.ErrUnlockFailed, err)
	}
	in.out.Warn("Terraform could not release its lock (ID %s), so tfsafe has removed it.", lock.ID)
	return nil
}

func (in *incident) lockTimeout(ctx context.Context) (time.Duration, error) {
	if given := in.opts.Runner.LockTimeout; given != 0 {
		return max(given, 0), nil
	}
	timeouts, err := locktimeout.New(in.site.Store, &in.opts.Runner.Timeouts)
	if err != nil {
		return 0, err
	}
	measured, err := timeouts.Recommend(ctx, in.site.State)
	return measured.Timeout, err
}

func classifyLockFailure(err error) error {
	failure, isLock := errors.AsType[*tfcli.LockError](err)
	_, gaveUp := errors.AsType[*wait.GaveUpError](err)
	switch {
	case gaveUp, isLock && !failure.Diagnosis.Releasing && failure.Diagnosis.Kind == statelock.Contention:
		return StepStatus.errorf("%w: %w. See who is in the way, then run this step again", safeapply.ErrLocked, err)
	case isLock && failure.Diagnosis.Releasing:
		return fmt.Errorf("%w: %w", safeapply.ErrUnlockFailed, err)
	case isLock && failure.Diagnosis.Kind == statelock.Permission:
		return fmt.Errorf("%w: %w", safeapply.ErrLockDenied, err)
	}
	return err
}
