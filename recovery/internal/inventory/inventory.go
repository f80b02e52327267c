// Package inventory works out, from the evidence, which objects there are and how each stands with the state.
// It reads and writes nothing, and never changes the evidence.
package inventory

import (
	"cmp"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// An Inventory is every object that any evidence mentions.
type Inventory struct {
	ByAddress map[string][]*Object
	// Addresses are in an order in which an object follows those that it depends on.
	Addresses []string
	// UpdatedByLostSide has the addresses that a plan must not quietly change back.
	UpdatedByLostSide map[string]bool

	ev *evidence.Evidence
}

// Of derives the inventory from the evidence alone.
func Of(ev *evidence.Evidence) *Inventory {
	v := &Inventory{ByAddress: map[string][]*Object{}, UpdatedByLostSide: map[string]bool{}, ev: ev}
	writers := ev.Writers()
	for _, w := range writers {
		for _, work := range w.Timeline {
			v.mention(work.Address)
		}
	}
	v.addVersions()
	for _, w := range writers {
		v.addWriter(w)
	}
	for _, o := range v.Objects() {
		if !slices.ContainsFunc(o.History, func(work evidence.Work) bool { return work.Time.IsZero() }) {
			slices.SortStableFunc(o.History, func(a, b evidence.Work) int { return a.Time.Compare(b.Time) })
		}
	}
	v.joinFailedCreates()
	v.joinCollisions(ev.Logs)
	v.noteRemovals(ev.Forks)
	v.applyRulings()
	v.joinSavedCreates()
	v.joinMoves()
	v.judge()
	return v
}

// Objects returns every object, dependencies first.
func (v *Inventory) Objects() []*Object {
	objects := make([]*Object, 0, len(v.Addresses))
	for _, address := range v.Addresses {
		objects = append(objects, v.ByAddress[address]...)
	}
	return objects
}

func (v *Inventory) mention(address string) {
	if _, known := v.ByAddress[address]; !known {
		v.ByAddress[address] = nil
		v.Addresses = append(v.Addresses, address)
	}
}

// At returns the objects at an address that pass the test.
func (v *Inventory) At(address string, test func(*Object) bool) []*Object {
	return slices.DeleteFunc(slices.Clone(v.ByAddress[address]), func(o *Object) bool { return !test(o) })
}

// IsInState is a test for [Inventory.At].
func IsInState(o *Object) bool { return o.InState }

// Find returns an object, or nil.
func (v *Inventory) Find(key evidence.Key) *Object {
	for _, o := range v.ByAddress[key.Address] {
		if o.Key == key {
			return o
		}
	}
	return nil
}

// FindOrAdd returns an object, which it lists first if need be.
func (v *Inventory) FindOrAdd(key evidence.Key) *Object {
	o := v.Find(key)
	if o == nil {
		o = NewObject(key)
		v.mention(key.Address)
		v.ByAddress[key.Address] = append(v.ByAddress[key.Address], o)
	}
	return o
}

// NewObject returns an object of which nothing is known.
func NewObject(key evidence.Key) *Object {
	return &Object{Address: key.Address, Type: tfstate.Address(key.Address).Type(), ID: key.ID, Exists: Unknown, History: []evidence.Work{}, Key: key}
}

// join folds o into the object that it turns out to be.
func (v *Inventory) join(o, same *Object) {
	same.History = append(same.History, o.History...)
	v.ByAddress[o.Address] = v.At(o.Address, func(other *Object) bool { return other != o })
}

func (v *Inventory) addVersions() {
	for _, c := range v.ev.DistinctStates(false) {
		if !c.Equals(v.ev.Current) {
			v.addEntries(c, c.Entries)
		}
	}
	for _, f := range v.ev.Forks {
		for _, e := range f.Lost.Entries {
			if len(f.Bases) > 0 && f.Bases[0].Instances[e.Address] != nil && f.Changed(e.Address) {
				v.UpdatedByLostSide[e.Address] = true
			}
		}
		if f.Lost.Background {
			v.addEntries(f.Lost, slices.DeleteFunc(slices.Clone(f.Lost.Entries), func(e tfstate.Entry) bool { return !f.Changed(e.Address) }))
		}
	}
	for _, s := range v.ev.Reconciled.Strays {
		o := v.FindOrAdd(evidence.Key{Address: s.Address, ID: s.ID})
		o.LastSeen = cmp.Or(o.LastSeen, "the side that a merge left out")
	}
	v.addEntries(v.ev.Current, v.ev.Current.Entries)
}

func (v *Inventory) addEntries(c *evidence.Copy, entries []tfstate.Entry) {
	byDepth := func(a, b tfstate.Entry) int { return cmp.Compare(a.Depth, b.Depth) }
	for _, e := range slices.SortedStableFunc(slices.Values(entries), byDepth) {
		o := v.FindOrAdd(evidence.Key{Address: e.Address, ID: e.ID})
		o.tainted = e.Tainted
		o.deposed = e.Deposed
		o.Versions = append(o.Versions, c)
		o.InState = c == v.ev.Current
		o.LastSeen = c.Source
		if o.InState {
			o.LastSeen = ""
		}
	}
}

// noteRemovals marks the objects that a writer on one side of a fork took out of state on
// purpose. An ID that is a name can be used again, so it skips any object that may have
// been made since.
func (v *Inventory) noteRemovals(forks []*evidence.Fork) {
	for _, f := range forks {
		for key, removed := range f.Removals {
			o := v.Find(key)
			if o == nil {
				continue
			}
			madeSince := slices.ContainsFunc(o.History, func(work evidence.Work) bool {
				return work.Action == safeapply.ActionCreate && (work.Time.IsZero() || work.Time.After(removed))
			})
			isLostWork := slices.ContainsFunc(forks, func(f *evidence.Fork) bool { return f.Changed(o.Address) && key.In(f.Lost.File) })
			o.released = o.released || !madeSince && !isLostWork
		}
	}
}

// joinCollisions recognises the object that a create was refused for: its name
// was taken, and state has what took it.
func (v *Inventory) joinCollisions(logs []evidence.Log) {
	for _, log := range logs {
		for _, address := range log.Collisions {
			o := v.Find(evidence.Key{Address: address})
			managed := v.At(address, IsInState)
			if o != nil && !o.InState && len(managed) == 1 && len(o.History) == 1 && o.History[0].Writer == log.WriterName() {
				v.join(o, managed[0])
			}
		}
	}
}

func (v *Inventory) addWriter(w evidence.Writer) {
	for _, work := range w.Timeline {
		for _, o := range v.subjectsOf(work) {
			o.History = append(o.History, work)
		}
	}
	for _, address := range evidence.Releases(w) {
		for _, o := range v.ByAddress[address] {
			o.released = len(o.Creators()) == 0
		}
	}
}

// subjectsOf returns the objects that a piece of work may have been done to.
func (v *Inventory) subjectsOf(work evidence.Work) []*Object {
	key := evidence.Key{Address: work.Address, ID: work.ID}
	if work.Action == safeapply.ActionCreate {
		return []*Object{v.FindOrAdd(key)}
	}
	if work.ID == "" {
		return v.At(work.Address, func(o *Object) bool { return len(o.Versions) > 0 && !slices.Contains(o.Creators(), work.Writer) })
	}
	// Where there is no ID, Terraform prints the name in its place.
	if nameless := v.Find(evidence.Key{Address: work.Address}); nameless != nil && len(nameless.Versions) > 0 && v.Find(key) == nil {
		return []*Object{nameless}
	}
	return []*Object{v.FindOrAdd(key)}
}

// joinFailedCreates finds the ID of a create that did not complete, where its
// own Terraform recorded one. Any other entry at the address is not assumed to
// be the same object, since a second writer may have made it.
func (v *Inventory) joinFailedCreates() {
	for _, o := range v.Objects() {
		creators := o.Creators()
		if o.ID != "" || len(o.Versions) > 0 || len(creators) != 1 {
			continue
		}
		isOwn := func(c *evidence.Copy) bool { return c.Run != nil && evidence.RunName(c.Run.ID) == creators[0] }
		recorded := v.At(o.Address, func(other *Object) bool {
			return len(other.History) == 0 && (other.tainted && other.InState || slices.ContainsFunc(other.Versions, isOwn))
		})
		if len(recorded) == 1 {
			v.join(o, recorded[0])
		}
	}
}

func (v *Inventory) applyRulings() {
	for _, adoption := range v.ev.Casebook.Adoptions {
		o := v.Find(adoption.Key())
		entry := v.Find(evidence.Key{Address: adoption.Address, ID: adoption.StateID})
		switch {
		case !covers(adoption, o) || entry == nil || !entry.InState:
		case o == entry: // its type has no IDs
			o.Exists = Present
			o.Grounds = "it was imported"
			o.adopted = true
		case !o.InState && len(entry.Creators()) == 0:
			v.join(o, entry)
			entry.adopted = true
		}
	}
	for _, absence := range v.ev.Casebook.Absences {
		if o := v.Find(absence.Key()); covers(absence, o) {
			o.Exists = Absent
			o.Grounds = absence.Grounds
		}
	}
}

// joinMoves recognises an object that is in state under another address. IDs are not
// always unique, so it does nothing if there is any sign of two objects.
func (v *Inventory) joinMoves() {
	type identity struct{ resourceType, id string }
	managed := map[identity][]*Object{}
	for _, o := range v.Objects() {
		if o.InState && o.ID != "" && len(o.Creators()) == 0 {
			managed[identity{o.Type, o.ID}] = append(managed[identity{o.Type, o.ID}], o)
		}
	}
	for _, o := range v.Objects() {
		twins := managed[identity{o.Type, o.ID}]
		if o.InState || len(twins) != 1 || o.fate() != lives || !o.mayBe(twins[0]) {
			continue
		}
		seenTogether := slices.ContainsFunc(o.Versions, func(c *evidence.Copy) bool { return slices.Contains(twins[0].Versions, c) })
		leftAGap := len(o.Creators()) > 0 && len(v.At(o.Address, IsInState)) == 0
		if !seenTogether && !leftAGap {
			v.join(o, twins[0])
		}
	}
}

// mayBe reports whether two objects with one ID may be the same. If the ID is a constant, their entries must show it.
func (o *Object) mayBe(other *Object) bool {
	if tfstate.Identifies(o.Type, o.ID) {
		return true
	}
	return o.Entry() != nil && other.Entry() != nil && o.Entry().Identity == other.Entry().Identity
}

// covers reports whether the ruling still applies to o. It does not if o may have been made since.
func covers(r evidence.Ruling, o *Object) bool {
	return o != nil && !slices.ContainsFunc(o.History, func(work evidence.Work) bool {
		isEarlier := work.Result == evidence.Completed && !work.Time.IsZero() && work.Time.Before(r.Time)
		return work.Action == safeapply.ActionCreate && !isEarlier && !slices.Contains(r.Creators, work.Writer)
	})
}
