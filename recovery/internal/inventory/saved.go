package inventory

import (
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// joinSavedCreates finds the entry of a create whose end the journal lacks. A journal is written
// late, so a run can save an object and die before it records that, or even the start.
func (v *Inventory) joinSavedCreates() {
	for _, o := range v.Objects() {
		if o.ID != "" || len(o.History) != 1 || !isOpenCreate(o.History[0]) {
			continue
		}
		entries := v.At(o.Address, func(entry *Object) bool {
			return entry.InState && !entry.deposed && (entry == o || len(entry.History) == 0 && len(o.Versions) == 0)
		})
		if len(entries) != 1 || !v.ev.MayHaveSaved(o.History[0].Writer, entries[0].Key) {
			continue
		}
		entries[0].saved = true
		if entries[0] != o {
			v.join(o, entries[0])
		}
	}
}

// isOpenCreate includes one whose provisioner failed, since a save from before the failure has it untainted.
func isOpenCreate(work evidence.Work) bool {
	return work.Action == safeapply.ActionCreate && work.Result != evidence.Completed && (work.Result != evidence.Failed || work.Provisioning)
}

// noteProvisioners marks the objects whose creates may do more than the provider's part.
func (v *Inventory) noteProvisioners() {
	for _, o := range v.Objects() {
		o.mayProvision = v.ev.MayProvision(o.Address) || slices.ContainsFunc(o.History, func(work evidence.Work) bool { return work.Provisioning })
		o.vouchedFor = o.adopted || o.saved && v.ev.Reconciled.Has(evidence.HalfMadeID(o.Key))
	}
}

// MayBeHalfMade reports whether o may have provisioners, and nothing shows that they finished. Neither
// an entry nor a verifier shows it: Terraform saves an object, untainted, while they still run.
func (o *Object) MayBeHalfMade() bool {
	var open bool
	for _, work := range o.History {
		if work.Action == safeapply.ActionCreate {
			open = work.Result != evidence.Completed
		}
	}
	return open && o.mayProvision && !o.vouchedFor
}

// NeedsTaint reports whether state takes for whole an object that [Object.MayBeHalfMade].
func (o *Object) NeedsTaint() bool {
	return o.saved && !o.tainted && o.Exists != Absent && o.MayBeHalfMade()
}

// LeavesNothing reports whether o is unsettled, and yet nothing of it can exist: its type
// lives only in state, no version of the state has it, and it has no provisioner.
func (o *Object) LeavesNothing() bool {
	wasInState := len(o.Versions) > 0 || o.LastSeen != "" ||
		slices.ContainsFunc(o.History, func(work evidence.Work) bool { return work.Action != safeapply.ActionCreate })
	return !o.Settled() && tfstate.LivesInState(o.Type) && !wasInState && !o.mayProvision
}
