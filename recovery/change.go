package recovery

import (
	"context"
	"errors"
	"slices"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/safeapply"
)

// change makes one write to state, under the same guards as any other. Only the holds that the step examined are excused.
func (in *incident) change(ctx context.Context, decision ledger.AuditEntry, write func(context.Context, *tfcli.Editor) error) error {
	var excused []string
	for _, hold := range slices.Concat(in.ev.Holds, in.ev.ManualHolds) {
		excused = append(excused, hold.ID)
	}
	decision = in.sign(decision)
	report, err := in.call.Edit(ctx, attempt.Edit{Decision: decision, Excused: excused, IsRecovery: true, Do: write})
	if report.UnlockFailed && len(report.Holds) == 0 {
		return errors.Join(report.Err, in.clearOwnLock(context.WithoutCancel(ctx), report.RunID))
	}
	return err
}

// clearOwnLock removes a lock that the step's Terraform failed to release, so that the next step does not wait for it.
func (in *incident) clearOwnLock(ctx context.Context, runID string) error {
	s := in.site
	judge, found, err := in.judgeLock(ctx)
	if err == nil && (found.Attempt == nil || found.Attempt.ID != runID) {
		s.Warn("Terraform said that it could not release its lock, but no lock that is known to be its own is there now.")
		return nil
	}
	if err == nil {
		err = judge.Release(ctx, found.Lock, runID)
	}
	if err != nil {
		return StepUnlock.errorf("%w: Terraform left its lock behind, and removing it failed too: %w. Remove it, and run this step again",
			safeapply.ErrUnlockFailed, err)
	}
	s.Warn("Terraform could not release its lock (ID %s), so tfsafe has removed it.", found.Lock.ID)
	return nil
}
