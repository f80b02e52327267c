package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/internal/tfstate/statetest"
	"github.com/tfsafe/tfsafe/recovery/internal/history"
	"github.com/tfsafe/tfsafe/recovery/internal/merge"
)

type writer struct {
	serial  uint64
	entries []string
	writes  int
}

// overlap has a second writer start from any of the first one's versions, and
// interleaves their checkpoints. It returns the writes, and the objects that exist.
func overlap(t *testing.T, random *rand.Rand, longest int) (writes []*history.Version, existing map[string]bool) {
	existing = map[string]bool{"a=1": true, "b=2": true, "c=3": true}
	first, second := &writer{serial: 5, entries: []string{"a=1", "b=2", "c=3"}, writes: 1 + random.IntN(longest)}, &writer{}
	save := func(w *writer) {
		writes = append(writes, &history.Version{File: statetest.Parse(t, w.serial, strings.Join(w.entries, " ")), Listed: true})
	}
	save(first)
	for evictedAfter := random.IntN(first.writes); first.writes+second.writes > 0; evictedAfter-- {
		if evictedAfter == 0 {
			*second = writer{first.serial, slices.Clone(first.entries), 1 + random.IntN(longest)}
		}
		w := first
		if first.writes == 0 || second.writes > 0 && random.IntN(2) == 0 {
			w = second
		}
		if len(w.entries) > 0 && random.IntN(4) == 0 {
			i := random.IntN(len(w.entries))
			delete(existing, w.entries[i])
			w.entries = slices.Delete(w.entries, i, i+1)
		} else {
			made := fmt.Sprintf("n%d=n%[1]d", len(writes))
			w.entries, existing[made] = append(w.entries, made), true
		}
		w.serial, w.writes = w.serial+1, w.writes-1
		save(w)
	}
	return writes, existing
}

func TestNoObjectIsDroppedInSilence(t *testing.T) {
	random, refused := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	const trials = 1000
	for trial := range trials {
		longest := 4
		if trial%10 < 2 {
			longest = 15 // as when each resource is saved
		}
		versions, existing := overlap(t, random, longest)
		current, isPolled := versions[len(versions)-1], trial%2 == 0
		if isPolled {
			// Polling misses checkpoints. It is a fork only if it saw what was lost.
			versions = slices.DeleteFunc(versions, func(v *history.Version) bool { return v != current && random.IntN(3) == 0 })
			for _, v := range versions {
				v.Listed = false
			}
		}
		state, sound := mergeAll(history.Forks(versions, current), current.File)
		if !sound {
			refused[isPolled]++
			continue
		}
		for word := range existing {
			name, _, _ := strings.Cut(word, "=")
			address := "t." + name
			// What polling cannot place, it must at least not take out of the current state.
			if state.Instances[address] == nil && (!isPolled || current.Instances[address] != nil) {
				t.Fatalf("trial %d dropped %s, from:\n%s", trial, address, describe(versions))
			}
		}
	}
	t.Logf("refused: %d of %d with every version, and %d of %[2]d with some", refused[false], trials/2, refused[true])
	if refused[false] > trials/20 {
		t.Error("too many were refused although every version was at hand")
	}
}

func mergeAll(forks []history.Fork, state tfstate.File) (_ tfstate.File, sound bool) {
	for _, fork := range forks {
		sides := merge.Fork{Current: state, Lost: fork.Lost.File}
		for _, base := range fork.Bases {
			sides.Bases = append(sides.Bases, base.File)
		}
		if fork.Open && len(fork.Bases) > 0 {
			sides.Bases = append(sides.Bases, tfstate.File{})
		}
		result := merge.Merge(sides, nil)
		if state = result.State; len(result.Conflicts) > 0 {
			return state, false
		}
	}
	return state, true
}

func describe(versions []*history.Version) (text string) {
	for _, v := range versions {
		text += fmt.Sprintln(v.Serial, v.Listed, tfstate.Differences(v.File, tfstate.File{}))
	}
	return text
}
