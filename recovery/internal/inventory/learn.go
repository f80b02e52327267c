package inventory

import (
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A Finding is what a verifier said of one object. ID is what a search found.
type Finding struct {
	Exists     Existence
	ID, Detail string
}

// Learn takes in a finding for each of these objects.
func (v *Inventory) Learn(objects []*Object, findings []Finding) {
	for i, o := range objects {
		// An attestation stands until a verifier knows better.
		if f := findings[i]; f.Exists != Unknown || o.Exists == Unknown {
			o.Exists = f.Exists
			o.Grounds = f.Detail
		}
	}
	for i, o := range objects {
		if f := findings[i]; f.Exists == Present && f.ID != "" && o.ID == "" && !o.InState {
			v.identify(o, f.ID)
		}
	}
	v.judge()
}

// identify gives o the ID that a search found.
func (v *Inventory) identify(o *Object, id string) {
	same := v.Find(evidence.Key{Address: o.Address, ID: id})
	if same == nil {
		o.ID = id
		return
	}
	same.Exists = o.Exists
	same.Grounds = o.Grounds
	v.join(o, same)
}

// SuspectCreates puts the plan's creates in doubt if a writer left no record, since it may have started any of them.
func (v *Inventory) SuspectCreates(plan safeapply.Summary) {
	if !v.ev.LacksAWriter() {
		return
	}
	for _, change := range plan.Changes {
		if change.Action == safeapply.ActionCreate && len(v.ByAddress[change.Address]) == 0 {
			v.FindOrAdd(evidence.Key{Address: change.Address}).Suspected = true
		}
	}
	v.applyRulings()
	v.judge()
}

// CanRuleOut reports whether [Inventory.RuleOutDependents] has anything to work on.
func (v *Inventory) CanRuleOut() bool {
	objects := v.Objects()
	return slices.ContainsFunc(objects, (*Object).isOnlyPlanned) && slices.ContainsFunc(objects, (*Object).neverFinished)
}

// RuleOutDependents marks a create as never started if something that it needs never finished,
// since Terraform waits for that. needs has each resource's dependencies.
//
// A journal can lose its last lines, so one that merely stops in the middle of
// a create does not show that the create never finished. It must have failed,
// or its object must be confirmed absent.
func (v *Inventory) RuleOutDependents(needs map[string][]string) {
	var waiting []*Object
	instances := map[string][]*Object{}
	for _, o := range v.Objects() {
		resource := tfstate.Address(o.Address).InConfiguration()
		instances[resource] = append(instances[resource], o)
		if o.isOnlyPlanned() {
			waiting = append(waiting, o)
		}
	}
	for ruledOut := true; ruledOut; {
		ruledOut = false
		for _, o := range waiting {
			dependencies := needs[tfstate.Address(o.Address).InConfiguration()]
			i := slices.IndexFunc(dependencies, func(resource string) bool { return o.waitedFor(instances[resource]) })
			if i >= 0 && o.Exists == Unknown {
				o.Exists = Absent
				o.Grounds = "it waits for " + dependencies[i] + ", which was never made"
				ruledOut = true
			}
		}
	}
	v.judge()
}

// neverFinished reports whether an object's only history is a create that is known not to have completed.
func (o *Object) neverFinished() bool {
	if len(o.History) != 1 || o.History[0].Action != safeapply.ActionCreate {
		return false
	}
	result := o.History[0].Result
	return result == evidence.Failed || result != evidence.Completed && o.Exists == Absent
}

// waitedFor reports whether o's writer had to finish one of a resource's
// instances first, and finished none. The graph does not say which instance, and
// a module's instance waits only for its own resources.
func (o *Object) waitedFor(instances []*Object) bool {
	finished := func(i *Object) bool { return !i.neverFinished() || i.History[0].Writer != o.History[0].Writer }
	inReach := func(i *Object) bool { return tfstate.Address(o.Address).MayReferTo(tfstate.Address(i.Address)) }
	return slices.ContainsFunc(instances, inReach) && !slices.ContainsFunc(instances, finished)
}

func (o *Object) isOnlyPlanned() bool {
	return !o.InState && o.Condition == MayHaveStarted && len(o.History) == 1 && o.History[0].Action == safeapply.ActionCreate
}
