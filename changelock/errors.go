package changelock

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
)

var (
	// ErrHeld matches every [*HeldError].
	ErrHeld = errors.New("locked by another change")
	// ErrSuperseded means that another change was applied or merged on a target
	// after a plan for it was made.
	ErrSuperseded = errors.New("the plan is superseded")
	// ErrUnlockRefused means that [Locks.Unlock] removed nothing, on purpose.
	ErrUnlockRefused = errors.New("unlock refused")
	// ErrInvalidID means that a text cannot be the ID of a change.
	ErrInvalidID = errors.New("invalid change ID")
)

// A HeldError refuses an apply because of another change's lock, which may be on
// any of the targets that the apply would have to take. [Locks.Unlock] removes it.
type HeldError struct {
	Lock      Lock
	conflicts []string
}

// NewHeldError returns an error as [Locks.Acquire] would, for one that is passed on from another process, or for a test.
func NewHeldError(lock Lock, conflicts ...string) *HeldError {
	return &HeldError{Lock: lock, conflicts: slices.Clone(conflicts)}
}

// Conflicts returns the lock's addresses that the apply would touch. There are
// none if the lock, or the apply, is for the whole state.
func (e *HeldError) Conflicts() []string {
	return slices.Clone(e.conflicts)
}

func (e *HeldError) Error() string {
	next := "wait until it is merged and applied"
	switch e.Lock.Status {
	case StatusMerged:
		next = "it is merged, so apply all of its targets under its ID"
	case StatusClosed:
		next = "it was applied and then closed without merging, so review what it left"
	case StatusOpen:
	}
	var what string
	switch {
	case len(e.conflicts) > 0:
		what = ", for " + nameSome(e.Conflicts())
		next = "leave those out of the plan, or " + next
	case e.Lock.Resources != nil:
		what = ", for some of its resources"
		next = "lock by resource too, or " + next
	}
	return fmt.Sprintf("%s is locked by change %s since %s%s: %s, or unlock that change",
		e.Lock.Target, plain.Line(e.Lock.Change), e.Lock.Since.Format(time.RFC3339), what, next)
}

func nameSome(addresses []string) string {
	const shown = 20
	if more := len(addresses) - shown; more > 0 {
		addresses = append(addresses[:shown:shown], fmt.Sprintf("and %d more", more))
	}
	return plain.Line(strings.Join(addresses, ", "))
}

// Is reports whether target is [ErrHeld].
func (e *HeldError) Is(target error) bool { return target == ErrHeld }
