package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

var (
	// ErrBinary means that the binary is missing, or older than Terraform 1.5 or OpenTofu 1.6.
	ErrBinary = tfcli.ErrBinary
	// ErrUnsafeArgs means that TF_CLI_ARGS* holds a flag, such as -state, that defeats a promise.
	ErrUnsafeArgs = tfcli.ErrUnsafeArgs
	// ErrNoWorkspace means that the workspace does not exist. See [PlanOptions.CreateWorkspace].
	ErrNoWorkspace = session.ErrNoWorkspace
	// ErrBackendChanged means that the backend block was edited since the directory was initialised.
	ErrBackendChanged = tfcli.ErrBackendChanged
	// ErrRemoteExecution means that the workspace runs its plans in HCP Terraform.
	ErrRemoteExecution = errors.New("this workspace uses remote execution, which queues and guards its own runs; apply there, or set its execution mode to local")

	// ErrLocked matches a [LockError] for contention.
	ErrLocked = errors.New("the state is locked")
	// ErrHolderDead matches a [LockError] whose holder is proven dead.
	ErrHolderDead = errors.New("the lock's holder is dead")
	// ErrLockDenied matches a [LockError] for refused credentials.
	ErrLockDenied = errors.New("these credentials may not take the state lock")

	// ErrOnHold matches a [HoldError].
	ErrOnHold = errors.New("applies are on hold")
)

// Each of these matches an [IncidentError].
var (
	ErrLockLost       = errors.New("the lock was taken away during the apply, so state may have been overwritten")
	ErrStateNotSaved  = errors.New("the apply could not save its state")
	ErrOutcomeUnknown = errors.New("the apply ended without saving its work, and its outcome is unknown")
)

// Each of these matches a [TerraformError].
var (
	ErrStateFormat  = errors.New("this binary cannot read the state's format; use the release that wrote it, or a later one")
	ErrUnlockFailed = errors.New("the state lock was not released; check its status")
)

// A LockError means that a call never got the lock, and changed nothing.
type LockError struct {
	// Kind is [statelock.Contention] or [statelock.Permission].
	Kind statelock.Failure
	// Lock is the holder's record. It is nil if the backend does not say, or if
	// what was in the way was a run that held no lock just then.
	Lock *statelock.Lock
	// Status is what was known when the wait ended. It may be nil.
	Status *Status

	detail string
}

func (e *LockError) Error() string {
	isLocked := e.Status != nil && e.Status.Locked
	switch {
	case e.Kind == statelock.Permission:
		return withDetail(ErrLockDenied, e.detail) + ". Waiting or unlocking will not help; fix the credentials or their permissions"
	case e.Is(ErrHolderDead) && isLocked:
		return fmt.Sprintf("%s. Remove the lock, or turn reclaim on", e.Status)
	case isLocked:
		return fmt.Sprintf("%s: %s. Wait longer, or check its status", cmp.Or(e.detail, ErrLocked.Error()), e.Status)
	}
	return withDetail(ErrLocked, e.detail) + ". Wait longer, or check its status"
}

// withDetail allows for an error that a test made by hand, which has none.
func withDetail(err error, detail string) string {
	if detail == "" {
		return err.Error()
	}
	return err.Error() + ": " + detail
}

// Is matches [ErrLocked], [ErrHolderDead] and [ErrLockDenied].
func (e *LockError) Is(target error) bool {
	if e.Kind == statelock.Permission {
		return target == ErrLockDenied
	}
	return target == ErrLocked || target == ErrHolderDead && e.Status != nil && e.Status.Verdict == liveness.Dead
}

// A HoldError means that an apply did not start, because of holds.
type HoldError struct {
	Holds []Hold
}

func (e *HoldError) Error() string {
	if len(e.Holds) == 0 {
		return ErrOnHold.Error()
	}
	var next string
	var holds []string
	for _, hold := range e.Holds {
		holds = append(holds, hold.String())
		switch {
		case hold.Cause == HoldStateLost:
			next = "Restore the state, starting with a recovery report, or accept it as it is by lifting hold " + plain.Line(hold.ID)
		case hold.Cause != HoldManual:
			next = "Work may be missing from state; start with a recovery report"
		case next == "":
			next = "Ask its owner, or lift hold " + plain.Line(hold.ID)
		}
	}
	return fmt.Sprintf("%v: %s. %s", ErrOnHold, strings.Join(holds, "; "), next)
}

// Unwrap returns [ErrOnHold].
func (e *HoldError) Unwrap() error { return ErrOnHold }

// An IncidentError means that work may be missing from state. Applies stay
// blocked until package recovery has reconciled it.
type IncidentError struct {
	// Outcome is [StateNotSaved], [LockLost] or [OutcomeUnknown].
	Outcome Outcome
	RunID   string
	// SavedState is a private copy of the state that could not be saved, if there is one.
	SavedState string

	detail string
}

func (e *IncidentError) Error() string {
	text := e.Unwrap().Error()
	if e.RunID != "" {
		text += " (run " + e.RunID + ")"
	}
	return fmt.Sprintf("%s. %s", text, strings.TrimSpace(e.detail+" Do not apply again; start with a recovery report"))
}

// Unwrap returns [ErrStateNotSaved], [ErrLockLost] or [ErrOutcomeUnknown].
func (e *IncidentError) Unwrap() error {
	switch e.Outcome {
	case StateNotSaved:
		return ErrStateNotSaved
	case LockLost:
		return ErrLockLost
	default:
		return ErrOutcomeUnknown
	}
}

// A TerraformError is a command that failed or was interrupted. It wraps the
// context's error if that ended, and [ErrStateFormat] or [ErrUnlockFailed].
type TerraformError struct {
	// Command is "init", "plan" or "apply".
	Command string
	// ExitCode is -1 if a signal ended it.
	ExitCode int
	// Diagnostics are its first 50 errors.
	Diagnostics []Diagnostic

	stderr string
	causes []error
}

func newTerraformError(ctx context.Context, command string, exit tfcli.Exit, diagnostics []Diagnostic) *TerraformError {
	e := &TerraformError{Command: command, ExitCode: exit.Code, Diagnostics: diagnostics, stderr: exit.Stderr()}
	text := e.stderr
	for _, d := range diagnostics {
		text += " " + d.Summary + " " + d.Detail
	}
	text = plain.Line(text)
	if strings.Contains(text, "Unsupported state file format") || strings.Contains(text, "state file uses format version") {
		e.causes = append(e.causes, ErrStateFormat)
	}
	if ctx.Err() != nil {
		e.causes = append(e.causes, ctx.Err())
	}
	return e
}

func (e *TerraformError) Error() string {
	command := strings.TrimSpace("terraform " + e.Command)
	text := fmt.Sprintf("%s exited with code %d", command, e.ExitCode)
	if e.ExitCode == 0 {
		text = command + " failed" // behind a wrapper that hides the code
	} else if e.ExitCode < 0 {
		text = command + " was killed"
	}
	for _, cause := range e.causes {
		text += ": " + cause.Error()
	}
	switch {
	case len(e.Diagnostics) > 0:
		first := e.Diagnostics[0]
		text += fmt.Sprintf(": %.500s", strings.TrimSuffix(plain.Line(first.Summary+": "+first.Detail), ":"))
		if len(e.Diagnostics) > 1 {
			text += fmt.Sprintf(" (and %d more)", len(e.Diagnostics)-1)
		}
	case e.stderr != "":
		text += fmt.Sprintf(": %.500s", plain.Line(e.stderr))
	}
	return text
}

// Unwrap returns the causes that are known.
func (e *TerraformError) Unwrap() []error { return e.causes }
