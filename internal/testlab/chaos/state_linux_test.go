package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// A stateVersion is a state as the backend received it.
type stateVersion struct {
	writer, workspace string
	time              time.Time
	entries           []entry
}

type entry struct {
	key, id string
	tainted bool
}

func (e entry) String() string {
	if e.tainted {
		return fmt.Sprintf("%s=%.12s (tainted)", e.key, e.id)
	}
	return fmt.Sprintf("%s=%.12s", e.key, e.id)
}

func entriesOf(document string) (entries []entry) {
	var state struct {
		Resources []struct {
			Instances []struct {
				Key        string `json:"index_key"`
				Status     string
				Attributes struct{ ID string }
			}
		}
	}
	_ = json.Unmarshal([]byte(document), &state) // an unreadable state manages nothing
	for _, resource := range state.Resources {
		for _, i := range resource.Instances {
			entries = append(entries, entry{i.Key, i.Attributes.ID, i.Status == "tainted"})
		}
	}
	return entries
}

func (v stateVersion) has(o object) bool {
	return slices.ContainsFunc(v.entries, func(e entry) bool { return e.id == o.id })
}

// fits reports whether the state is just what the commit asks for.
func (v stateVersion) fits(c commit) bool {
	return len(v.entries) == len(c.keys()) && !v.losesTo(c)
}

// losesTo reports whether an apply of the commit would destroy anything.
func (v stateVersion) losesTo(c commit) bool {
	return slices.ContainsFunc(v.entries, func(e entry) bool { return e.tainted || !c.declares(e.key) })
}

// versions are oldest first. The first is the seeded state.
type versions []stateVersion

func (all versions) last() stateVersion { return all[len(all)-1] }

// between returns those that were current at some time from one moment to another.
func (all versions) between(from, to time.Time) versions {
	current := func(t time.Time) (i int) {
		for i+1 < len(all) && all[i+1].time.Before(t) {
			i++
		}
		return i
	}
	return all[current(from) : current(to)+1]
}

func (all versions) at(t time.Time) stateVersion { return all.between(t, t)[0] }

func (all versions) ever(wanted func(stateVersion) bool) bool {
	return slices.ContainsFunc(all, wanted)
}
