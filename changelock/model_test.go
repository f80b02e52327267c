package changelock_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tfsafe/tfsafe/changelock"
)

// The model keeps a full log of events and applies the policies one event at a time.
type model struct {
	applied map[pair]bool // every target of every change
	locks   map[pair]bool
	merged  map[string]bool
	log     []pair // applies and merges
}

type pair struct{ id, dir string }

func (p pair) is(policies ...string) bool {
	return slices.Contains(policies, strings.TrimRight(p.dir, "12"))
}

func (m *model) targets(id string) []pair {
	return slices.DeleteFunc(slices.Collect(maps.Keys(m.applied)), func(p pair) bool { return p.id != id })
}

func (m *model) heldByOther(p pair) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.locks)), func(l pair) bool { return l.dir == p.dir && l.id != p.id })
}

// wanted is what an apply on p must take.
func (m *model) wanted(p pair) []pair {
	return slices.DeleteFunc(append(m.targets(p.id), p), func(q pair) bool {
		if !m.merged[p.id] {
			return !q.is("strict", "apply")
		}
		stillToApply := q == p || !m.applied[q]
		needed := q.is("strict") && (p.is("strict", "merge") || !m.allApplied(p.id)) || q.is("merge") && stillToApply
		return !needed
	})
}

func (m *model) allApplied(id string) bool {
	return !slices.ContainsFunc(m.targets(id), func(p pair) bool { return p.is("strict", "merge") && !m.applied[p] })
}

func (m *model) refusal(p pair, planned int) error {
	switch {
	case m.heldByOther(p), slices.ContainsFunc(m.wanted(p), m.heldByOther):
		return changelock.ErrHeld
	case slices.ContainsFunc(m.log[planned:], func(e pair) bool { return e.dir == p.dir && e.id != p.id }):
		return changelock.ErrSuperseded
	}
	return nil
}

func (m *model) apply(p pair, succeeded bool) {
	for _, q := range m.wanted(p) {
		m.locks[q] = true
	}
	m.applied[p] = succeeded
	m.log = append(m.log, p)
	m.release(p.id)
}

func (m *model) merge(id string) {
	if m.merged[id] {
		return
	}
	m.merged[id] = true
	for _, p := range m.targets(id) {
		m.log = append(m.log, p)
		if p.is("strict", "merge") {
			m.locks[p] = true
		}
	}
	m.release(id)
}

func (m *model) release(id string) {
	maps.DeleteFunc(m.locks, func(p pair, _ bool) bool {
		return p.id == id && m.merged[id] && (p.is("apply") || p.is("merge") && m.applied[p] || m.allApplied(id))
	})
}

type savedPlan struct {
	pair
	generation changelock.Generation
	logLength  int
}

func (m *model) tryApply(t *rapid.T, r *repo, plan savedPlan) {
	want := m.refusal(plan.pair, plan.logLength)
	if want == changelock.ErrHeld { //nolint:errorlint // the model returns bare sentinels
		r.want(r.Check(t.Context(), plan.id, target(plan.dir)), want)
	} else {
		r.must(r.Check(t.Context(), plan.id, target(plan.dir)))
	}
	undo, err := r.Acquire(t.Context(), plan.id, target(plan.dir), plan.generation)
	if r.want(err, want); err != nil || plan.id == "" {
		return
	}
	switch rapid.SampledFrom([]string{"applied", "failed", "undone"}).Draw(t, "outcome") {
	case "applied":
		r.must(r.Applied(t.Context(), plan.id, target(plan.dir)))
		m.apply(plan.pair, true)
	case "failed":
		r.must(r.Failed(t.Context(), plan.id, target(plan.dir)))
		m.apply(plan.pair, false)
	case "undone":
		r.must(undo(t.Context()))
		m.applied[plan.pair] = false
	}
}

func TestAgreesWithModel(t *testing.T) {
	ids := rapid.SampledFrom([]string{"1", "2", "3"})
	dirs := rapid.SampledFrom([]string{"strict1", "strict2", "apply1", "merge1", "none1"})
	rapid.Check(t, func(t *rapid.T) {
		r := newRepo(t)
		m := &model{applied: map[pair]bool{}, locks: map[pair]bool{}, merged: map[string]bool{}}
		var plans []savedPlan
		plan := func(t *rapid.T) {
			p := pair{rapid.OneOf(ids, ids, rapid.Just("")).Draw(t, "change"), dirs.Draw(t, "dir")}
			plans = append(plans, savedPlan{p, r.plan(p.id, p.dir), len(m.log)})
			if p.id != "" {
				m.applied[p] = false
			}
		}
		plan(t)
		t.Repeat(map[string]func(*rapid.T){
			"plan":  plan,
			"apply": func(t *rapid.T) { m.tryApply(t, r, rapid.SampledFrom(plans).Draw(t, "plan")) },
			"run": func(t *rapid.T) {
				plan(t)
				m.tryApply(t, r, plans[len(plans)-1])
			},
			"merge": func(t *rapid.T) {
				id := ids.Draw(t, "change")
				r.merge(id)
				m.merge(id)
			},
			"close": func(t *rapid.T) { r.must(r.Closed(t.Context(), ids.Draw(t, "change"))) },
			"unlock": func(t *rapid.T) {
				id := ids.Draw(t, "change")
				r.must(r.unlock(id))
				maps.DeleteFunc(m.locks, func(p pair, _ bool) bool { return p.id == id })
			},
			"": func(*rapid.T) {
				var want []string
				for p := range m.locks {
					want = append(want, p.id+":"+p.dir)
				}
				slices.Sort(want)
				r.wantHeld(want...)
			},
		})
	})
}
