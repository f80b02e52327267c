package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The facts that the summary's shares are made of.
const (
	incidentFact        = "incident"
	personFact          = "incident: a person was needed"
	heldFact            = "incident: applies were held"
	needlessHoldFact    = "incident: applies were held, and nothing fell out of state"
	refusalFact         = "refusal"
	needlessRefusalFact = "refusal: needless"
)

func (w *world) facts() []string {
	s, in, fellOut := w.schedule, w.incident, len(w.fellOut()) > 0
	facts := []string{"binary: " + s.Binary, "backend: " + string(s.Backend), "store: " + string(s.Store), "fleet: " + string(s.Fleet)}
	add := func(holds bool, fact string) {
		if holds {
			facts = append(facts, fact)
		}
	}
	for _, j := range w.jobs {
		refused := j.hasEnded() && j.exitedWith(exitRefused)
		add(true, "job: "+string(j.Action))
		add(j.providerFailed(), "struck: the provider fails: "+string(j.Failure))
		add(refused, refusalFact)
		add(refused && !w.hadToBeRefused(j), needlessRefusalFact)
	}
	for _, s := range w.strikes {
		add(true, "struck: "+s.String())
	}
	add(!w.wasStruck(), "schedule: no fault struck")
	add(w.store.wasSlow.Load(), "schedule: load made the store slow")
	add(s.Workspace != "", "schedule: in a named workspace")
	add(s.Jobs[0].Shallow, "schedule: in clones of depth 1")
	add(fellOut, "schedule: objects fell out of state")
	add(in.happened, incidentFact)
	add(in.happened, "incident on "+string(s.Fleet))
	add(len(in.byHand) > 0, personFact)
	add(len(in.byHand) > 0, "incident on "+string(s.Fleet)+": a person was needed")
	add(len(in.byHand) > 0 && !fellOut, personFact+", and nothing fell out of state")
	add(in.held, heldFact)
	add(in.held && !fellOut, needlessHoldFact)
	add(in.recovery != "", "recovery that ended in "+in.recovery)
	for _, step := range slices.Compact(slices.Sorted(slices.Values(in.byHand))) {
		add(true, "step by hand: "+step)
	}
	return slices.Sorted(slices.Values(facts))
}

// summary counts each fact, and ends with the table of docs/campaign.md.
func (r *results) summary() string {
	counts := map[string]int{}
	for _, each := range r.bySeed {
		for _, fact := range each.Facts {
			counts[fact]++
		}
	}
	var text strings.Builder
	text.WriteString("\n")
	for _, fact := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&text, "%5d  %s\n", counts[fact], fact)
	}
	text.WriteString("\n| Measure | Result |\n|---|---|\n")
	share := func(measure string, part, whole int) {
		fmt.Fprintf(&text, "| %s | %d of %d (%.0f%%) |\n", measure, part, whole, 100*float64(part)/float64(max(whole, 1)))
	}
	share("Schedules that broke a check", len(r.broken()), len(r.bySeed))
	share("Schedules with an incident", counts[incidentFact], len(r.bySeed))
	share("Incidents that needed a person", counts[personFact], counts[incidentFact])
	share("Holds that were needless", counts[needlessHoldFact], counts[heldFact])
	share("Refusals that were needless", counts[needlessRefusalFact], counts[refusalFact])
	return text.String()
}
