// Package advice words errors for the command line and the drop-in. The library says
// the next step in words, since its users may have no tfsafe command. This adds the command.
package advice

import (
	"errors"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	status = "`tfsafe status`"
	report = "`tfsafe recover report`"
)

// For returns the commands or flags that carry out err's next step, each in backquotes, or "".
// An error with a method Advice() string supplies its own, in the same form.
func For(err error) string {
	if flags := flagsFor(err); flags != "" {
		return flags
	}
	return Commands(err)
}

// Commands is [For], but only where the step is another command, and not this one with other flags.
func Commands(err error) string {
	if own, ok := errors.AsType[advisor](err); ok && own.Advice() != "" {
		return own.Advice()
	}
	// An error may match several. The gravest comes first.
	if errors.As(err, new(*safeapply.IncidentError)) {
		return report
	}
	if e, ok := errors.AsType[*safeapply.HoldError](err); ok {
		return forHolds(e.Holds)
	}
	if e, ok := errors.AsType[*safeapply.UnlockError](err); ok {
		return forUnlock(e)
	}
	if e, ok := errors.AsType[*safeapply.LockError](err); ok && errors.Is(e, safeapply.ErrHolderDead) {
		return unlock(e.Status.Lock, "")
	}
	if e, ok := errors.AsType[*safeapply.PlanUsedError](err); ok {
		return forUsedPlan(e)
	}
	if e, ok := errors.AsType[*changelock.HeldError](err); ok {
		return forChangeLock(e)
	}
	for _, step := range steps {
		if errors.Is(err, step.err) {
			return step.command
		}
	}
	return ""
}

var steps = []struct {
	err     error
	command string
}{
	{safeapply.ErrUnlockFailed, status},
	{safeapply.ErrLocked, status},
	{safeapply.ErrRunSilent, status},
	{safeapply.ErrNotAcknowledged, status},
	{safeapply.ErrNoManifest, "`tfsafe plan --out FILE`"},
	{statelock.ErrNotInitialized, "`tfsafe init`"},
	{safeapply.ErrNoRun, "`tfsafe runs`"},
}

func flagsFor(err error) string {
	if e, ok := errors.AsType[*auto.SettingError](err); ok && e.Suggested != "" {
		return "`--" + strings.ReplaceAll(e.Suggested, "_", "-") + "`"
	}
	if e, ok := errors.AsType[*safeapply.PlanError](err); ok && e.RollbackFrom != "" {
		return "`--rollback-from " + argument(e.RollbackFrom) + "`, or `TFSAFE_ROLLBACK_FROM`"
	}
	if errors.As(err, new(*home.ElsewhereError)) {
		return "`--store STORE`, or `tfsafe store move TO --by NAME`"
	}
	if errors.Is(err, home.ErrNoPlace) || errors.Is(err, home.ErrNeedsNamedStore) {
		return "`--store STORE`, or `TFSAFE_STORE`"
	}
	if errors.Is(err, statelock.ErrNoConfiguration) {
		return "`--dir DIR`, or `--backend TYPE`"
	}
	return ""
}

func forHolds(holds []safeapply.Hold) string {
	switch {
	case len(holds) == 0:
		return status
	case slices.ContainsFunc(holds, func(h safeapply.Hold) bool { return h.Cause != safeapply.HoldManual }):
		return report
	}
	return "`tfsafe hold lift " + argument(holds[0].ID) + "`"
}

func forUnlock(e *safeapply.UnlockError) string {
	var lock *statelock.Lock
	if e.Status != nil {
		lock = e.Status.Lock
	}
	switch e.Reason {
	case safeapply.ErrOtherLock:
		return status
	case safeapply.ErrNeedsAttestation:
		return unlock(lock, " --attest HOW")
	case safeapply.ErrOtherStore:
		return unlock(lock, " --attest HOW --store-unreachable")
	default:
		return ""
	}
}

func unlock(lock *statelock.Lock, flags string) string {
	var id string
	if lock != nil {
		id = lock.ID
	}
	return "`tfsafe unlock " + argument(id) + " --by NAME" + flags + "`"
}

func forUsedPlan(e *safeapply.PlanUsedError) string {
	switch e.Outcome {
	case "":
		return "`tfsafe attach " + argument(e.RunID) + "`"
	case safeapply.StateNotSaved, safeapply.LockLost, safeapply.OutcomeUnknown:
		return report
	default:
		return ""
	}
}

func forChangeLock(e *changelock.HeldError) string {
	remove := "`tfsafe change unlock --change " + plain.Word(plain.Line(e.Lock.Change)) + " --by NAME`"
	if e.Lock.Resources != nil && len(e.Conflicts()) == 0 {
		return "`--change-scope resource`, or " + remove
	}
	return remove
}

// argument quotes an ID for a shell. Anyone may have written the record, so an ID that is unfit gets a placeholder.
func argument(id string) string {
	if id == "" || !plain.IsArgument(id) {
		return "ID"
	}
	return plain.Word(id)
}

type advisor interface {
	error
	Advice() string
}

type advisedError struct {
	error
	advice string
}

func (e advisedError) Advice() string { return e.advice }
func (e advisedError) Unwrap() error  { return e.error }

// With returns err with this advice, for a caller that knows more than err's type says.
func With(err error, advice string) error { return advisedError{err, advice} }

// PassingHolds is for the error of a guarded write. If holds stopped it, it adds how to pass them.
func PassingHolds(err error) error {
	held, ok := errors.AsType[*safeapply.HoldError](err)
	if !ok {
		return err
	}
	var ids []string
	for _, hold := range held.Holds {
		ids = append(ids, plain.Line(hold.ID))
	}
	return With(err, forHolds(held.Holds)+", or `TFSAFE_DESPITE_HOLD="+plain.Word(strings.Join(ids, ","))+"`")
}
