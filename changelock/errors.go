package changelock

import (
	"errors"
	"fmt"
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
// any of the targets that the apply would have to take.
type HeldError struct {
	Lock Lock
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
	id := plain.Line(e.Lock.Change)
	return fmt.Sprintf("%s is locked by change %s since %s: %s, or run `tfsafe change unlock --change %s --by NAME`",
		e.Lock.Target, id, e.Lock.Since.Format(time.RFC3339), next, plain.Word(id))
}

// Is reports whether target is [ErrHeld].
func (e *HeldError) Is(target error) bool { return target == ErrHeld }
