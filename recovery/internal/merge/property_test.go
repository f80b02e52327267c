package merge_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/internal/tfstate/statetest"
	"github.com/tfsafe/tfsafe/recovery/internal/merge"
)

// A thing is an object in a model of Terraform. built records the IDs and
// settings that its dependencies had when it was last applied.
type thing struct {
	id, setting, built string
	needs              []string
}

// A model is a state: things by name.
type model map[string]thing

type step struct {
	action, name string
	// fresh is the new ID, setting or name.
	fresh string
	needs []string
}

// apply carries out steps. It fails if one makes no sense in this state, or if a
// thing is left depending on an object that was destroyed.
func (m model) apply(steps []step) (_ model, ok bool) {
	m = maps.Clone(m)
	for _, s := range steps {
		if !m.take(s) {
			return nil, false
		}
	}
	for _, t := range m {
		for _, name := range t.needs {
			if under, exists := m[name]; !exists || !strings.Contains(t.built, "_"+under.id+"_") {
				return nil, false
			}
		}
	}
	return m, true
}

func (m model) take(s step) bool {
	t, exists := m[s.name]
	switch _, taken := m[s.fresh]; {
	case s.action == "delete":
		delete(m, s.name)
		return true
	case exists == (s.action == "create"), taken:
		return false
	case s.action == "rename":
		m[s.fresh] = t
		delete(m, s.name)
		return true
	case s.action == "create":
		t = thing{id: s.fresh, needs: s.needs}
	case s.action == "replace":
		t.id = s.fresh
	default:
		t.setting = s.fresh
	}
	t.built = ""
	for _, name := range t.needs {
		t.built += "_" + m[name].id + "_" + m[name].setting
	}
	m[s.name] = t
	return true
}

func (m model) state(t testing.TB) tfstate.File {
	var words []string
	for name, thing := range m {
		word := fmt.Sprintf("%s=%s:v%s%s", name, thing.id, thing.setting, thing.built)
		if len(thing.needs) > 0 {
			word += "<" + strings.Join(thing.needs, ",")
		}
		words = append(words, word)
	}
	return statetest.Parse(t, 1, strings.Join(words, " "))
}

type generator struct {
	*rand.Rand
	made int
}

func (g *generator) fresh() string {
	g.made++
	return fmt.Sprint("x", g.made)
}

// create draws up to two dependencies among the things that there are.
func (g *generator) create(m model, name string) step {
	s, names := step{action: "create", name: name, fresh: g.fresh()}, slices.Sorted(maps.Keys(m))
	for range min(g.IntN(3), len(names)) {
		s.needs = append(s.needs, names[g.IntN(len(names))])
	}
	return s
}

// change draws one change to a configuration, with the steps that Terraform adds for dependents.
func (g *generator) change(m model) []step {
	names := slices.Sorted(maps.Keys(m))
	action := []string{"create", "create", "create", "update", "update", "replace", "delete", "rename"}[g.IntN(8)]
	if action == "create" || len(names) == 0 {
		return []step{g.create(m, fmt.Sprint("new", g.IntN(12)))}
	}
	steps := []step{{action: action, name: names[g.IntN(len(names))], fresh: g.fresh()}}
	for _, name := range names {
		if slices.Contains(m[name].needs, steps[0].name) && (action == "replace" || action == "delete") {
			steps = append(steps, step{action: map[string]string{"replace": "update", "delete": "delete"}[action], name: name, fresh: g.fresh()})
		}
	}
	return steps
}

// run draws an apply of one to three changes that succeeds on base.
func (g *generator) run(base model) (steps []step, result model) {
	result = base
	for changes := 1 + g.IntN(3); changes > 0; {
		more := g.change(result)
		// An apply does one thing to each resource.
		again := slices.ContainsFunc(more, func(s step) bool {
			return slices.ContainsFunc(steps, func(done step) bool { return done.name == s.name || done.fresh == s.name })
		})
		if next, ok := result.apply(more); ok && !again {
			steps, result, changes = append(steps, more...), next, changes-1
		}
	}
	return steps, result
}

func TestMergeEqualsTheAppliesInTurnOrIsRefused(t *testing.T) {
	const pairs = 1500
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
	var refused int
	hazards := map[merge.Hazard]int{}
	for range pairs {
		base := model{}
		for i := range 4 + g.IntN(27) {
			base.take(g.create(base, fmt.Sprint("old", i)))
		}
		first, current := g.run(base)
		second, lost := g.run(base)
		result := merge.Merge(merge.Fork{Bases: []tfstate.File{base.state(t)}, Current: current.state(t), Lost: lost.state(t)}, nil)
		if len(result.Conflicts) > 0 {
			refused++
			hazards[result.Conflicts[0].Hazard]++
			continue
		}
		equals := func(m model, ok bool) bool { return ok && statetest.Differences(result.State, m.state(t)) == nil }
		if !equals(current.apply(second)) && !equals(lost.apply(first)) {
			t.Fatalf("the merge equals neither order of\n%v\n%v\non %v", first, second, base)
		}
	}
	t.Logf("%d of %d pairs were refused (%.0f%%), first for: %v", refused, pairs, 100*float64(refused)/pairs, hazards)
	// A merge that always refused would pass the rest, as would a model too tame to meet a hazard.
	met := min(hazards[merge.BothCreated], hazards[merge.BothChanged], hazards[merge.LostDependency], hazards[merge.TwoAddresses],
		hazards[merge.MovedAndDestroyed])
	if refused > pairs/2 || met == 0 {
		t.Errorf("refused %d of %d: %v", refused, pairs, hazards)
	}
}
