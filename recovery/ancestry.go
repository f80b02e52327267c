package recovery

import (
	"maps"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/history"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A family is every known version of the state, once each, with what is known of its origin.
type family struct {
	versions []*history.Version
	current  *history.Version
	copies   map[*history.Version]*stateCopy
	// own are the versions that recovery wrote.
	own map[*history.Version]bool
}

// findForks finds the lost versions, and sets aside those that were dismissed or verified earlier.
func (in *incident) findForks() {
	family := in.family()
	for _, found := range history.Forks(family.versions, family.current) {
		f := &fork{id: forkID(found.Lost.File), lost: family.copies[found.Lost], bases: in.basesOf(found), removals: family.removals(found)}
		f.closed, f.time = in.reconciled.resolution(f.id), f.lost.time
		if len(found.Kept) > 0 && family.copies[found.Kept[0]] != in.current && family.copies[found.Kept[0]].time.After(f.time) {
			f.time = family.copies[found.Kept[0]].time
		}
		if f.closed == "" || f.closed == ForkMerged {
			in.forks = append(in.forks, f)
			continue
		}
		if f.closed == ForkDismissed {
			in.dismissed = append(in.dismissed, f)
		}
		for _, c := range in.copies {
			c.background = c.background || slices.ContainsFunc(found.Line, func(v *history.Version) bool { return family.copies[v].equals(c) })
		}
	}
}

func (in *incident) family() *family {
	f := &family{copies: map[*history.Version]*stateCopy{}, own: map[*history.Version]bool{}}
	// The bucket's come first, since their order is known. Unsaved ones come last,
	// since they are lost only if no other version has what they have.
	for _, c := range in.readable(func(c *stateCopy) bool { return c.kind == BucketVersion }) {
		f.append(c)
	}
	for _, c := range in.readable(func(c *stateCopy) bool { return c.kind == SavedVersion || c.kind == CurrentState }) {
		f.add(c)
	}
	f.current = f.add(in.current)
	for _, c := range in.readable(func(c *stateCopy) bool { return c.kind == ErroredState }) {
		isSaved := func(v *history.Version) bool {
			return v.Lineage == c.Lineage && v.Content == c.Content && (v.Unsaved || v.Serial >= c.Serial || v == f.current || v.Serial > c.startedFrom())
		}
		if !slices.ContainsFunc(f.versions, isSaved) {
			f.append(c)
		}
	}
	for _, r := range in.runs {
		f.noteStart(r.Run)
	}
	for _, write := range in.reconciled.Writes {
		over, result := f.last(write.Over), f.last(write.Result)
		if over != nil && result != nil && over.Serial < result.Serial {
			result.Parent, f.own[result] = over, true
		}
	}
	return f
}

func (in *incident) readable(wanted func(*stateCopy) bool) []*stateCopy {
	return slices.DeleteFunc(slices.Clone(in.copies), func(c *stateCopy) bool { return c.ignored || c.isBlank() || !wanted(c) })
}

func (f *family) append(c *stateCopy) *history.Version {
	v := &history.Version{File: c.File, Listed: c.kind == BucketVersion, Unsaved: c.kind == ErroredState}
	f.versions, f.copies[v] = append(f.versions, v), c
	return v
}

func (f *family) add(c *stateCopy) *history.Version {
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
		if c.run != nil && c.run.ID == run.ID {
			v.Floor = starts[0]
		}
	}
}

// removals returns the objects that a writer on either side read, and left out of its next version.
func (f *family) removals(found history.Fork) map[objectKey]time.Time {
	removed := map[objectKey]time.Time{}
	if len(found.Bases) == 0 {
		return removed
	}
	for _, v := range slices.Concat(found.Kept, found.Line) {
		if !v.Certain() || f.own[v] {
			continue
		}
		for _, address := range tfstate.Differences(v.Parent.File, v.File) {
			for _, e := range entriesOf(v.Parent.Instances[address]) {
				if key := (objectKey{address, e.ID}); !hasObject(v.File, key) {
					removed[key] = f.copies[v].time
				}
			}
		}
	}
	return removed
}

func hasObject(file tfstate.File, key objectKey) bool {
	return slices.ContainsFunc(entriesOf(file.Instances[key.address]), func(e tfstate.Entry) bool { return e.ID == key.id })
}

func entriesOf(i *tfstate.Instance) []tfstate.Entry {
	if i == nil {
		return nil
	}
	return i.Entries
}

// basesOf returns the versions at which a fork may have begun. If that may be before any
// known version, it adds the empty state, so that only what one side added can be merged.
func (in *incident) basesOf(found history.Fork) (bases []tfstate.File) {
	for _, base := range found.Bases {
		bases = append(bases, base.File)
	}
	if len(bases) == 0 {
		bases = in.rewind(found)
	}
	if found.Open && len(bases) > 0 || found.Echoed() || in.current.isBlank() {
		bases = append(bases, tfstate.File{})
	}
	return bases
}

// rewind rebuilds a base that nobody kept. If one side has all that a run made, and the
// other none of it, then the base is that side without the run's work.
func (in *incident) rewind(found history.Fork) []tfstate.File {
	for _, w := range in.writers() {
		if w.Outcome == "" || w.Outcome == safeapply.OutcomeUnknown {
			continue // its journal may lack something
		}
		made := slices.DeleteFunc(slices.Clone(w.Timeline), func(work Work) bool {
			return work.Action != safeapply.ActionCreate || work.Result != Completed || work.ID == ""
		})
		for _, sides := range [][2][]*history.Version{{found.Line, found.Kept}, {found.Kept, found.Line}} {
			i := slices.IndexFunc(sides[0], func(v *history.Version) bool { return countIn(v.File, made) == len(made) })
			if i >= 0 && len(made) > 0 && !slices.ContainsFunc(sides[1], func(v *history.Version) bool { return countIn(v.File, made) > 0 }) {
				return []tfstate.File{before(w.Timeline, sides[0][i].File)}
			}
		}
	}
	return nil
}

func countIn(file tfstate.File, made []Work) (n int) {
	for _, work := range made {
		if hasObject(file, objectKey{work.Address, work.ID}) {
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
