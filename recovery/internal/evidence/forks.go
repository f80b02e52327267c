package evidence

import (
	"maps"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/history"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A Fork is a version of the state that the current one does not descend from.
type Fork struct {
	ID   string
	Lost *Copy
	// Time is that of the later of the two sides' first writes, when the fork came about.
	Time time.Time
	// Bases is empty if nothing says where the two sides parted.
	Bases []tfstate.File
	// Closed is empty until the fork is merged or dismissed.
	Closed Resolution
	// Removals are when either side is known to have taken an object out of state on purpose.
	Removals map[Key]time.Time
}

func forkID(lost tfstate.File) string { return "fork-" + lost.Fingerprint() }

// ForkOf returns the fork that ends in a lost version, with nothing known of where it began.
func ForkOf(lost *Copy) *Fork { return &Fork{ID: forkID(lost.File), Lost: lost} }

// Changed reports whether the lost side may have changed an address.
func (f *Fork) Changed(address string) bool {
	return len(f.Bases) == 0 || slices.ContainsFunc(f.Bases, func(base tfstate.File) bool {
		return !tfstate.Same(base.Instances[address], f.Lost.Instances[address])
	})
}

// A family is every known version of the state, once each, with what is known of its origin.
type family struct {
	versions []*history.Version
	current  *history.Version
	copies   map[*history.Version]*Copy
	// own are the versions that recovery wrote.
	own map[*history.Version]bool
}

// findForks finds the lost versions, and sets aside those that were dismissed or verified earlier.
func (l *loader) findForks() {
	family := l.family()
	for _, found := range history.Forks(family.versions, family.current) {
		f := ForkOf(family.copies[found.Lost])
		f.Bases = l.basesOf(found)
		f.Removals = family.removed(found)
		f.Closed = l.Reconciled.Resolution(f.ID)
		f.Time = f.Lost.Time
		if len(found.Kept) > 0 && family.copies[found.Kept[0]] != l.Current && family.copies[found.Kept[0]].Time.After(f.Time) {
			f.Time = family.copies[found.Kept[0]].Time
		}
		if f.Closed == "" || f.Closed == ForkMerged {
			l.Forks = append(l.Forks, f)
			continue
		}
		if f.Closed == ForkDismissed {
			l.Dismissed = append(l.Dismissed, f)
		}
		for _, c := range l.Copies {
			c.Background = c.Background || slices.ContainsFunc(found.Line, func(v *history.Version) bool { return family.copies[v].Equals(c) })
		}
	}
}

func (e *Evidence) family() *family {
	f := &family{copies: map[*history.Version]*Copy{}, own: map[*history.Version]bool{}}
	// The bucket's come first, since their order is known. Unsaved ones come last,
	// since they are lost only if no other version has what they have.
	contested := e.contestedSince()
	for _, c := range e.readable(func(c *Copy) bool { return c.Kind == BucketVersion }) {
		f.append(c).Contested = !contested.IsZero() && !c.Time.Before(contested)
	}
	for _, c := range e.readable(func(c *Copy) bool { return c.Kind == SavedVersion || c.Kind == CurrentState }) {
		f.add(c)
	}
	f.current = f.add(e.Current)
	for _, c := range e.readable(func(c *Copy) bool { return c.Kind == ErroredState }) {
		isSaved := func(v *history.Version) bool {
			return v.Lineage == c.Lineage && v.Content == c.Content && (v.Unsaved || v.Serial >= c.Serial || v == f.current || v.Serial > c.startedFrom())
		}
		if !slices.ContainsFunc(f.versions, isSaved) {
			f.append(c)
		}
	}
	for _, r := range e.Runs {
		f.noteStart(r.Run)
	}
	for _, write := range e.Reconciled.Writes {
		over := f.last(write.Over)
		result := f.last(write.Result)
		if over != nil && result != nil && over.Serial < result.Serial {
			result.Parent = over
			f.own[result] = true
		}
	}
	return f
}

func (e *Evidence) readable(wanted func(*Copy) bool) []*Copy {
	return slices.DeleteFunc(slices.Clone(e.Copies), func(c *Copy) bool { return c.Unreadable || c.IsBlank() || !wanted(c) })
}

func (f *family) append(c *Copy) *history.Version {
	v := &history.Version{File: c.File, Listed: c.Kind == BucketVersion, Unsaved: c.Kind == ErroredState}
	f.versions = append(f.versions, v)
	f.copies[v] = c
	return v
}

func (f *family) add(c *Copy) *history.Version {
	if v := f.last(c.Fingerprint()); v != nil {
		return v
	}
	return f.append(c)
}

func (f *family) last(fingerprint string) *history.Version {
	for _, v := range slices.Backward(f.versions) {
		if !v.Unsaved && v.Fingerprint() == fingerprint {
			return v
		}
	}
	return nil
}

// noteStart marks the version that a run began from, if only one has that serial.
func (f *family) noteStart(run ledger.Attempt) {
	starts := slices.DeleteFunc(slices.Clone(f.versions), func(v *history.Version) bool {
		return v.Unsaved || run.Base == nil || v.Lineage != run.Base.Lineage || v.Serial != run.Base.Serial
	})
	if len(starts) != 1 {
		return
	}
	starts[0].Start = true
	for v, c := range f.copies {
		if c.Run != nil && c.Run.ID == run.ID {
			v.Floor = starts[0]
		}
	}
}

// removed returns the objects that a writer on either side read, and left out of its next version.
func (f *family) removed(found history.Fork) map[Key]time.Time {
	removed := map[Key]time.Time{}
	if len(found.Bases) == 0 {
		return removed
	}
	for _, v := range slices.Concat(found.Kept, found.Line) {
		if !v.Certain() || f.own[v] {
			continue
		}
		for _, address := range tfstate.Differences(v.Parent.File, v.File) {
			for _, e := range v.Parent.EntriesAt(address) {
				if key := (Key{Address: address, ID: e.ID}); !key.In(v.File) {
					removed[key] = f.copies[v].Time
				}
			}
		}
	}
	return removed
}

// basesOf returns the versions at which a fork may have begun. If that may be before any
// known version, it adds the empty state, so that only what one side added can be merged.
func (e *Evidence) basesOf(found history.Fork) (bases []tfstate.File) {
	for _, base := range found.Bases {
		bases = append(bases, base.File)
	}
	// Two writers' serials drift apart as they save, so one's version can look like the other's base. A journal knows better.
	if rewound := e.rewind(found); found.Open && rewound != nil {
		bases = rewound
	}
	if found.Open && len(bases) > 0 || found.Echoed() || e.Current.IsBlank() {
		bases = append(bases, tfstate.File{})
	}
	return bases
}

// rewind rebuilds a base that nobody kept. If one side has all that a run made, and the
// other has none of it or only what was saved on the way, then the base is that side without the rest.
func (e *Evidence) rewind(found history.Fork) []tfstate.File {
	for _, w := range e.Writers() {
		if w.Outcome == "" || w.Outcome == safeapply.OutcomeUnknown {
			continue // its journal may lack something
		}
		made := slices.DeleteFunc(slices.Clone(w.Timeline), func(work Work) bool {
			return work.Action != safeapply.ActionCreate || work.Result != Completed || work.ID == ""
		})
		for _, sides := range [][2][]*history.Version{{found.Line, found.Kept}, {found.Kept, found.Line}} {
			others := slices.Concat(sides[1], found.Bases)
			i := slices.IndexFunc(sides[0], func(v *history.Version) bool { return countIn(v.File, made) == len(made) })
			isShared := func(work Work) bool {
				return slices.Contains(made, work) && slices.ContainsFunc(others, func(v *history.Version) bool { return countIn(v.File, []Work{work}) > 0 })
			}
			if i >= 0 && slices.ContainsFunc(made, func(work Work) bool { return !isShared(work) }) {
				return []tfstate.File{before(slices.DeleteFunc(slices.Clone(w.Timeline), isShared), sides[0][i].File)}
			}
		}
	}
	return nil
}

func countIn(file tfstate.File, made []Work) (n int) {
	for _, work := range made {
		if (Key{Address: work.Address, ID: work.ID}).In(file) {
			n++
		}
	}
	return n
}

// before takes a run's work out of the state that it wrote. What the run updated or
// destroyed cannot be restored, so it becomes a placeholder that equals no other entry.
func before(timeline []Work, file tfstate.File) tfstate.File {
	instances := maps.Clone(file.Instances)
	for _, work := range timeline {
		delete(instances, work.Address)
	}
	for _, work := range timeline {
		if work.Action != safeapply.ActionCreate {
			instances[work.Address] = &tfstate.Instance{Address: work.Address}
		}
	}
	return file.With(instances)
}
