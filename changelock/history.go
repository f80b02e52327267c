package changelock

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// A Generation is a point in the order of a store's applies and merges. Keep the
// one from [Locks.Planned] with the plan, and give it to [Locks.Acquire].
type Generation int64

// rememberedTargets bounds the history, as each change may bring a workspace of its own.
const rememberedTargets = 1000

// A history remembers enough of each target's applies and merges to tell whether
// a plan is superseded. When it has forgotten, it says that the plan is.
type history struct {
	Marks map[string]mark `json:"marks,omitempty"`
	// Forgotten is the latest event on any target that has been dropped.
	Forgotten Generation `json:"forgotten,omitempty"`
}

type mark struct {
	Latest event `json:"latest"`
	// Other is the latest event of any change but Latest's.
	Other event `json:"other,omitzero"`
}

type event struct {
	Change string     `json:"change,omitempty"`
	At     Generation `json:"at"`
	Claim  string     `json:"claim,omitempty"`
}

func (h *history) of(t Target) mark {
	forgotten := event{At: h.Forgotten}
	return cmp.Or(h.Marks[t.State.Key()], mark{Latest: forgotten, Other: forgotten})
}

func (h *history) add(t Target, e event) {
	m := h.of(t)
	if m.Latest.Change != e.Change {
		m.Other = m.Latest
	}
	m.Latest = e
	if h.Marks == nil {
		h.Marks = map[string]mark{}
	}
	h.Marks[t.State.Key()] = m

	if len(h.Marks) > rememberedTargets {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(h.Marks)), func(a, b string) int {
			return cmp.Compare(h.Marks[a].Latest.At, h.Marks[b].Latest.At)
		})
		h.Forgotten = max(h.Forgotten, h.Marks[oldest].Latest.At)
		delete(h.Marks, oldest)
	}
}

// withdraw puts back the mark from before a claim, unless another event followed.
func (h *history) withdraw(t Target, claim string, before mark) {
	if h.of(t).Latest.Claim == claim {
		h.Marks[t.State.Key()] = before
	}
}

func (h *history) checkPlan(id string, t Target, planned Generation) error {
	m := h.of(t)
	e := m.Latest
	if e.Change == id {
		e = m.Other
	}
	switch {
	case e.At <= planned:
		return nil
	case e.Change == "":
		return fmt.Errorf("%w: over %d other targets have changed since it was made; plan again", ErrSuperseded, rememberedTargets)
	}
	return fmt.Errorf("%w: change %s was applied or merged on %s after it was made; update the branch and plan again",
		ErrSuperseded, plain.Line(e.Change), t)
}
