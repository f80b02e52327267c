package recovery

import (
	"fmt"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// A Fork is a version of the state that the current one does not descend from:
// another writer overwrote it, or it was never saved.
type Fork struct {
	// ID is for [Reconciler.Dismiss].
	ID string `json:"id"`
	// Source, Time and Serial are the lost version's.
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	Serial uint64    `json:"serial"`
	// Missing are the addresses at which state still lacks that version's work.
	Missing    []string   `json:"missing"`
	Resolution Resolution `json:"resolution"`
}

// A Resolution says what has been done about a [Fork].
type Resolution = evidence.Resolution

// The resolutions. A fork that has been verified is no longer listed.
const (
	ForkOpen   Resolution = "open"
	ForkMerged            = evidence.ForkMerged
	// ForkAccountedFor was not merged, but none of its work is missing.
	ForkAccountedFor Resolution = "accounted_for"
	ForkDismissed               = evidence.ForkDismissed
)

func publicFork(f *evidence.Fork, v *inventory.Inventory) Fork {
	public := Fork{ID: f.ID, Source: f.Lost.Source, Time: f.Lost.Time, Serial: f.Lost.Serial, Missing: v.Missing(f), Resolution: f.Closed}
	switch {
	case len(public.Missing) > 0:
		public.Resolution = ForkOpen
	case f.Closed == "":
		public.Resolution = ForkAccountedFor
	}
	return public
}

func forkDoubt(f *evidence.Fork, missing []string) Doubt {
	text := fmt.Sprintf("The state does not descend from %s (serial %d, %s)", f.Lost.Source, f.Lost.Serial, evidence.Clock(f.Lost.Time))
	if len(missing) > 0 {
		text += fmt.Sprintf(", and lacks its work on %s. Merge it", listSome(missing))
	}
	return Doubt{ID: f.ID, Kind: DoubtFork, Next: StepMerge, Message: plain.Line(text + ".")}
}

func listSome(addresses []string) string {
	const shown = 10
	text := strings.Join(addresses[:min(len(addresses), shown)], ", ")
	if len(addresses) > shown {
		text += fmt.Sprintf(" and %d more", len(addresses)-shown)
	}
	return text
}
