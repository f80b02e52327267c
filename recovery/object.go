package recovery

import (
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// An Object is one real thing, such as a database, that exists, existed or may exist. Two
// objects can have one address.
type Object struct {
	Address string `json:"address"`
	Type    string `json:"type"`
	// ID is empty if none was recorded, as for a create that never finished.
	ID string `json:"id"`
	// InState says whether the current state has this very object.
	InState bool `json:"in_state"`
	// Exists is [Unknown] unless a verifier or an attestation says otherwise.
	Exists Existence `json:"exists"`
	// Grounds is what that verifier or attestation said.
	Grounds string `json:"grounds,omitempty"`

	// History is what the incident's writers did to it. Calls are the requests in the cloud's
	// audit log that name it.
	History []Work          `json:"history"`
	Calls   []liveness.Call `json:"calls,omitempty"`
	// LastSeen is the latest version that had an object that is not in state.
	LastSeen string `json:"last_seen,omitempty"`

	Condition Condition `json:"condition"`
	Next      Step      `json:"next"`
	// Mergeable is true if [Reconciler.Merge] would repair it. Prefer that to Next.
	Mergeable bool `json:"mergeable,omitempty"`
	// LeavesNothing is true if nothing of it can exist, so that forgetting it needs no check: its
	// type lives only in state, no version of the state has it, and it has no provisioner.
	LeavesNothing bool `json:"leaves_nothing,omitempty"`
	// Advice explains Next, in a sentence.
	Advice string `json:"advice,omitempty"`
}

// A Condition says whether an object and the state agree, and if not, how they differ.
type Condition = inventory.Condition

// Conditions that need nothing.
const (
	// Managed objects are in state, and nothing says that they are gone.
	Managed = inventory.Managed
	// Removed objects are not in state, and should not be: they were destroyed,
	// never made, or released by a removed block.
	Removed = inventory.Removed
)

// Conditions that keep applies on hold.
const (
	// An Orphan was made, and is not in state.
	Orphan = inventory.Orphan
	// A Duplicate is an orphan whose address has another object too.
	Duplicate = inventory.Duplicate
	// Gone objects are in state, but were destroyed or found absent.
	Gone = inventory.Gone
	// Tainted and Deposed objects are ones that Terraform means to destroy.
	Tainted = inventory.Tainted
	Deposed = inventory.Deposed
	// Unfinished objects have a create or a delete that started, and is not known to have completed.
	Unfinished = inventory.Unfinished
	// MayHaveStarted is Unfinished for work that was only [Planned].
	MayHaveStarted = inventory.MayHaveStarted
)

// awaitsDestroy is true of an object that Terraform's next plan will destroy, whatever the configuration says.
func awaitsDestroy(inState bool, c Condition) bool { return inState && (c == Tainted || c == Deposed) }

// A Writer is one apply, or one identity in the cloud's audit log, with its Timeline of [Work] and its Calls.
// Its Name is unique in a report. RunID, Who and Outcome are set for tfsafe's own applies.
type Writer = evidence.Writer

// Work is one create, update or delete of one object, by one [Writer]. A replacement is two.
type Work = evidence.Work

// A WorkResult is how far a piece of [Work] is known to have got.
type WorkResult = evidence.WorkResult

// The results.
const (
	// Planned work was in the plan of an apply whose journal or log stops early, so it may have started.
	Planned = evidence.Planned
	// Started work has no recorded end.
	Started   = evidence.Started
	Failed    = evidence.Failed
	Completed = evidence.Completed
)

func (o *Object) needsNothing() bool { return o.Next == StepNone }

func (o *Object) label() string { return (&inventory.Object{Address: o.Address, ID: o.ID}).Name() }

// publicObjects gives each object its next step, and marks those whose entries a merge would put in or take out.
func publicObjects(ev *evidence.Evidence, v *inventory.Inventory) []Object {
	merged := planMerge(ev, v, nil)
	changed := map[string]bool{}
	for _, change := range merged.Changes {
		changed[change.Address] = true
	}
	advise := adviser(ev, v)
	objects := []Object{}
	for _, o := range v.Objects() {
		public := Object{
			Address: o.Address, Type: o.Type, ID: o.ID, InState: o.InState, Exists: o.Exists, Grounds: o.Grounds,
			History: o.History, LastSeen: o.LastSeen, Condition: o.Condition, LeavesNothing: o.LeavesNothing(),
		}
		public.Next, public.Advice = advise(o)
		if changed[o.Address] && !o.Settled() && public.Next != StepPush && o.InState != o.Key.In(merged.state) {
			public.Mergeable = true
			public.Advice = "A lost version has this change. Merge it, which keeps every attribute."
		}
		objects = append(objects, public)
	}
	return objects
}
