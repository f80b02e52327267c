package safeapply

import (
	"context"
	"errors"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// explain turns the errors of the internal packages into this one's. Others pass through.
func (c *call) explain(ctx context.Context, err error) error {
	if held, ok := errors.AsType[*holder.HeldError](err); ok {
		return &HoldError{Holds: holdsOf(held.Holds)}
	}
	if refused, ok := errors.AsType[*deployed.RefusedError](err); ok {
		return &PlanError{Reason: Refusal(refused.Reason), RollbackFrom: refused.RollbackFrom, detail: errors.New(refused.Error())}
	}
	if gaveUp, ok := errors.AsType[*wait.GaveUpError](err); ok {
		return c.explainWait(ctx, gaveUp)
	}
	if failed, ok := errors.AsType[*holder.RemovalError](err); ok {
		return c.explainRemoval(ctx, failed.Finding, failed.Err)
	}
	if failed, ok := errors.AsType[*tfcli.LockError](err); ok && failed.Diagnosis.Kind == statelock.Permission {
		return &LockError{Kind: statelock.Permission, detail: failed.Diagnosis.Message}
	}
	switch {
	case wraps[*PlanError](err):
	case errors.Is(err, tfcli.ErrRepointed):
		return refusePlan(ErrOtherState, "%w, while this waited for %s; try again where it belongs", err, c.session.State)
	case errors.Is(err, attempt.ErrPlanUsed):
		return refusePlan(ErrPlanUsed, "%w; plan again", err)
	case errors.Is(err, attempt.ErrPlanStale):
		return refusePlan(ErrPlanStale, "%w; plan again", err)
	case errors.Is(err, changelock.ErrSuperseded):
		return refusePlan(ErrPlanStale, "%w", err)
	}
	return err
}

func lockErrorOf(gaveUp *wait.GaveUpError) *LockError {
	failure := &LockError{Kind: statelock.Contention, Lock: gaveUp.Lock, detail: gaveUp.Error()}
	if gaveUp.Waited > 0 {
		failure.detail += " after " + plain.Duration(gaveUp.Waited)
	}
	return failure
}

func (c *call) explainWait(ctx context.Context, gaveUp *wait.GaveUpError) error {
	failure := lockErrorOf(gaveUp)
	if f := gaveUp.Finding; f != nil {
		failure.Lock = f.Lock
		failure.Status = c.statusOf(ctx, f)
		c.addProgress(ctx, failure.Status, f)
		_ = c.addSurroundings(ctx, failure.Status) // holds and queue are extras, and must not hide the lock error
	}
	return failure
}

// failureToStart explains a plan that failed, or an apply that did so before any work.
func failureToStart(ctx context.Context, command string, end outcome.Ending) error {
	d := end.Acquiring
	switch {
	case ctx.Err() != nil:
	case d != nil && d.Kind == statelock.Permission:
		return &LockError{Kind: d.Kind, detail: d.Message}
	case end.Refusal == outcome.StalePlan:
		return refusePlan(ErrPlanStale, "the state has changed since it was made; plan again")
	case end.Refusal == outcome.OtherLineage:
		return refusePlan(ErrOtherLineage, "the state was replaced by one of another lineage since it was made; find out why before planning again")
	case end.Refusal == outcome.OtherVariables:
		return refusePlan(ErrOtherVariables, "it was made with other values of its variables; apply it with the same, or plan again")
	case end.Refusal == outcome.RemoteExecution:
		return ErrRemoteExecution
	}
	return failureOf(ctx, command, end)
}

func failureOf(ctx context.Context, command string, end outcome.Ending) *TerraformError {
	var diagnostics []Diagnostic
	for _, d := range end.Errors {
		diagnostics = append(diagnostics, diagnosticOf(&d))
	}
	failure := newTerraformError(ctx, command, end.Exit, diagnostics)
	if end.Interrupts > 0 && ctx.Err() == nil {
		failure.causes = append(failure.causes, context.Canceled) // by a signal that we never saw
	}
	if end.Exit.Killed || end.UnlockFailed {
		failure.causes = append(failure.causes, ErrUnlockFailed)
	}
	return failure
}

func incidentOf(report attempt.Report) *IncidentError {
	return &IncidentError{Outcome: Outcome(report.Kind), RunID: report.RunID, SavedState: report.Rescue.Path, detail: report.Doubt + report.Rescue.Report}
}
