package safeapply

import (
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Step is what someone who wants to apply should do about a [Status].
type Step struct {
	Kind StepKind `json:"kind"`
	// LockID is for [Runner.Unlock], with [StepUnlock] and [StepAttest].
	LockID string `json:"lock_id,omitempty"`
	// Unrecorded is true if the holder may have changed something, and no run
	// record says what. An unlock then places a hold.
	Unrecorded bool `json:"unrecorded,omitempty"`
	// Hold is the one that matters most, if there is any: an incident's before a person's.
	Hold *Hold `json:"hold,omitempty"`
}

// A StepKind is a kind of [Step]. Later releases may add some.
type StepKind string

// The steps for a state that is locked.
const (
	// StepWait is for a holder that is alive, and for an apply that is under way without the lock.
	StepWait StepKind = "wait"
	// StepUnlock is for a holder that is proven dead.
	StepUnlock StepKind = "unlock"
	// StepAttest is for a holder that someone must find, before attesting to its end.
	StepAttest StepKind = "attest"
	// StepFindHolder is for a lock that goes with its holder, and cannot be removed.
	StepFindHolder StepKind = "find_holder"
	// StepOpenWorkspace is for a lock that HCP Terraform keeps.
	StepOpenWorkspace StepKind = "open_workspace"
	// StepInvestigate is for a lock that Terraform did not write.
	StepInvestigate StepKind = "investigate"
)

// The steps for a state that is not locked.
const (
	// StepRecover is for a hold after an incident, and for a torn digest. See package recovery.
	StepRecover StepKind = "recover"
	// StepAskOwner is for a hold that a person set.
	StepAskOwner StepKind = "ask_owner"
	// StepQueue is for runs that are ahead in the queue.
	StepQueue StepKind = "queue"
	// StepFindRecords is for a state whose holds are unknown.
	StepFindRecords StepKind = "find_records"
	// StepApply means that nothing is in the way.
	StepApply StepKind = "apply"
)

// Next returns the first thing to do. It is only as complete as s: the Status of
// an [Event] knows of no holds and no queue.
func (s *Status) Next() Step {
	var step Step
	if len(s.Holds) > 0 {
		step.Hold = &s.Holds[max(0, slices.IndexFunc(s.Holds, func(h Hold) bool { return h.Cause != HoldManual }))]
	}
	switch {
	case s.Locked:
		step.Kind = s.stepForLock()
		if step.Kind == StepUnlock || step.Kind == StepAttest {
			step.LockID, step.Unrecorded = s.Lock.ID, s.Run == nil && holder.MayWrite(s.Lock)
		}
	case s.TornDigest, step.Hold != nil && step.Hold.Cause != HoldManual:
		step.Kind = StepRecover
	case step.Hold != nil:
		step.Kind = StepAskOwner
	case s.HoldsUnknown:
		step.Kind = StepFindRecords
	case len(s.Unlocked) > 0:
		step.Kind = StepWait
	case len(s.Queue) > 0:
		step.Kind = StepQueue
	default:
		step.Kind = StepApply
	}
	return step
}

func (s *Status) stepForLock() StepKind {
	switch {
	case s.Verdict == liveness.Alive:
		return StepWait
	case s.State.Backend == statelock.Remote || s.State.Backend == statelock.Cloud:
		return StepOpenWorkspace
	case s.Lock == nil || s.Lock.ID == "" || slices.Contains([]statelock.BackendType{statelock.Local, statelock.Postgres, statelock.Consul}, s.State.Backend):
		return StepFindHolder
	case !plain.IsArgument(s.Lock.ID):
		return StepInvestigate
	case s.Verdict == liveness.Dead:
		return StepUnlock
	}
	return StepAttest
}

// String returns the step in words, on one line that is safe to print.
func (s Step) String() string {
	switch s.Kind {
	case StepWait:
		return "wait. Runs through tfsafe start by themselves when the lock is free."
	case StepUnlock:
		return plain.Line("remove lock " + s.LockID + ", whose holder has ended.")
	case StepAttest:
		return plain.Line("find the holder. Only if it has ended, remove lock " + s.LockID + " and attest how you know.")
	case StepFindHolder:
		return "find the holder, and let it finish. This backend frees the lock by itself once the holder is gone."
	case StepOpenWorkspace:
		return "open the workspace in HCP Terraform, and let its run finish or cancel it there."
	case StepInvestigate:
		return "find out who wrote this lock, since Terraform makes no such ID."
	case StepRecover:
		return "do not apply, since work may be missing from state. Start with a recovery report."
	case StepFindRecords:
		return "do what the note says, and ask again. Until then, nothing shows that an apply is safe."
	case StepAskOwner:
		if s.Hold.Until.IsZero() {
			return plain.Line("ask " + s.Hold.By + ".")
		}
		return plain.Line("ask " + s.Hold.By + ", or wait until " + s.Hold.Until.UTC().Format(time.RFC3339) + ".")
	case StepQueue:
		return "wait for the runs in the queue. The first may be waiting for approval."
	case StepApply:
		return "nothing is in the way of an apply."
	}
	return plain.Line(string(s.Kind))
}
