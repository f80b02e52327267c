package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
)

// A result is one schedule's line in the results file.
type result struct {
	Seed uint64 `json:"seed"`
	// Broken are the checks that failed, or the reason why none could be made.
	Broken string `json:"broken,omitempty"`
	// Facts name what the schedule had and what happened, once for each time.
	Facts []string `json:"facts"`
}

// results are kept in a file if they have a path, so that a later batch can go on from them.
type results struct {
	path   string
	mu     sync.Mutex
	bySeed map[uint64]result
}

func loadResults(t *testing.T, path string) *results {
	r := &results{path: path, bySeed: map[uint64]result{}}
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	for line := range strings.Lines(string(data)) {
		var each result
		if !strings.HasSuffix(line, "\n") { // a crash cut it short
			must(t, os.Truncate(path, int64(len(data)-len(line))))
			break
		}
		must(t, json.Unmarshal([]byte(line), &each))
		r.bySeed[each.Seed] = each
	}
	return r
}

func (r *results) add(each result, transcript func() string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bySeed[each.Seed] = each
	if r.path == "" {
		return nil
	}
	if each.Broken != "" {
		if err := os.WriteFile(fmt.Sprintf("%s.seed-%d.log", r.path, each.Seed), []byte(each.Broken+"\n\n"+transcript()), 0o600); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(r.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(each), file.Sync(), file.Close())
}

func (r *results) broken() (seeds []uint64) {
	for _, seed := range slices.Sorted(maps.Keys(r.bySeed)) {
		if r.bySeed[seed].Broken != "" {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

const (
	strandedFact = "kill that stranded a lock: "
	provenDead   = "proven dead"
	attested     = "attested"
)

func (r *results) summary() string {
	counts := map[string]int{}
	var proven, unproven int
	for _, each := range r.bySeed {
		for _, fact := range each.Facts {
			counts[fact]++
			if strings.HasPrefix(fact, strandedFact) && strings.HasSuffix(fact, provenDead) {
				proven++
			} else if strings.HasPrefix(fact, strandedFact) && strings.HasSuffix(fact, attested) {
				unproven++
			}
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d schedules, of which %d broke a check\n", len(r.bySeed), len(r.broken()))
	for _, fact := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&text, "%5d  %s\n", counts[fact], fact)
	}
	fmt.Fprintf(&text, "Of %d kills that stranded a lock which nobody force-unlocked, %d were proven dead.", proven+unproven, proven)
	return text.String()
}

func (w *world) facts() []string {
	s := w.schedule
	facts := []string{"binary: " + s.Binary, "backend: " + string(s.Backend), "store: " + string(s.Store)}
	for _, j := range w.jobs {
		facts = append(facts, "runner: "+string(j.Runner))
	}
	for _, s := range w.strikes {
		facts = append(facts, "struck: "+s.String())
	}
	for fact, holds := range map[string]bool{
		"schedule: no fault struck":            len(w.strikes) == 0,
		"schedule: load made the store slow":   w.store.wasSlow.Load(),
		"schedule: jobs raced for one plan":    s.SharedPlan != nil,
		"schedule: objects fell out of state":  w.leftOutOfState > 0,
		"incident that ended in " + w.recovery: w.recovery != "",
	} {
		if holds {
			facts = append(facts, fact)
		}
	}
	for _, step := range slices.Compact(slices.Sorted(slices.Values(w.steps))) {
		facts = append(facts, "incident that took the step: "+step)
	}
	return slices.Sorted(slices.Values(append(facts, w.strandings()...)))
}

// strandings says what became of each lock whose holder was killed.
func (w *world) strandings() (facts []string) {
	for _, lock := range w.backend.jobLocks() {
		i := slices.IndexFunc(w.strikes, func(s strike) bool { return s.endsTheRun() && s.Kind != killProvider && s.job.name == lock.job })
		if i < 0 || lock.freedBy == lock.job {
			continue
		}
		fate := provenDead
		switch {
		case lock.freedBy == foreigner:
			fate = "force-unlocked"
		case lock.freedBy == "":
			fate = "stuck"
		case slices.Contains(w.attested, lock.ID):
			fate = attested
		}
		victim, moment := w.strikes[i].job, "in a plan"
		if lock.Operation == statelock.OperationApply {
			moment = "before an apply's first object"
			if slices.ContainsFunc(w.cloud.created(), func(o object) bool { return o.plan == victim.plan }) {
				moment = "after an apply's first object"
			}
		}
		facts = append(facts, fmt.Sprintf("%s%s, %s, %s", strandedFact, victim.Runner, moment, fate))
	}
	return facts
}
