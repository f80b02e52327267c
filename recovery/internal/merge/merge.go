// Package merge joins two versions of a state that grew from one base, by
// resource instance. It runs nothing, and never looks inside an entry: each
// address gets one side's entry whole, or the merge is refused.
package merge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A Side is one of the two versions. The zero value is neither.
type Side int

// The sides.
const (
	Current Side = iota + 1
	Lost
)

// A Fork is two versions, and where they may have parted.
type Fork struct {
	// Bases are all the versions that may be the last that both sides saw. An
	// address is merged only if they agree about it, so with none, nothing is.
	Bases         []tfstate.File
	Current, Lost tfstate.File
}

// A Result is a merged state, which is sound only if there are no Conflicts.
type Result struct {
	State     tfstate.File
	Conflicts []Conflict
	// Chosen are the addresses that were in conflict until a side was chosen.
	Chosen map[string]Side
}

// OutputPrefix makes an address of a root output's name.
const OutputPrefix = "output."

// Merge brings what the lost side did into the current one. choose, which may
// be nil, is asked about each address in a conflict, and about no other.
func Merge(f Fork, choose func(address string) Side) Result {
	m := merger{Fork: f, differing: tfstate.Differences(f.Current, f.Lost), chosen: map[string]Side{}}
	for {
		result := m.attempt()
		settled := len(m.chosen)
		for _, conflict := range result.Conflicts {
			for _, address := range conflict.Addresses {
				if choose != nil && choose(address) != 0 {
					m.chosen[address] = choose(address)
				}
			}
		}
		// A choice can cause another conflict, as by dropping what something is built on.
		if len(m.chosen) == settled {
			return result
		}
	}
}

type merger struct {
	Fork
	differing []string
	chosen    map[string]Side

	// The rest belongs to one attempt. taken has each differing address that is not in conflict.
	taken     map[string]Side
	merged    map[string]*tfstate.Instance
	conflicts []Conflict
}

func (m *merger) attempt() Result {
	m.taken = map[string]Side{}
	m.merged = map[string]*tfstate.Instance{}
	m.conflicts = nil
	maps.Copy(m.merged, m.Current.Instances)
	for _, address := range m.differing {
		side := m.decide(address, func(a, b tfstate.File) bool { return tfstate.Same(a.Instances[address], b.Instances[address]) })
		if side != 0 {
			m.taken[address] = side
		}
		if side == Lost {
			m.take(address)
		}
	}
	m.mergeTheRest()
	m.findHazards()

	state := m.Current
	if state.Lineage == "" {
		state = m.Lost // there is no state yet
	}
	state.Outputs = m.mergeOutputs()
	return Result{State: state.WithUnknownFieldsOf(m.Lost).With(m.merged), Conflicts: m.conflicts, Chosen: m.chosen}
}

// decide returns the side that changed something, about which the two differ.
// If that is not one and the same side under every base, it notes a conflict.
func (m *merger) decide(address string, same func(a, b tfstate.File) bool) Side {
	if side := m.chosen[address]; side != 0 {
		return side
	}
	changers := map[Side]bool{}
	for _, base := range m.Bases {
		switch {
		case same(base, m.Current):
			changers[Lost] = true
		case same(base, m.Lost):
			changers[Current] = true
		default:
			changers[0] = true
		}
	}
	switch {
	case m.Current.Lineage != "" && m.Current.Lineage != m.Lost.Lineage:
		m.refuse(OtherLineage, address)
	case len(changers) != 1:
		m.refuse(AmbiguousBase, address)
	case changers[Lost]:
		return Lost
	case changers[Current]:
		return Current
	case m.Current.Instances[address] == nil && m.Lost.Instances[address] == nil:
		m.refuse(SharedOutput, address)
	case m.Bases[0].Instances[address] == nil:
		m.refuse(BothCreated, address)
	default:
		m.refuse(BothChanged, address)
	}
	return 0
}

func (m *merger) take(address string) {
	m.merged[address] = m.Lost.Instances[address]
	if m.merged[address] == nil {
		delete(m.merged, address)
	}
}

// mergeTheRest takes what only the lost side changed about data sources, and in
// its remarks on objects. The next plan works out both afresh, so they never conflict.
func (m *merger) mergeTheRest() {
	var base tfstate.File
	if len(m.Bases) > 0 {
		base = m.Bases[0]
	}
	for address, lost := range m.Lost.Instances {
		was := base.Instances[address]
		current := m.Current.Instances[address]
		untouched := tfstate.Same(was, current) && (was == nil || tfstate.SameRemarks(was, current))
		if untouched && (!lost.Managed() || tfstate.Same(lost, current) && !tfstate.SameRemarks(lost, current)) {
			m.take(address)
		}
	}
}

func (m *merger) mergeOutputs() map[string]json.RawMessage {
	all := map[string]json.RawMessage{}
	maps.Copy(all, m.Lost.Outputs)
	maps.Copy(all, m.Current.Outputs)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		same := func(a, b tfstate.File) bool { return bytes.Equal(a.Outputs[name], b.Outputs[name]) }
		if same(m.Current, m.Lost) {
			continue
		}
		all[name] = m.side(cmp.Or(m.decide(OutputPrefix+name, same), Current)).Outputs[name]
		if all[name] == nil {
			delete(all, name)
		}
	}
	return all
}

func (m *merger) side(s Side) tfstate.File {
	if s == Lost {
		return m.Lost
	}
	return m.Current
}

func (s Side) other() Side { return Current + Lost - s }
