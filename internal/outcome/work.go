package outcome

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// work is what an apply has done at one address.
type work struct {
	// address has its secrets masked.
	address   string
	completed bool
	deleted   bool
	// These are about the create, if there was one.
	creating, errored, made bool
	failure                 createError
}

// ChangesObject reports whether a message is about work that changes something.
func ChangesObject(m *tfmsg.Message) bool {
	return m.Action != "" && !slices.Contains([]tfmsg.Action{"read", "open", "renew", "close", "noop"}, m.Action)
}

func (f *Fold) addWork(m *tfmsg.Message) {
	w := f.work[m.Exact.Address]
	if (m.Type == tfmsg.TypeApplyStart || m.Type == tfmsg.TypeActionStart) && ChangesObject(m) {
		if f.work == nil {
			f.work = map[string]*work{}
		}
		if w == nil {
			w = &work{address: m.Address}
			f.work[m.Exact.Address] = w
		}
		w.completed = false
		w.creating = w.creating || m.Action == tfmsg.Create || m.Action == tfmsg.Replace
		count(&f.begun, m)
	}
	switch {
	case w == nil:
	case m.Type == tfmsg.TypeApplyComplete || m.Type == tfmsg.TypeActionComplete:
		w.completed = true
		w.made = w.made || w.creating && m.Action != tfmsg.Delete
		w.deleted = w.deleted || m.Action == tfmsg.Delete
	case m.Type == tfmsg.TypeApplyErrored:
		w.errored = w.errored || m.Action != tfmsg.Delete
	case m.Type == tfmsg.TypeProvisionStart:
		w.made = w.made || w.creating // provisioners run once the object exists, and it is saved even if they fail
	}
}

// unanswered lists the creates that began, and neither made an object nor were definitely refused.
// It leaves out the types that have no object besides their entry in state.
func (f *Fold) unanswered() (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(f.work)) {
		w := f.work[key]
		// A stop can halt a create between its announcement and its request. One that was sent always reports an end.
		neverSent := f.halted && !w.errored
		answered := w.made || w.failure == refused || w.failure == alreadyExists
		if w.creating && !answered && !neverSent && !f.closed() && !tfstate.LivesInState(tfstate.Address(key).Type()) {
			keys = append(keys, key)
		}
	}
	return keys
}

// NeedsState reports whether only the state can show that all the apply's creates were recorded.
func (f *Fold) NeedsState() bool { return len(f.errors) > 0 && len(f.unanswered()) > 0 }

// unrecorded lists the unanswered creates that state has no entry for.
func (f *Fold) unrecorded(state []byte) (addresses []string) {
	keys := f.unanswered()
	if len(keys) == 0 {
		return nil
	}
	tainted, deposed := halfMade(state)
	for _, key := range keys {
		w := f.work[key]
		// If a replacement is created first and leaves nothing, the old entry stays, and that may be tainted too.
		mayBeTheOld := f.keepsOldObject(w) && !deposed[key]
		if !tainted[key] || mayBeTheOld {
			addresses = append(addresses, w.address)
		}
	}
	return addresses
}

// keepsOldObject reports whether w is a replacement that has not destroyed what it replaces.
func (f *Fold) keepsOldObject(w *work) bool {
	return !w.deleted && slices.ContainsFunc(f.changes, func(c Change) bool { return c.Address == w.address && c.Action != tfmsg.Create })
}

// alreadyExisting leaves out a replacement that is created first, since the name may be taken by its own old object.
func (f *Fold) alreadyExisting() (addresses []string) {
	for _, key := range slices.Sorted(maps.Keys(f.work)) {
		w := f.work[key]
		if w.creating && !w.made && w.failure == alreadyExists && !f.keepsOldObject(w) {
			addresses = append(addresses, w.address)
		}
	}
	return addresses
}

// halfMade returns the addresses in a state that are tainted, as a failed
// create's entry is, and those that have a deposed object.
func halfMade(state []byte) (tainted, deposed map[string]bool) {
	file, _ := tfstate.Parse(state) // an unreadable state records nothing
	tainted, deposed = map[string]bool{}, map[string]bool{}
	for _, e := range file.Entries {
		if e.Deposed {
			deposed[e.Address] = true
		} else {
			tainted[e.Address] = e.Tainted
		}
	}
	return tainted, deposed
}

// undone describes the planned creates and destroys that an apply never began. An
// update does not count, since it is rightly dropped if its values turn out not to differ.
func (f *Fold) undone(planned []Change) string {
	var want tfmsg.Counts
	var addresses []string
	deleted := map[string]bool{}
	for _, w := range f.work {
		deleted[w.address] = w.deleted
	}
	for _, c := range planned {
		count(&want, &tfmsg.Message{Action: c.Action})
		if (c.Action == tfmsg.Delete || c.Action == tfmsg.Replace) && !deleted[c.Address] {
			addresses = append(addresses, c.Address)
		}
	}
	switch {
	case f.begun.Remove < want.Remove:
		return fmt.Sprintf("the destroy of %s", cmp.Or(nameSome(addresses), "a deposed object"))
	case f.begun.Add < want.Add:
		return fmt.Sprintf("%d of its %d creates", want.Add-f.begun.Add, want.Add)
	}
	return ""
}

func nameSome(addresses []string) string {
	return plain.Line(strings.Join(addresses[:min(len(addresses), 5)], ", "))
}
