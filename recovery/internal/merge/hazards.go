package merge

import (
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A Hazard is a reason why two versions cannot be joined without a person.
type Hazard string

// Hazards at one address.
const (
	BothCreated Hazard = "both_created"
	// BothChanged includes a delete on one side, and a refresh that read other values.
	BothChanged   Hazard = "both_changed"
	SharedOutput  Hazard = "shared_output"
	AmbiguousBase Hazard = "ambiguous_base"
	OtherLineage  Hazard = "other_lineage"
)

// Hazards between addresses, each of which merges cleanly by itself.
const (
	// LostDependency is an object built on one that the other side destroyed, replaced or moved.
	LostDependency Hazard = "lost_dependency"
	// Crossed sides each built on something that the other updated, so neither can have come first.
	Crossed Hazard = "crossed"
	// TwoAddresses is one object that the sides put at different addresses.
	TwoAddresses Hazard = "two_addresses"
	// MovedAndDestroyed is an object that one side moved, and the other destroyed.
	MovedAndDestroyed Hazard = "moved_and_destroyed"
	OtherProvider     Hazard = "other_provider"
	OtherSchema       Hazard = "other_schema"
)

// A Conflict is one hazard, and the addresses for which a side can be chosen.
type Conflict struct {
	Hazard    Hazard
	Addresses []string
}

func (m *merger) refuse(hazard Hazard, addresses ...string) {
	m.conflicts = append(m.conflicts, Conflict{hazard, addresses})
}

// findHazards looks for conflicts between the merged instances. It trusts an entry that a
// person chose, unless the resulting state would be invalid.
func (m *merger) findHazards() {
	stale := map[Side][]string{}
	for _, side := range []Side{Current, Lost} {
		stale[side] = m.checkDependencies(side)
		m.checkMoves(side)
		m.checkSchemas(side)
	}
	if len(stale[Current]) > 0 && len(stale[Lost]) > 0 {
		m.refuse(Crossed, slices.Concat(stale[Current], stale[Lost])...)
	}
	m.checkIdentities()
	m.checkProviders()
}

// from returns the merged instances that only this side has.
func (m *merger) from(side Side) (instances []*tfstate.Instance) {
	for _, at := range m.differing {
		if i := m.merged[at]; i != nil && m.taken[at] == side {
			instances = append(instances, i)
		}
	}
	return instances
}

// unvouched is [merger.from] without those that a person chose.
func (m *merger) unvouched(side Side) []*tfstate.Instance {
	return slices.DeleteFunc(m.from(side), func(i *tfstate.Instance) bool { return m.chosen[i.Address] != 0 })
}

// checkDependencies refuses a side's work if an object under it is no longer
// the same one. It returns the work that rests on one that was only updated.
// State names a dependency by its resource, so any instance of that counts.
func (m *merger) checkDependencies(side Side) (stale []string) {
	gone := map[string]string{}
	updated := map[string]bool{}
	for _, at := range m.differing {
		if m.taken[at] != side.other() {
			continue
		}
		seen := m.side(side).Instances[at]
		now := m.merged[at]
		if seen != nil && (now == nil || now.Identity != seen.Identity) {
			gone[tfstate.Address(at).InConfiguration()] = at
		} else {
			updated[tfstate.Address(at).InConfiguration()] = true
		}
	}
	for _, i := range m.unvouched(side) {
		addresses := []string{i.Address}
		for _, dependency := range i.Dependencies {
			if at := gone[dependency]; at != "" {
				addresses = append(addresses, at)
			}
		}
		if len(addresses) > 1 {
			m.refuse(LostDependency, addresses...)
		} else if slices.ContainsFunc(i.Dependencies, func(dependency string) bool { return updated[dependency] }) {
			stale = append(stale, i.Address)
		}
	}
	return stale
}

func identities(f tfstate.File) map[string][]string {
	addresses := make(map[string][]string, len(f.Instances))
	for at, i := range f.Instances {
		if i.Managed() {
			addresses[i.Identity] = append(addresses[i.Identity], at)
		}
	}
	return addresses
}

// checkMoves finds the delete that a move hides: both sides vacate the old address.
func (m *merger) checkMoves(side Side) {
	if len(m.Bases) == 0 {
		return
	}
	before := identities(m.Bases[0])
	theirs := identities(m.side(side.other()))
	for _, i := range m.unvouched(side) {
		if was := before[i.Identity]; len(was) > 0 && !slices.Contains(was, i.Address) && len(theirs[i.Identity]) == 0 {
			m.refuse(MovedAndDestroyed, i.Address)
		}
	}
}

// checkSchemas refuses entries from a newer provider than the other side's,
// whose release could then no longer read the state.
func (m *merger) checkSchemas(side Side) {
	newest := map[string]uint64{}
	for _, i := range m.side(side.other()).Instances {
		if i.Managed() {
			newest[i.Resource.Type] = max(newest[i.Resource.Type], i.Schema)
		}
	}
	for _, i := range m.unvouched(side) {
		if theirs, used := newest[i.Resource.Type]; used && i.Schema > theirs {
			m.refuse(OtherSchema, i.Address)
		}
	}
}

// checkIdentities refuses an ID at more addresses than either side has it at.
func (m *merger) checkIdentities() {
	current := identities(m.Current)
	lost := identities(m.Lost)
	merged := identities(tfstate.File{Instances: m.merged})
	for _, i := range m.from(Lost) {
		if addresses := merged[i.Identity]; len(addresses) > max(len(current[i.Identity]), len(lost[i.Identity])) {
			m.refuse(TwoAddresses, slices.Sorted(slices.Values(addresses))...)
			delete(merged, i.Identity)
		}
	}
}

// checkProviders refuses a resource with two providers, which a state cannot express.
func (m *merger) checkProviders() {
	providers := map[string]string{}
	mixed := map[string][]string{}
	for _, i := range m.merged {
		resource := i.Resource.Address()
		if provider, seen := providers[resource]; seen && provider != i.Resource.Provider && i.Managed() {
			mixed[resource] = nil
		}
		providers[resource] = i.Resource.Provider
	}
	for _, at := range m.differing {
		if i := m.merged[at]; i != nil {
			if addresses, isMixed := mixed[i.Resource.Address()]; isMixed {
				mixed[i.Resource.Address()] = append(addresses, at)
			}
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(mixed)) {
		m.refuse(OtherProvider, mixed[resource]...)
	}
}
