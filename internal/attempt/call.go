package attempt

import (
	"errors"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Call ties together the attempts that one request makes, one after another.
// Its apply has the call's own ID, so that locks, holds and results name the run
// that users know. A nil Call gives each attempt an unrelated ID.
type Call struct {
	ID string
	// Attempting is called when an attempt begins, and Beaten when one lost a race and has to wait again.
	Attempting func(statelock.Operation)
	Beaten     func()
	// SawOpenRuns is set if an apply found the records of other runs open, which may need pruning.
	SawOpenRuns bool

	attempts int
	// idInUse is true while an apply's record with the call's ID may be in the store.
	idInUse bool
}

func (c *Call) nextID(operation statelock.Operation) string {
	if c == nil {
		return record.NewID()
	}
	switch c.attempts++; {
	case operation != statelock.OperationApply:
		return ledger.AttemptID(c.ID, ledger.ToPlan, c.attempts)
	case c.idInUse:
		return ledger.AttemptID(c.ID, ledger.ToApply, c.attempts)
	}
	c.idInUse = true
	return c.ID
}

// release says that no trace is left of the run with this ID.
func (c *Call) release(id string) {
	if c != nil && id == c.ID {
		c.idInUse = false
	}
}

func (c *Call) attempt(operation statelock.Operation) (end func(*error)) {
	if c == nil {
		return func(*error) {}
	}
	c.Attempting(operation)
	return func(err *error) {
		if _, lost := errors.AsType[*wait.LostRaceError](*err); lost {
			c.Beaten()
		}
	}
}
