package outcome

import (
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// EditFacts are all that is known of a write that has no plan, and so no stream of messages.
type EditFacts struct {
	tfcli.EditExit
	Cancelled bool
	// LostLock is true if its lock was seen, and then seen to be gone.
	LostLock bool
	// LeftLock is true if a lock that may be its own is still there.
	LeftLock bool
	// ErroredState is true if it wrote errored.tfstate.
	ErroredState bool
}

// Edit judges an edit that has ended.
func Edit(facts EditFacts) Write {
	var w Write
	lost := facts.LostLock
	for _, d := range facts.LockFailures {
		switch {
		case isLostLock(&d):
			lost = true
		case d.Releasing:
			w.UnlockFailed = true
		case facts.Err != nil: // otherwise it was tried again, and worked
			w.Acquiring = &d
		}
	}
	w.Abrupt = facts.Abrupt != ""
	w.UnlockFailed = w.UnlockFailed || facts.LeftLock && w.Acquiring == nil
	if lost {
		w.Holds = append(w.Holds, LostLock)
	}

	switch {
	case facts.ErroredState:
		w.Kind = StateNotSaved
		w.Holds = append(w.Holds, notSaved)
	case lost:
		w.Kind = LockLost
	case w.Abrupt:
		w.Kind = Unknown
		w.Doubt = "Terraform ended abruptly (" + facts.Abrupt + ")."
		w.Holds = []Hold{{ledger.Unfinished, "was cut short while it edited the state"}}
	case facts.Err != nil && facts.Cancelled:
		w.Kind = Interrupted
	case facts.Err != nil:
		w.Kind = Failed
	case w.UnlockFailed:
		w.Kind = AppliedUnlockFailed
	default:
		w.Kind = Applied
	}
	return w
}
