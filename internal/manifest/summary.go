package manifest

import (
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Summary is what a plan would do. safeapply.Summary documents it.
type Summary struct {
	HasChanges bool             `json:"has_changes"`
	Add        int              `json:"add"`
	Change     int              `json:"change"`
	Destroy    int              `json:"destroy"`
	Changes    []outcome.Change `json:"changes"`
	Drifted    []outcome.Change `json:"drifted"`
	Recreates  []string         `json:"recreates"`
}

// Summarize counts a plan's changes.
func Summarize(hasChanges bool, changes, drift []outcome.Change) Summary {
	s := Summary{
		HasChanges: hasChanges || len(changes) > 0,
		Changes:    append([]outcome.Change{}, changes...), Drifted: []outcome.Change{}, Recreates: []string{},
	}
	deleted := map[string]bool{}
	for _, d := range drift {
		if d.Action != "move" && d.Action != "noop" {
			s.Drifted = append(s.Drifted, d)
			deleted[d.Address] = d.Action == tfmsg.Delete
		}
	}
	for _, c := range changes {
		if c.Action == tfmsg.Create || c.Action == tfmsg.Replace {
			s.Add++
		}
		if c.Action == tfmsg.Delete || c.Action == tfmsg.Replace {
			s.Destroy++
		}
		if c.Action == tfmsg.Update {
			s.Change++
		}
		if c.Action == tfmsg.Create && deleted[c.Address] {
			s.Recreates = append(s.Recreates, c.Address)
		}
	}
	return s
}

// Touched returns the addresses that an apply alters, with both ends of each move.
func (s Summary) Touched() []string {
	addresses := []string{} // to a change lock, nil means every resource
	for _, c := range s.Changes {
		if c.Action != "read" && c.Action != "open" {
			addresses = append(addresses, c.Address)
		}
		if c.PreviousAddress != "" {
			addresses = append(addresses, c.PreviousAddress)
		}
	}
	return addresses
}
