package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// recordTimeout bounds the writes that follow a change, which cannot be cancelled.
const recordTimeout = 30 * time.Second

// examineAtRest is examine for a step that acts on the evidence. It refuses
// while anything may write, since the evidence would then be out of date.
func (r *Reconciler) examineAtRest(ctx context.Context) (*incident, error) {
	in, err := r.identify(ctx)
	if err != nil {
		return nil, err
	}
	status, err := r.runner.Status(ctx) // refuses a backend whose locking is off
	if err != nil {
		return nil, err
	}
	if status.Locked && (status.Verdict == liveness.Dead || !onlyReads(status.Lock.Operation)) {
		return nil, fmt.Errorf("%w: %s. Let it finish or, if it has ended, run `tfsafe unlock`", safeapply.ErrLocked, status)
	}
	if err := in.gather(ctx); err != nil {
		return nil, err
	}
	return in, refuseIfActive(in.active)
}

func onlyReads(operation statelock.Operation) bool {
	return operation == statelock.OperationPlan || operation == statelock.OperationInspect
}

func refuseIfActive(runs []ledger.Run) error {
	if len(runs) == 0 {
		return nil
	}
	return ErrApplyRunning.because("let run %s by %s finish first", runs[0].ID, runs[0].Who)
}

func (in *incident) by() string { return cmp.Or(in.opts.By, proc.Who()) }

func (in *incident) audit(ctx context.Context, entry ledger.AuditEntry) (string, error) {
	entry.By = in.by()
	return in.ledger.Audit(ctx, entry)
}

// change audits a decision, carries it out, and audits the result. write gets
// the time that it may wait for the lock.
func (in *incident) change(ctx context.Context, decision ledger.AuditEntry, write func(lockTimeout time.Duration) error) error {
	lockTimeout, err := in.lockTimeout(ctx)
	if err != nil {
		return err
	}
	id, err := in.audit(ctx, decision)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	result := ledger.AuditEntry{Action: decision.Action + "_result", Decision: id, Detail: "done"}
	if err = write(lockTimeout); err != nil {
		result.Detail = "failed, and may or may not have taken effect" // the error may quote a secret
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	if _, auditErr := in.audit(ctx, result); auditErr != nil && err == nil {
		return fmt.Errorf("the change was made, but: %w", auditErr)
	}
	return classifyLockFailure(err)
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
	failure, ok := errors.AsType[*terraform.LockError](err)
	switch {
	case !ok:
	case failure.Diagnosis.Releasing:
		return fmt.Errorf("%w: %w", safeapply.ErrUnlockFailed, err)
	case failure.Diagnosis.Kind == statelock.Contention:
		return fmt.Errorf("%w: %w. See `tfsafe status`, then run this step again", safeapply.ErrLocked, err)
	case failure.Diagnosis.Kind == statelock.Permission:
		return fmt.Errorf("%w: %w", safeapply.ErrLockDenied, err)
	}
	return err
}
