package outcome

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Kind is how an apply ended. Package safeapply documents each.
type Kind string

// The kinds. Only NeverStarted leaves the plan unspent.
const (
	NeverStarted        Kind = ""
	Applied             Kind = "applied"
	NoChanges           Kind = "no_changes"
	AppliedUnlockFailed Kind = "applied_unlock_failed"
	Failed              Kind = "failed"
	Interrupted         Kind = "interrupted"
	StateNotSaved       Kind = "state_not_saved"
	LockLost            Kind = "lock_lost"
	Unknown             Kind = "unknown"
)

// Complete reports whether the whole plan was applied and saved.
func (k Kind) Complete() bool { return k == Applied || k == NoChanges || k == AppliedUnlockFailed }

// Facts are what was learned about an apply outside its stream.
type Facts struct {
	Exit tfcli.Exit
	// HasChanges and Changes are the plan's.
	HasChanges bool
	Changes    []Change
	// LostLock is true if its lock was seen, and then seen to be gone.
	LostLock bool
	// Unlocked is true if its lock is known to be gone now, and nobody else had it before the end.
	Unlocked bool
	// ErroredState is true if it wrote errored.tfstate.
	ErroredState bool
	// State is the state as it is now. It matters only if [Fold.NeedsState].
	State []byte
}

// A Write is how an apply or an edit ended.
type Write struct {
	Ending
	Kind Kind
	// Holds must be placed before its record closes.
	Holds []Hold
	// Doubt says why the Kind is Unknown, in sentences.
	Doubt      string
	Incomplete []string
	// AlreadyExists are the addresses whose create failed because the object is there already.
	AlreadyExists []string
	Outputs       map[string]json.RawMessage
}

// A Hold is a reason to stop further applies.
type Hold struct {
	Cause ledger.Cause
	// Reason completes "apply ID by WHO ...".
	Reason string
}

// LostLock is the hold for an apply whose lock was taken away.
var LostLock = Hold{ledger.LockLost, "lost its lock while it ran"}

var notSaved = Hold{ledger.StateNotSaved, "could not save its state"}

// Apply judges an apply that has exited.
func (f *Fold) Apply(facts Facts) Write {
	a := Write{Ending: f.ending(facts.Exit, f.closed()), Incomplete: f.incomplete(), AlreadyExists: f.alreadyExisting()}
	unsaved := f.ReportsUnsavedState() || facts.ErroredState
	lost := facts.LostLock || f.reportsLostLock()
	if !unsaved && f.neverStarted(a.Ending) {
		return a
	}
	if lost {
		a.Holds = append(a.Holds, LostLock)
	}
	reason, doubt := f.doubt(a.Ending, facts)
	switch {
	case unsaved:
		a.Kind = StateNotSaved
		a.Holds = append(a.Holds, notSaved)
	case lost:
		a.Kind = LockLost
	case doubt != "":
		a.Kind = Unknown
		a.Doubt = doubt
		a.Holds = []Hold{{ledger.Unfinished, reason}}
	default:
		a.Kind = f.settled(facts, a.Incomplete)
	}
	a.UnlockFailed = a.UnlockFailed && !facts.Unlocked
	if f.outputs != nil {
		a.Outputs = f.outputs.Outputs
	}
	return a
}

// closed is true once Terraform has printed an apply's summary, which follows its unlock.
func (f *Fold) closed() bool { return f.summary != nil && f.summary.Operation != "plan" }

// ReportsUnsavedState reports whether Terraform says that it could not save its state.
func (f *Fold) ReportsUnsavedState() bool { return f.saveFailed || f.dumpedState != nil }

// SavedItsState reports whether Terraform has ended, and would have said so if it had not saved its state.
func (f *Fold) SavedItsState() bool {
	return f.Readable() && !f.ReportsUnsavedState() && (f.closed() || len(f.errors) > 0)
}

// DumpedState returns the state that Terraform printed because it could write it nowhere, or nil.
func (f *Fold) DumpedState() []byte { return f.dumpedState }

// heardAll is true if nothing that Terraform printed can have been lost. It
// prints each resource before touching it, but a wrapper may hold lines back.
func (f *Fold) heardAll(e Ending) bool {
	return !e.Abrupt || e.Exit.Direct && (f.Readable() || f.silent())
}

func (f *Fold) neverStarted(e Ending) bool {
	// Terraform lists the plan once it has the lock, and checks the variables only after that.
	reachedAResource := len(f.work) > 0 || slices.ContainsFunc(f.errors, func(d tfmsg.Diagnostic) bool { return d.Address != "" })
	return f.heardAll(e) && !reachedAResource && (f.window.Since.IsZero() || e.Refusal == OtherVariables || e.Refusal == BadVariable)
}

// doubt says why state may lack some of the work: for a hold, and for a person.
func (f *Fold) doubt(e Ending, facts Facts) (reason, sentences string) {
	const unsaved = "ended without saving its work"
	missing := f.unrecorded(facts.State)
	undone := f.undone(facts.Changes)
	// After a failed unlock, Terraform prints no summary.
	claimsSuccess := f.otherErrors == 0 && (f.closed() || f.releasing != nil && f.interrupts == 0)
	switch {
	case e.Abrupt && e.Exit.Direct && f.Readable() && len(f.work) == 0:
		return "", ""
	case !f.Readable():
		return "printed output that could not be read",
			"Terraform's output could not be read; if the binary is a wrapper, let it pass that on unchanged."
	case f.interrupts > 1:
		return "got two interrupts and abandoned its work",
			"Terraform got two interrupts, so something besides tfsafe signals it; under systemd, set KillMode=mixed."
	case e.Abrupt && e.Exit.Killed:
		return unsaved, "Terraform was killed at the deadline set for stopping."
	case e.Abrupt && !e.Exit.Direct:
		return unsaved, "Terraform's output breaks off before its end, so it was killed or is cut off from us."
	case e.Abrupt && e.Exit.Code < 0:
		return unsaved, "Terraform was killed."
	case e.Abrupt:
		return unsaved, fmt.Sprintf("Terraform crashed with exit code %d.", e.Exit.Code)
	case f.closed() && (f.begun.Add < f.summary.Add || f.begun.Change < f.summary.Change || f.begun.Remove < f.summary.Remove):
		return "printed output that is incomplete", "Terraform's summary counts changes that are missing from its output."
	case len(missing) > 0:
		names := nameSome(missing)
		return "got no answer to its request to create " + names,
			"The provider gave no definite answer to the request to create " + names + ", which may exist and is not in state."
	case claimsSuccess && undone != "":
		return "skipped " + undone, "Terraform reported success, but skipped " + undone + ". What it should have destroyed may exist, and be in no state."
	}
	return "", ""
}

// settled says how an apply ended, given that all its work is in state.
func (f *Fold) settled(facts Facts, incomplete []string) Kind {
	interrupted := f.interrupts > 0
	success := Applied
	if !facts.HasChanges && len(f.changes)+len(f.work) == 0 {
		success = NoChanges
	}
	switch {
	// An interrupt that comes too late to stop anything can still spoil the exit code.
	case f.closed() && len(f.errors) == 0 && (facts.Exit.Code == 0 || interrupted || facts.Exit.Interrupted):
		return success
	case interrupted:
		return Interrupted
	case f.releasing == nil || f.otherErrors > 0 || len(incomplete) > 0:
		return Failed
	// Terraform prints no summary after a failed unlock. Any other error would have come before that one.
	case facts.Unlocked:
		return success
	}
	return AppliedUnlockFailed
}
