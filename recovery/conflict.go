package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/merge"
)

// MergeOptions choose a side for the addresses in a [Conflict], and need [Options.By].
// Each choice is an address, or a pattern in which * stands for any text. An address wins
// over a pattern. Addresses that are not in conflict are not affected.
//
// An object that is left out this way still exists. [Reconciler.Verify] fails
// until it is destroyed and forgotten, or adopted at another address.
type MergeOptions struct {
	// Keep leaves these as the current state has them, and Take as the lost version does.
	Keep, Take []string
}

// A Conflict is a reason why a merge needs a person.
type Conflict struct {
	// Hazard is a name for scripts, such as both_created, and Reason a sentence.
	Hazard string `json:"hazard"`
	Reason string `json:"reason"`
	// Addresses name a root output as output.NAME.
	Addresses []string `json:"addresses"`
}

var reasons = map[merge.Hazard]string{
	merge.BothCreated:       "Both writers made an object at this address.",
	merge.BothChanged:       "Both writers changed it, or read different values for it.",
	merge.SharedOutput:      "Both writers changed this output. Either value may be stale until the next apply.",
	merge.AmbiguousBase:     "The versions at hand do not show which writer changed it.",
	merge.OtherLineage:      "The lost version has another lineage, so it may be another state altogether.",
	merge.LostDependency:    "The first was built on an object that the other writer destroyed, replaced or moved.",
	merge.Crossed:           "Each writer built on something that the other updated.",
	merge.TwoAddresses:      "One object would have several addresses.",
	merge.MovedAndDestroyed: "One writer moved it here, and the other destroyed it.",
	merge.OtherProvider:     "One resource would have two providers.",
	merge.OtherSchema:       "A newer provider wrote it than the one that the other writer used.",
}

func publicConflict(c merge.Conflict, sides merge.Fork) Conflict {
	public := Conflict{Hazard: string(c.Hazard), Reason: reasons[c.Hazard], Addresses: c.Addresses}
	current := sides.Current.IDAt(c.Addresses[0])
	lost := sides.Lost.IDAt(c.Addresses[0])
	if len(c.Addresses) == 1 && current != lost {
		public.Reason += fmt.Sprintf(" Its ID is %s in the current state, and %s in the lost version.", quotedID(current), quotedID(lost))
	}
	return public
}

func quotedID(id string) string {
	if id == "" {
		return "not"
	}
	return fmt.Sprintf("%q", id)
}

func refuseConflicts(conflicts []Conflict) error {
	var addresses []string
	for _, c := range conflicts {
		addresses = append(addresses, c.Addresses...)
	}
	slices.Sort(addresses)
	return ErrConflict.advising(StepChooseSide, "nothing was written. Merge again, and choose the current state's side or the lost version's for: %s",
		listSome(slices.Compact(addresses)))
}

type choice struct {
	pattern string
	matches func(address string) bool
	side    merge.Side
}

type choices []choice

func newChoices(opts *MergeOptions) (all choices) {
	if opts == nil {
		return nil
	}
	for side, patterns := range map[merge.Side][]string{merge.Current: opts.Keep, merge.Lost: opts.Take} {
		for _, pattern := range patterns {
			pattern = strings.TrimSpace(pattern)
			all = append(all, choice{pattern, tfstate.Matcher(pattern), side})
		}
	}
	return all
}

// side is neither if the choices contradict each other.
func (all choices) side(at string) (side merge.Side) {
	exact := slices.ContainsFunc(all, func(c choice) bool { return c.pattern == at })
	for _, c := range all {
		switch {
		case !c.matches(at), exact && c.pattern != at:
		case side != 0 && side != c.side:
			return 0
		default:
			side = c.side
		}
	}
	return side
}

// refuseUnused catches a mistyped address, or one whose entry someone expects to be left alone.
func (all choices) refuseUnused(chosen []string, redact func(string) string) error {
	for _, c := range all {
		if !slices.ContainsFunc(chosen, c.matches) {
			return ErrWhichObject.because("%s is in no conflict, so there is no side to choose. Leave it out", redact(c.pattern))
		}
	}
	return nil
}
