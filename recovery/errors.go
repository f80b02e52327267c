package recovery

import (
	"fmt"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A Refusal is why a step declined, or stopped. The error that wraps it says
// what to do next. Match one with [errors.Is], or any with [errors.As].
type Refusal string //nolint:errname // its values are the errors

// The refusals.
const (
	// ErrApplyRunning means that a tfsafe apply has yet to finish, with or without its lock.
	ErrApplyRunning Refusal = "an apply is still running"
	// ErrWhichObject means that a request fits no object, or several.
	ErrWhichObject Refusal = "cannot tell which object is meant"
	// ErrNotAdoptable means that an object that was asked for cannot be imported.
	ErrNotAdoptable Refusal = "cannot adopt"
	// ErrWorse comes with ErrNotAdoptable if an import worked on the scratch state, and the plan after it was worse.
	ErrWorse Refusal = "an import would make the plan worse"
	// ErrNotAbsent means that forgetting could drop an object that exists.
	ErrNotAbsent Refusal = "not confirmed absent"
	// ErrNothingToPush means that there is no unsaved state whose starting point is known.
	ErrNothingToPush Refusal = "there is no unsaved state that is safe to push"
	// ErrStateMoved means that the state was written since the evidence was read.
	ErrStateMoved Refusal = "the state has moved"
	// ErrConflict means that a merge needs a person to choose a side, and wrote nothing.
	ErrConflict Refusal = "the versions conflict"
	// ErrWhichDoubt means that an ID matches no [Doubt] or [Fork].
	ErrWhichDoubt Refusal = "cannot tell what to dismiss"
	// ErrTornDigest means that DynamoDB's digest is not that of the state, and that it was not mended.
	ErrTornDigest Refusal = "the digest in DynamoDB does not match the state"
	// ErrNotProvenDead means that [Reconciler.Auto] found a writer that is alive, or may be.
	ErrNotProvenDead Refusal = "a writer is not proven dead"
	// ErrUnreconciled means that verification found problems, and lifted nothing.
	ErrUnreconciled Refusal = "the state is not reconciled"
)

func (r Refusal) Error() string { return string(r) }

// Category returns [safeapply.CategoryOnHold], since the state still needs a person. For
// [ErrNotProvenDead], it is [safeapply.CategoryUnlockRefused].
func (r Refusal) Category() safeapply.Category {
	if r == ErrNotProvenDead {
		return safeapply.CategoryUnlockRefused
	}
	return safeapply.CategoryOnHold
}

// These mark the errors that another job's recovery can cause.
var (
	errNewHold       = fmt.Errorf("%w: a new hold appeared during the check", ErrUnreconciled)
	errWriterHasLock = fmt.Errorf("%w", safeapply.ErrLocked)
)

func (r Refusal) because(format string, args ...any) error {
	return fmt.Errorf("%w: %s", r, plain.Line(fmt.Sprintf(format, args...)))
}

func (r Refusal) advising(next Step, format string, args ...any) error {
	return &StepError{Next: next, Err: r.because(format, args...)}
}

// A StepError is an error that a known step resolves. Its text says the step in words, and
// Next lets a program offer its own way to take it.
type StepError struct {
	Next Step
	Err  error
}

func (e *StepError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *StepError) Unwrap() error { return e.Err }

func (s Step) errorf(format string, args ...any) error {
	return &StepError{Next: s, Err: fmt.Errorf(format, args...)}
}

// A LogError is a log that cannot be read, or cannot be trusted.
type LogError struct {
	Path string
	Err  error
}

func (e *LogError) Error() string { return fmt.Sprintf("log %s: %v", plain.Line(e.Path), e.Err) }

// Unwrap returns Err.
func (e *LogError) Unwrap() error { return e.Err }
