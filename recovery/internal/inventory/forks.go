package inventory

import (
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Missing returns the addresses at which state lacks the lost side's work.
func (v *Inventory) Missing(f *evidence.Fork) []string {
	if f.Closed != "" {
		return []string{}
	}
	moved := v.movedAndDestroyed(f)
	return slices.DeleteFunc(append([]string{}, tfstate.Differences(v.ev.Current.File, f.Lost.File)...), func(address string) bool {
		return !moved[address] && (!f.Changed(address) || v.isAccountedFor(f, address))
	})
}

// movedAndDestroyed returns the addresses to which state has moved objects that the lost side destroyed.
func (v *Inventory) movedAndDestroyed(f *evidence.Fork) map[string]bool {
	if len(f.Bases) == 0 {
		return nil
	}
	destroyed := map[string]bool{}
	for _, i := range f.Bases[0].Instances {
		destroyed[i.Identity] = i.Managed()
	}
	for _, i := range f.Lost.Instances {
		delete(destroyed, i.Identity)
	}
	moved := map[string]bool{}
	for address, i := range v.ev.Current.Instances {
		if destroyed[i.Identity] && !f.Changed(address) {
			moved[address] = true
		}
	}
	return moved
}

// isAccountedFor is true if what the lost side made at an address is in state or
// gone, and state does not have the object that it updated or destroyed there.
func (v *Inventory) isAccountedFor(f *evidence.Fork, address string) bool {
	for _, e := range f.Lost.EntriesAt(address) {
		o := v.Find(evidence.Key{Address: address, ID: e.ID})
		// An ID that identifies nothing does not show that state has the same object.
		if o != nil && (!o.InState && !o.Settled() || o.InState && !o.adopted && !tfstate.Identifies(o.Type, o.ID)) {
			return false
		}
	}
	current := v.ev.Current.Instances[address]
	return current == nil || !slices.ContainsFunc(f.Bases, func(base tfstate.File) bool {
		was := base.Instances[address]
		return was != nil && was.Identity == current.Identity
	})
}

// MadeTwice returns the entries that may stand for two objects. Their IDs cannot tell those apart, and
// two writers made one, or a merge left one out.
func (v *Inventory) MadeTwice() []*Object {
	return slices.DeleteFunc(v.Objects(), func(o *Object) bool {
		if o.Condition == Removed || tfstate.Identifies(o.Type, o.Key.ID) || tfstate.LivesInState(o.Type) {
			return true
		}
		var alive int
		for _, work := range o.History {
			switch {
			case work.Result != evidence.Completed:
			case work.Action == safeapply.ActionCreate:
				alive++
			case work.Action == safeapply.ActionDelete:
				alive = max(alive-1, 0)
			}
		}
		isStray := o.InState && slices.Contains(v.ev.Reconciled.Strays, o.Key)
		return !isStray && (alive < 2 || len(o.Creators()) < 2)
	})
}
