package recovery

import (
	"cmp"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/safeapply"
)

// An inventory is every object that any evidence mentions.
type inventory struct {
	byAddress map[string][]*Object
	// addresses are in an order in which an object follows those that it depends on.
	addresses []string
	writers   []Writer
	current   *stateCopy
	// updatedByLostSide has the addresses that a plan must not quietly change back.
	updatedByLostSide map[string]bool
	// pushable is an unsaved state that can still be uploaded, or nil.
	pushable *stateCopy
}

func (in *incident) inventory() *inventory {
	v := &inventory{byAddress: map[string][]*Object{}, writers: in.writers(), current: in.current, updatedByLostSide: map[string]bool{}}
	v.pushable, _ = in.pushableState() // Push says why not
	for _, w := range v.writers {
		for _, work := range w.Timeline {
			v.mention(work.Address)
		}
	}
	v.addVersions(in)
	for _, w := range v.writers {
		v.addWriter(w)
	}
	for _, o := range v.objects() {
		if !slices.ContainsFunc(o.History, func(work Work) bool { return work.Time.IsZero() }) {
			slices.SortStableFunc(o.History, func(a, b Work) int { return a.Time.Compare(b.Time) })
		}
	}
	v.joinFailedCreates()
	v.joinCollisions(in.logs)
	v.noteRemovals(in.forks)
	v.applyRulings(in.casebook)
	v.joinMoves()
	v.judge()
	return v
}

func (v *inventory) objects() []*Object {
	objects := make([]*Object, 0, len(v.addresses))
	for _, address := range v.addresses {
		objects = append(objects, v.byAddress[address]...)
	}
	return objects
}

func (v *inventory) mention(address string) {
	if _, known := v.byAddress[address]; !known {
		v.byAddress[address], v.addresses = nil, append(v.addresses, address)
	}
}

// at returns the objects at an address that pass the test.
func (v *inventory) at(address string, test func(*Object) bool) []*Object {
	return slices.DeleteFunc(slices.Clone(v.byAddress[address]), func(o *Object) bool { return !test(o) })
}

func isInState(o *Object) bool { return o.InState }

func (v *inventory) find(key objectKey) *Object {
	for _, o := range v.byAddress[key.address] {
		if o.key == key {
			return o
		}
	}
	return nil
}

func (v *inventory) findOrAdd(key objectKey) *Object {
	o := v.find(key)
	if o == nil {
		o = newObject(key)
		v.mention(key.address)
		v.byAddress[key.address] = append(v.byAddress[key.address], o)
	}
	return o
}

func newObject(key objectKey) *Object {
	return &Object{Address: key.address, Type: tfstate.Address(key.address).Type(), ID: key.id, Exists: Unknown, History: []Work{}, key: key}
}

// join folds o into the object that it turns out to be.
func (v *inventory) join(o, same *Object) {
	same.History = append(same.History, o.History...)
	v.byAddress[o.Address] = v.at(o.Address, func(other *Object) bool { return other != o })
}

func (v *inventory) addVersions(in *incident) {
	for _, c := range in.distinctStates(false) {
		if !c.equals(in.current) {
			v.addEntries(c, c.Entries)
		}
	}
	for _, f := range in.forks {
		for _, e := range f.lost.Entries {
			if len(f.bases) > 0 && f.bases[0].Instances[e.Address] != nil && f.changed(e.Address) {
				v.updatedByLostSide[e.Address] = true
			}
		}
		if f.lost.background {
			v.addEntries(f.lost, slices.DeleteFunc(slices.Clone(f.lost.Entries), func(e tfstate.Entry) bool { return !f.changed(e.Address) }))
		}
	}
	for _, s := range in.reconciled.Strays {
		o := v.findOrAdd(objectKey{s.Address, s.ID})
		o.LastSeen = cmp.Or(o.LastSeen, "the side that a merge left out")
	}
	v.addEntries(in.current, in.current.Entries)
}

func (v *inventory) addEntries(c *stateCopy, entries []tfstate.Entry) {
	byDepth := func(a, b tfstate.Entry) int { return cmp.Compare(a.Depth, b.Depth) }
	for _, e := range slices.SortedStableFunc(slices.Values(entries), byDepth) {
		o := v.findOrAdd(objectKey{e.Address, e.ID})
		o.tainted, o.deposed, o.versions = e.Tainted, e.Deposed, append(o.versions, c)
		if o.InState, o.LastSeen = c == v.current, c.source; o.InState {
			o.LastSeen = ""
		}
	}
}

// noteRemovals marks the objects that a writer on one side of a fork took out of state on
// purpose. An ID that is a name can be used again, so it skips any object that may have
// been made since.
func (v *inventory) noteRemovals(forks []*fork) {
	for _, f := range forks {
		for key, removed := range f.removals {
			o := v.find(key)
			if o == nil {
				continue
			}
			madeSince := slices.ContainsFunc(o.History, func(work Work) bool {
				return work.Action == safeapply.ActionCreate && (work.Time.IsZero() || work.Time.After(removed))
			})
			isLostWork := slices.ContainsFunc(forks, func(f *fork) bool { return f.changed(o.Address) && hasObject(f.lost.File, key) })
			o.released = o.released || !madeSince && !isLostWork
		}
	}
}

// joinCollisions recognises the object that a create was refused for: its name
// was taken, and state has what took it.
func (v *inventory) joinCollisions(logs []givenLog) {
	for _, log := range logs {
		for _, address := range log.Collisions {
			o, managed := v.find(objectKey{address: address}), v.at(address, isInState)
			if o != nil && !o.InState && len(managed) == 1 && len(o.History) == 1 && o.History[0].Writer == log.writerName() {
				v.join(o, managed[0])
			}
		}
	}
}

func (v *inventory) addWriter(w Writer) {
	for _, work := range w.Timeline {
		for _, o := range v.subjectsOf(work) {
			o.History = append(o.History, work)
		}
	}
	for _, address := range w.releases {
		for _, o := range v.byAddress[address] {
			o.released = len(o.creators()) == 0
		}
	}
}

// subjectsOf returns the objects that a piece of work may have been done to.
func (v *inventory) subjectsOf(work Work) []*Object {
	key := objectKey{work.Address, work.ID}
	if work.Action == safeapply.ActionCreate {
		return []*Object{v.findOrAdd(key)}
	}
	if work.ID == "" {
		return v.at(work.Address, func(o *Object) bool { return len(o.versions) > 0 && !slices.Contains(o.creators(), work.Writer) })
	}
	// Where there is no ID, Terraform prints the name in its place.
	if nameless := v.find(objectKey{address: work.Address}); nameless != nil && len(nameless.versions) > 0 && v.find(key) == nil {
		return []*Object{nameless}
	}
	return []*Object{v.findOrAdd(key)}
}

// joinFailedCreates finds the ID of a create that did not complete, where its
// own Terraform recorded one. Any other entry at the address is not assumed to
// be the same object, since a second writer may have made it.
func (v *inventory) joinFailedCreates() {
	for _, o := range v.objects() {
		creators := o.creators()
		if o.ID != "" || len(o.versions) > 0 || len(creators) != 1 {
			continue
		}
		isOwn := func(c *stateCopy) bool { return c.run != nil && runName(c.run.ID) == creators[0] }
		recorded := v.at(o.Address, func(other *Object) bool {
			return len(other.History) == 0 && (other.tainted && other.InState || slices.ContainsFunc(other.versions, isOwn))
		})
		if len(recorded) == 1 {
			v.join(o, recorded[0])
		}
	}
}

func (v *inventory) applyRulings(c casebook) {
	for _, adoption := range c.Adoptions {
		o, entry := v.find(adoption.key()), v.find(objectKey{adoption.Address, adoption.StateID})
		switch {
		case !adoption.covers(o) || entry == nil || !entry.InState:
		case o == entry: // its type has no IDs
			o.Exists, o.Grounds = Present, "it was imported"
		case !o.InState && len(entry.creators()) == 0:
			v.join(o, entry)
		}
	}
	for _, absence := range c.Absences {
		if o := v.find(absence.key()); absence.covers(o) {
			o.Exists, o.Grounds = Absent, absence.Grounds
		}
	}
}

// joinMoves recognises an object that is in state under another address. IDs are not
// always unique, so it does nothing if there is any sign of two objects.
func (v *inventory) joinMoves() {
	type identity struct{ resourceType, id string }
	managed := map[identity][]*Object{}
	for _, o := range v.objects() {
		if o.InState && o.ID != "" && len(o.creators()) == 0 {
			managed[identity{o.Type, o.ID}] = append(managed[identity{o.Type, o.ID}], o)
		}
	}
	for _, o := range v.objects() {
		twins := managed[identity{o.Type, o.ID}]
		if o.InState || len(twins) != 1 || o.fate() != lives {
			continue
		}
		seenTogether := slices.ContainsFunc(o.versions, func(c *stateCopy) bool { return slices.Contains(twins[0].versions, c) })
		leftAGap := len(o.creators()) > 0 && len(v.at(o.Address, isInState)) == 0
		if !seenTogether && !leftAGap {
			v.join(o, twins[0])
		}
	}
}
