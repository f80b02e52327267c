package recovery

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfstate"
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
type Resolution string

// The resolutions. A fork that has been verified is no longer listed.
const (
	ForkOpen   Resolution = "open"
	ForkMerged Resolution = "merged"
	// ForkAccountedFor was not merged, but none of its work is missing.
	ForkAccountedFor Resolution = "accounted_for"
	ForkDismissed    Resolution = "dismissed"

	verified Resolution = "verified"
)

type fork struct {
	id   string
	lost *stateCopy
	// time is that of the later of the two sides' first writes, when the fork came about.
	time time.Time
	// bases is empty if nothing says where the two sides parted.
	bases []tfstate.File
	// closed is empty until the fork is merged or dismissed.
	closed Resolution
	// removals are when either side is known to have taken an object out of state on purpose.
	removals map[objectKey]time.Time
}

func forkID(lost tfstate.File) string { return "fork-" + lost.Fingerprint() }

// changed reports whether the lost side may have changed an address.
func (f *fork) changed(address string) bool {
	return len(f.bases) == 0 || slices.ContainsFunc(f.bases, func(base tfstate.File) bool {
		return !tfstate.Same(base.Instances[address], f.lost.Instances[address])
	})
}

// missing returns the addresses at which state lacks the lost side's work.
func (f *fork) missing(v *inventory) []string {
	if f.closed != "" {
		return []string{}
	}
	return slices.DeleteFunc(append([]string{}, tfstate.Differences(v.current.File, f.lost.File)...), func(address string) bool {
		return !f.changed(address) || f.isAccountedFor(address, v)
	})
}

// isAccountedFor is true if what the lost side made at an address is in state or
// gone, and state does not have the object that it updated or destroyed there.
func (f *fork) isAccountedFor(address string, v *inventory) bool {
	if lost := f.lost.Instances[address]; lost != nil {
		for _, e := range lost.Entries {
			if o := v.find(objectKey{address, e.ID}); o != nil && !o.InState && !o.settled() {
				return false
			}
		}
	}
	current := v.current.Instances[address]
	return current == nil || !slices.ContainsFunc(f.bases, func(base tfstate.File) bool {
		was := base.Instances[address]
		return was != nil && was.Identity == current.Identity
	})
}

func (f *fork) public(v *inventory) Fork {
	public := Fork{ID: f.id, Source: f.lost.source, Time: f.lost.time, Serial: f.lost.Serial, Missing: f.missing(v), Resolution: f.closed}
	switch {
	case len(public.Missing) > 0:
		public.Resolution = ForkOpen
	case f.closed == "":
		public.Resolution = ForkAccountedFor
	}
	return public
}

func (f *fork) doubt(missing []string) Doubt {
	text := fmt.Sprintf("The state does not descend from %s (serial %d, %s)", f.lost.source, f.lost.Serial, clock(f.lost.time))
	if len(missing) > 0 {
		text += fmt.Sprintf(", and lacks its work on %s. Merge it (`tfsafe recover merge`)", listSome(missing))
	}
	return Doubt{ID: f.id, Kind: DoubtFork, Message: plain.Line(text + ".")}
}

func listSome(addresses []string) string {
	const shown = 10
	text := strings.Join(addresses[:min(len(addresses), shown)], ", ")
	if len(addresses) > shown {
		text += fmt.Sprintf(" and %d more", len(addresses)-shown)
	}
	return text
}
