package safeapply

import (
	"cmp"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/deployed"
)

// A Refusal is why a plan was not applied, or a lock not removed. Its text is a
// stable code; the [PlanError] or [UnlockError] around it explains.
type Refusal string //nolint:errname // its values are the errors

func (r Refusal) Error() string { return string(r) }

// explained and with allow for an error that a test made by hand, which has no detail.
func (r Refusal) explained(detail error) string {
	if detail == nil {
		return cmp.Or(string(r), "no reason was given")
	}
	return detail.Error()
}

func (r Refusal) with(detail error) []error {
	if detail == nil {
		return []error{r}
	}
	return []error{r, detail}
}

// Why a plan cannot be applied.
const (
	ErrNoManifest        Refusal = "no_manifest"
	ErrPlanAltered       Refusal = "plan_altered"
	ErrPlanUsed          Refusal = "plan_used"
	ErrPlanStale         Refusal = "plan_stale"
	ErrOtherLineage      Refusal = "other_lineage"
	ErrOtherState        Refusal = "other_state"
	ErrOtherWorkspace    Refusal = "other_workspace"
	ErrOtherVersion      Refusal = "other_version"
	ErrOtherDependencies Refusal = "other_dependencies"
	ErrOtherChange       Refusal = "other_change"
	ErrOtherVariables    Refusal = "other_variables"
	// ErrFileChanged means that a file in [PlanOptions.Bind] has changed or is missing.
	ErrFileChanged Refusal = "file_changed"
	// ErrUpstreamChanged means that outputs of a root module in [PlanOptions.After]
	// have changed. Its error also matches [ErrPlanStale].
	ErrUpstreamChanged Refusal = "upstream_changed"
	// ErrUpstreamEmpty means that such a root module has not been applied.
	ErrUpstreamEmpty Refusal = "upstream_empty"
	// ErrUpstreamUnsettled means that such a root module is being applied, or has an incident.
	ErrUpstreamUnsettled Refusal = "upstream_unsettled"
	// ErrUnreadable means that Terraform's output was altered or cut short, as by a wrapper.
	ErrUnreadable Refusal = "unreadable_output"
)

// Why a plan would undo what is deployed. See [Options.RollbackFrom].
const (
	// ErrOlderCommit means that its commit is older than the deployed one.
	ErrOlderCommit = Refusal(deployed.OlderCommit)
	// ErrUndoesLastApply means that its commit lacks the deployed one, and it deletes what that created.
	ErrUndoesLastApply = Refusal(deployed.UndoesLastApply)
	// ErrOtherRoot means that it comes from another root module, and destroys every resource.
	ErrOtherRoot = Refusal(deployed.OtherRoot)
)

// Why [Policy] or [Options.Approve] refuses a plan.
const (
	ErrPlanTooOld       Refusal = "plan_too_old"
	ErrUnexpectedDigest Refusal = "unexpected_digest"
	ErrUnexpectedCommit Refusal = "unexpected_commit"
	ErrTooManyDestroys  Refusal = "too_many_destroys"
	ErrProtected        Refusal = "protected"
	ErrRecreates        Refusal = "recreates"
	ErrUnknownAction    Refusal = "unknown_action"
	ErrNotApproved      Refusal = "not_approved"
)

// Why a lock stays.
const (
	ErrHolderAlive      Refusal = "holder_alive"
	ErrNeedsAttestation Refusal = "needs_attestation"
	ErrOtherLock        Refusal = "other_lock"
	ErrNotRemovable     Refusal = "not_removable"
	ErrOtherStore       Refusal = "other_store"
	ErrLeftoverPlugins  Refusal = "leftover_plugins"
)

// A PlanError means that a plan was refused before anything changed.
type PlanError struct {
	Reason Refusal
	// RollbackFrom, if set, is the [Options.RollbackFrom] that would excuse it.
	RollbackFrom string
	detail       error
}

func refusePlan(reason Refusal, format string, args ...any) *PlanError {
	return &PlanError{Reason: reason, detail: fmt.Errorf(format, args...)}
}

func (e *PlanError) Error() string { return "plan refused: " + e.Reason.explained(e.detail) }

// Unwrap returns the reason, and any error behind it, such as the approval hook's.
func (e *PlanError) Unwrap() []error { return e.Reason.with(e.detail) }

// An UnlockError means that a lock was left in place on purpose.
type UnlockError struct {
	Reason Refusal
	// Status is what the refusal was based on.
	Status *Status
	detail error
}

func refuseUnlock(reason Refusal, status *Status, format string, args ...any) *UnlockError {
	return &UnlockError{Reason: reason, Status: status, detail: fmt.Errorf(format, args...)}
}

func (e *UnlockError) Error() string { return "unlock refused: " + e.Reason.explained(e.detail) }

// Unwrap returns the reason, and any error behind it.
func (e *UnlockError) Unwrap() []error { return e.Reason.with(e.detail) }
