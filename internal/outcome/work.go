package outcome

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// work is what an apply has done at one address.
type work struct {
	// address has its secrets masked.
	address   string
	completed bool
	deleted   bool
	// These are about the create, if there was one.
	creating, errored, made, refused, cutOff bool
}

// ChangesObject reports whether a message is about work that changes something.
func ChangesObject(m *tfmsg.Message) bool {
	return m.Action != "" && !slices.Contains([]tfmsg.Action{"read", "open", "renew", "close", "noop"}, m.Action)
}

func (f *Fold) addWork(m *tfmsg.Message) {
	w := f.work[m.Exact.Address]
	if (m.Type == tfmsg.TypeApplyStart || m.Type == tfmsg.TypeActionStart) && ChangesObject(m) {
		if w == nil {
			if w = (&work{address: m.Address}); f.work == nil {
				f.work = map[string]*work{}
			}
			f.work[m.Exact.Address] = w
		}
		w.completed, w.creating = false, w.creating || m.Action == tfmsg.Create || m.Action == tfmsg.Replace
		count(&f.begun, m)
	}
	switch {
	case w == nil:
	case m.Type == tfmsg.TypeApplyComplete || m.Type == tfmsg.TypeActionComplete:
		w.completed, w.made = true, w.made || w.creating && m.Action != tfmsg.Delete
		w.deleted = w.deleted || m.Action == tfmsg.Delete
	case m.Type == tfmsg.TypeApplyErrored:
		w.errored = w.errored || m.Action != tfmsg.Delete
	case m.Type == tfmsg.TypeProvisionStart:
		w.made = w.made || w.creating // provisioners run once the object exists, and it is saved even if they fail
	}
}

// noAnswer matches errors that leave open whether the request took effect: the
// plugin died, the call was given up, or a server failed after taking it.
var noAnswer = regexp.MustCompile(`(?i)plugin (did not respond|error)|provider (produced|returned)|cancell?ed|interrupted|` +
	`deadline exceeded|timed? ?out\b[^_]|(timeout|timed out)$|connection (reset|closed|lost)|broken pipe|\bEOF\b|` +
	`(status ?(code)?|error|HTTP)[:= ]+50[024]\b|bad gateway|internal ?(server ?)?(error|failure)`)

func (w *work) answer(d *tfmsg.Diagnostic) {
	if noAnswer.MatchString(d.Summary + ": " + d.Detail) {
		w.cutOff = true
	} else {
		w.refused = true
	}
}

// unanswered lists the creates that began, and neither made an object nor were definitely refused.
func (f *Fold) unanswered() (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(f.work)) {
		w := f.work[key]
		// A stop can halt a create between its announcement and its request. One that was sent always reports an end.
		neverSent := f.halted && !w.errored
		if w.creating && !w.made && !neverSent && (w.cutOff || !w.refused) && !f.closed() {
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
		mayBeTheOld := !w.deleted && !deposed[key] && slices.ContainsFunc(f.changes, func(c Change) bool {
			return c.Address == w.address && c.Action != tfmsg.Create
		})
		if !tainted[key] || mayBeTheOld {
			addresses = append(addresses, w.address)
		}
	}
	return addresses
}

// halfMade returns the addresses in a state that are tainted, as a failed
// create's entry is, and those that have a deposed object.
func halfMade(state []byte) (tainted, deposed map[string]bool) {
	var parsed struct {
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []struct {
				Status, Deposed string
				Key             json.RawMessage `json:"index_key"`
			}
		}
	}
	_ = json.Unmarshal(state, &parsed) // an unreadable state records nothing
	tainted, deposed = map[string]bool{}, map[string]bool{}
	for _, r := range parsed.Resources {
		for _, instance := range r.Instances {
			address := r.Type + "." + r.Name
			if r.Module != "" {
				address = r.Module + "." + address
			}
			if name := ""; json.Unmarshal(instance.Key, &name) == nil {
				address += fmt.Sprintf("[%q]", name)
			} else if instance.Key != nil {
				address += fmt.Sprintf("[%s]", instance.Key)
			}
			deposed[address] = deposed[address] || instance.Deposed != ""
			tainted[address] = tainted[address] || r.Mode == "managed" && instance.Deposed == "" && instance.Status == "tainted"
		}
	}
	return tainted, deposed
}
