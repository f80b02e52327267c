package inventory

import (
	"cmp"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// An Object is one real thing that exists, existed or may exist. Package recovery documents the fields that a report has.
type Object struct {
	Address, Type, ID string
	InState           bool
	Exists            Existence
	Grounds, LastSeen string
	History           []evidence.Work
	Condition         Condition

	// Key is as the evidence has it, before a verifier finds the ID.
	Key evidence.Key
	// Versions are those that have it.
	Versions []*evidence.Copy
	// Suspected is true if only a plan suggests it, and a writer is unaccounted for.
	Suspected bool

	tainted, deposed, released, adopted bool
	// saved marks an entry whose create has no end in its run's journal.
	saved bool
	// vouchedFor is true if it was adopted, or a person said that it is whole.
	mayProvision, vouchedFor bool
}

// Existence says whether an object exists.
type Existence string

// A Condition says how an object stands with the state.
type Condition string

// Package recovery says what each of these means.
const (
	Unknown Existence = "unknown"
	Present Existence = "present"
	Absent  Existence = "absent"

	Managed        Condition = "managed"
	Removed        Condition = "removed"
	Orphan         Condition = "orphan"
	Duplicate      Condition = "duplicate"
	Gone           Condition = "gone"
	Tainted        Condition = "tainted"
	Deposed        Condition = "deposed"
	Unfinished     Condition = "unfinished"
	MayHaveStarted Condition = "may_have_started"
)

// Settled reports whether the object needs nothing.
func (o *Object) Settled() bool { return o.Condition == Managed || o.Condition == Removed }

// Name returns the address with the ID, as Terraform prints them.
func (o *Object) Name() string {
	if o.ID == "" {
		return o.Address
	}
	return o.Address + " [id=" + o.ID + "]"
}

// Creators returns the writers who tried to make it.
func (o *Object) Creators() []string {
	var writers []string
	for _, work := range o.History {
		if work.Action == safeapply.ActionCreate && !slices.Contains(writers, work.Writer) {
			writers = append(writers, work.Writer)
		}
	}
	return writers
}

// Entry returns the latest entry that has this object and no other, or nil.
func (o *Object) Entry() *tfstate.Instance {
	for _, c := range slices.Backward(o.Versions) {
		if entries := c.EntriesAt(o.Address); len(entries) == 1 && !entries[0].Deposed {
			return c.Instances[o.Address]
		}
	}
	return nil
}

// judge gives every object its condition.
func (v *Inventory) judge() {
	v.noteProvisioners()
	for _, objects := range v.ByAddress {
		for _, o := range objects {
			o.Condition = o.condition()
		}
		for _, o := range objects {
			if o.Condition == Orphan && v.Rival(o) != nil {
				o.Condition = Duplicate
			}
		}
	}
}

// Rival returns another object that has, or could have, o's place in state.
func (v *Inventory) Rival(o *Object) *Object {
	for _, other := range v.ByAddress[o.Address] {
		if other != o && (other.InState && other.Condition != Gone || other.Condition == Orphan || other.Condition == Duplicate) {
			return other
		}
	}
	return nil
}

// condition judges the object alone. Only its neighbours can make it a [Duplicate].
func (o *Object) condition() Condition {
	f := o.fate()
	switch o.Exists {
	case Present:
		f = lives
	case Absent:
		f = destroyed
	}
	switch {
	case f == destroyed && o.InState:
		return Gone
	case f == destroyed, o.released && !o.InState:
		return Removed
	case o.tainted:
		return Tainted
	case o.deposed && o.InState:
		return Deposed
	case f == inDoubt, o.NeedsTaint():
		return Unfinished
	case f == maybeStarted:
		return MayHaveStarted
	case o.InState:
		return Managed
	}
	return Orphan
}

// A fate is what the writers' records say became of an object.
type fate int

const (
	lives fate = iota
	// maybeStarted means that work on it was planned, and may have started.
	maybeStarted
	// inDoubt means that work on it did not complete, or that the records cannot be put in order.
	inDoubt
	destroyed
)

func (o *Object) fate() fate {
	if o.Suspected {
		return maybeStarted
	}
	if o.hasUnorderedEnds() {
		return inDoubt
	}
	var known, byCreate, byDelete fate
	var made bool
	for _, work := range o.History {
		doubt := inDoubt
		if work.Result == evidence.Planned {
			doubt = maybeStarted
		}
		isCreate := work.Action == safeapply.ActionCreate
		completed := work.Result == evidence.Completed
		switch {
		case work.Action == safeapply.ActionUpdate: // it neither makes nor unmakes
		case isCreate && (completed || work.Provisioning || o.saved):
			known = lives
			made = true
			byCreate = lives
		case completed:
			known = destroyed
			made = false
			byCreate = lives
			byDelete = lives
		case !isCreate:
			byDelete = max(byDelete, doubt)
		case !made && o.Key.ID == "": // an ID shows that it was made
			byCreate = max(byCreate, doubt)
		}
	}
	return cmp.Or(byCreate, known, byDelete)
}

// hasUnorderedEnds is true if one writer left it made and another destroyed,
// and no times say which came last. An ID that is a name can be made again.
func (o *Object) hasUnorderedEnds() bool {
	if len(o.History) < 2 {
		return false
	}
	lastActions := map[string]safeapply.Action{}
	var untimed bool
	for _, work := range o.History {
		untimed = untimed || work.Time.IsZero()
		if work.Result == evidence.Completed && work.Action != safeapply.ActionUpdate {
			lastActions[work.Writer] = work.Action
		}
	}
	ends := map[safeapply.Action]bool{}
	for _, action := range lastActions {
		ends[action] = true
	}
	return untimed && len(ends) > 1
}
