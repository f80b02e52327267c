package advice

import (
	"errors"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// Message returns err's text, its advice and its tag, on one line. For [statelock.Explain]
// to find the tag, print "tfsafe: " before the message, and nothing after it.
func Message(err error) string {
	text := plain.Line(err.Error())
	if step := For(err); step != "" {
		text += " (" + plain.Text(step) + ")" // Line would fold the spaces in an ID
	}
	return diagnose(err).Tag(text)
}

// diagnose returns what a log should say of err, which for most errors is nothing.
func diagnose(err error) statelock.Diagnosis {
	switch {
	case errors.Is(err, safeapply.ErrLockLost):
		return statelock.Diagnosis{Lost: true}
	case errors.As(err, new(*safeapply.IncidentError)):
		return statelock.Diagnosis{StateNotSaved: true}
	case errors.Is(err, safeapply.ErrLockDenied):
		return statelock.Diagnosis{Kind: statelock.Permission}
	case errors.Is(err, safeapply.ErrLocked), errors.Is(err, changelock.ErrHeld):
		return statelock.Diagnosis{Kind: statelock.Contention, Lock: holderIn(err)}
	}
	return statelock.Diagnosis{}
}

func holderIn(err error) *statelock.Lock {
	e, ok := errors.AsType[*safeapply.LockError](err)
	switch {
	case !ok:
		return nil
	case e.Status != nil && e.Status.Lock != nil:
		return e.Status.Lock
	}
	return e.Lock
}
