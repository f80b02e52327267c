package inventory

import (
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

// Missing returns the addresses at which state lacks the lost side's work.
func (v *Inventory) Missing(f *evidence.Fork) []string {
	if f.Closed != "" {
		return []string{}
	}
	return slices.DeleteFunc(append([]string{}, tfstate.Differences(v.ev.Current.File, f.Lost.File)...), func(address string) bool {
		return !f.Changed(address) || v.isAccountedFor(f, address)
	})
}

// isAccountedFor is true if what the lost side made at an address is in state or
// gone, and state does not have the object that it updated or destroyed there.
func (v *Inventory) isAccountedFor(f *evidence.Fork, address string) bool {
	for _, e := range f.Lost.EntriesAt(address) {
		if o := v.Find(evidence.Key{Address: address, ID: e.ID}); o != nil && !o.InState && !o.Settled() {
			return false
		}
	}
	current := v.ev.Current.Instances[address]
	return current == nil || !slices.ContainsFunc(f.Bases, func(base tfstate.File) bool {
		was := base.Instances[address]
		return was != nil && was.Identity == current.Identity
	})
}
