// Package history works out how the versions of a state descend from one
// another, and so which of them the current state has lost.
//
// A version does not name its parent. But each write has the serial of the
// version that its writer last read or wrote, plus one, and carries that
// version's entries. Where those two clues leave room for doubt, a fork gets
// several possible bases rather than a guess.
package history

import (
	"cmp"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A Version is one state document, and what is known of its origin.
type Version struct {
	tfstate.File
	// Listed versions come from a complete list of writes, and are given in its order.
	Listed bool
	// Unsaved marks one that never reached the backend, so that nothing descends from it.
	Unsaved bool
	// Start marks one that a run read with the lock held, so that it is no checkpoint of that run's.
	Start bool
	// Contested marks one that was written after a lock was removed, when there may have been two writers.
	Contested bool
	// Floor is a version that this one is known to descend from, or nil.
	Floor *Version
	// Parent is set beforehand where it is known. [Forks] works out the others.
	Parent *Version

	// guessed is true if its writer may never have seen Parent.
	guessed bool
	// passedOver are versions that could be its parent, if its writer undid their work.
	passedOver []*Version
	// echo marks a write that repeats the one before it.
	echo bool
}

// A Fork is a line of work that the current state does not descend from.
type Fork struct {
	// Lost is the line's last version.
	Lost *Version
	// Bases are the versions where it may have parted, the likeliest first.
	Bases []*Version
	// Open is true if it may also have parted before any version that is known.
	Open bool
	// Line ends in Lost, and Kept in the current state. Each is the versions
	// that follow the likeliest base, oldest first.
	Line, Kept []*Version
}

// Forks returns every lost line among versions, which include current, and
// begin with those that are listed.
func Forks(versions []*Version, current *Version) []Fork {
	bySerial := slices.SortedStableFunc(slices.Values(versions), func(a, b *Version) int { return cmp.Compare(a.Serial, b.Serial) })
	continued := map[*Version]bool{}
	for _, v := range bySerial {
		if v.Parent == nil {
			v.place(versions)
		}
		continued[v.Parent] = true
	}
	var forks []Fork
	for _, v := range versions {
		if !continued[v] && v != current {
			forks = append(forks, forkOf(v, current))
		}
	}
	return forks
}

// place finds v's parent. Those with lower serials have been placed.
func (v *Version) place(versions []*Version) {
	if twin := v.twin(versions); twin != nil {
		// A writer that began with no state reads the backend again before its first
		// write. If it finds a state there, it writes that back and drops its own work.
		// A retried request looks the same. An older twin is a version that was restored.
		v.echo = versions[slices.Index(versions, v)-1] == twin
		if !v.echo {
			v.Parent = twin
		}
		return
	}
	candidates := v.candidates(versions)
	if len(candidates) == 0 {
		return
	}
	v.Parent = v.resembles(candidates)
	if v.Parent == nil {
		// Taking the wrong one would hide the other's loss, so both count as lost.
		v.Parent = candidates[0]
		v.guessed = true
		for _, other := range candidates[1:] {
			v.Parent = commonAncestor(v.Parent, other)
		}
		return
	}
	// A failed write uses up a serial, and polling misses versions. So unless the
	// list is complete and no serial is skipped, only its contents can vouch for a parent.
	// With two writers, the other may have filled the very serial that a failed write skipped.
	v.guessed = !v.Listed || !v.Parent.Listed || v.Serial != v.Parent.Serial+1 || v.Contested && v.ignores(v.Parent)
	for v.guessed && v.Parent != v.Floor && v.ignores(v.Parent) {
		if v.Floor == nil {
			v.passedOver = append(v.passedOver, v.Parent)
		}
		v.Parent = v.Parent.Parent
	}
}

// twin returns the latest earlier write that v repeats exactly, or nil.
func (v *Version) twin(versions []*Version) *Version {
	for _, c := range slices.Backward(versions[:slices.Index(versions, v)]) {
		if v.Listed && c.Listed && c.SameRevision(v.File) && c.Content == v.Content {
			return c
		}
	}
	return nil
}

// candidates returns the saved versions with the nearest serial below v's.
func (v *Version) candidates(versions []*Version) (nearest []*Version) {
	var later bool
	for _, c := range versions {
		later = later || c == v
		switch {
		case c.Unsaved, c.Lineage != v.Lineage, c.Serial >= v.Serial, later && c.Listed && v.Listed:
		case len(nearest) == 0 || c.Serial > nearest[0].Serial:
			nearest = []*Version{c}
		case c.Serial == nearest[0].Serial:
			nearest = append(nearest, c)
		}
	}
	return nearest
}

// resembles returns the candidate whose work v carries, or nil if it has some of several.
func (v *Version) resembles(candidates []*Version) *Version {
	for _, c := range slices.Backward(candidates) {
		if !slices.ContainsFunc(candidates, func(other *Version) bool { return other != c && !v.prefers(c, other) }) {
			return c
		}
	}
	return nil
}

// prefers reports whether v sides with a, and never with b, where those two differ. Its own writer may
// have destroyed what b lacks, so if v has an entry of either's, only entries count.
func (v *Version) prefers(a, b *Version) bool {
	differences := tfstate.Differences(a.File, b.File)
	inherited := slices.DeleteFunc(slices.Clone(differences), func(address string) bool {
		return v.Instances[address] == nil || !v.agreesWith(a)(address) && !v.agreesWith(b)(address)
	})
	if len(inherited) > 0 {
		differences = inherited
	}
	return len(differences) == 0 || slices.ContainsFunc(differences, v.agreesWith(a)) && !slices.ContainsFunc(differences, v.agreesWith(b))
}

func (v *Version) agreesWith(other *Version) func(address string) bool {
	return func(address string) bool { return tfstate.Same(v.Instances[address], other.Instances[address]) }
}

// work returns the addresses that v changed. It is empty if its parent is not known.
func (v *Version) work() []string {
	if v.Parent == nil {
		return nil
	}
	return tfstate.Differences(v.Parent.File, v.File)
}

// ignores reports whether v is as it would be if other had never been written.
func (v *Version) ignores(other *Version) bool {
	work := other.work()
	return len(work) > 0 && !slices.ContainsFunc(work, func(address string) bool { return !v.agreesWith(other.Parent)(address) })
}

// mustHaveSeen reports whether v has an entry that can only have come from other. If
// versions before other may be missing, v must have all of other's work.
func (v *Version) mustHaveSeen(other *Version) bool {
	work := other.work()
	agrees := v.agreesWith(other)
	inherited := slices.ContainsFunc(work, func(address string) bool { return other.Instances[address] != nil && agrees(address) })
	return inherited && (other.Certain() || !slices.ContainsFunc(work, func(address string) bool { return !agrees(address) }))
}

// lineSince returns v and its ancestors that follow base, oldest first.
func (v *Version) lineSince(base *Version) (line []*Version) {
	for ; v != base && v != nil; v = v.Parent {
		line = append(line, v)
	}
	slices.Reverse(line)
	return line
}

func commonAncestor(a, b *Version) *Version {
	line := a.lineSince(nil)
	for b != nil && !slices.Contains(line, b) {
		b = b.Parent
	}
	return b
}

func forkOf(lost, current *Version) Fork {
	base := commonAncestor(lost, current)
	f := Fork{Lost: lost, Line: lost.lineSince(base), Kept: current.lineSince(base), Open: base == nil}
	if base == nil {
		return f
	}
	f.Bases = []*Version{base}
	var doubters []*Version
	for _, line := range [][]*Version{f.Kept, f.Line} {
		if len(line) > 0 && line[0].guessed {
			f.Bases = append(f.Bases, line[0].passedOver...)
			doubters = append(doubters, line[0])
		}
	}
	// If the base is one writer's checkpoint, and the other never saw it, then that
	// other seems to have destroyed what the checkpoint added.
	for !base.Start && slices.ContainsFunc(doubters, func(v *Version) bool { return !v.mustHaveSeen(base) }) {
		base = base.Parent
		if base == nil {
			f.Open = true
			break
		}
		f.Bases = append(f.Bases, base)
	}
	return f
}

// Echoed reports whether the fork shows a writer that began with no state, and
// saved another's in place of its own.
func (f Fork) Echoed() bool { return len(f.Kept) > 0 && f.Kept[0].echo }

// Certain reports whether v is known to be its parent's very next version.
func (v *Version) Certain() bool { return v.Parent != nil && !v.guessed }
