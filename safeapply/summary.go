package safeapply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// An Action is what happens to a resource. A newer Terraform may report others.
type Action string

// The actions that tfsafe knows.
const (
	ActionCreate  Action = "create"
	ActionUpdate  Action = "update"
	ActionDelete  Action = "delete"
	ActionReplace Action = "replace"
	// ActionForget drops a resource from state and leaves its object alone.
	ActionForget Action = "forget"
	ActionImport Action = "import"
	ActionMove   Action = "move"
	ActionRead   Action = "read"
	// ActionOpen opens an ephemeral resource, which is never stored.
	ActionOpen Action = "open"
	// ActionInvoke runs an action block. The address is the block's.
	ActionInvoke Action = "invoke"
	ActionNone   Action = "noop"
)

// isUnknown is also true of "noop", which is how Terraform prints an action that it has no word for.
func isUnknown(c ResourceChange) bool {
	return !slices.Contains([]Action{ActionCreate, ActionUpdate, ActionDelete, ActionReplace, ActionForget, ActionImport, ActionMove, ActionRead, ActionOpen, ActionInvoke}, c.Action)
}

func changesOf(found []outcome.Change) (changes []ResourceChange) {
	for _, c := range found {
		changes = append(changes, ResourceChange{c.Address, c.PreviousAddress, Action(c.Action)})
	}
	return changes
}

// A ResourceChange is one resource's part in a plan.
type ResourceChange struct {
	Address string `json:"address"`
	// PreviousAddress is set if the resource moves.
	PreviousAddress string `json:"previous_address,omitempty"`
	Action          Action `json:"action"`
}

// A Summary is what a plan would do. It holds no attribute values.
type Summary struct {
	// HasChanges can be true with no Changes, as when only outputs differ.
	HasChanges bool `json:"has_changes"`
	// Add, Change and Destroy count resources. A replacement is an Add and a Destroy.
	Add     int `json:"add"`
	Change  int `json:"change"`
	Destroy int `json:"destroy"`

	Changes []ResourceChange `json:"changes"`
	// Drifted is what happened outside Terraform: an update or a delete.
	Drifted []ResourceChange `json:"drifted"`
	// Recreates are the addresses that were deleted outside Terraform and would be created again.
	Recreates []string `json:"recreates"`
}

func summarize(hasChanges bool, changes, drift []ResourceChange) Summary {
	s := Summary{HasChanges: hasChanges || len(changes) > 0, Changes: append([]ResourceChange{}, changes...), Drifted: []ResourceChange{}, Recreates: []string{}}
	deleted := map[string]bool{}
	for _, d := range drift {
		if d.Action != ActionMove && d.Action != ActionNone {
			s.Drifted = append(s.Drifted, d)
			deleted[d.Address] = d.Action == ActionDelete
		}
	}
	for _, c := range changes {
		if c.Action == ActionCreate || c.Action == ActionReplace {
			s.Add++
		}
		if c.Action == ActionDelete || c.Action == ActionReplace {
			s.Destroy++
		}
		if c.Action == ActionUpdate {
			s.Change++
		}
		if c.Action == ActionCreate && deleted[c.Address] {
			s.Recreates = append(s.Recreates, c.Address)
		}
	}
	return s
}

// touched returns the addresses that an apply alters, with both ends of each move.
func (s Summary) touched() []string {
	addresses := []string{} // to a change lock, nil means every resource
	for _, c := range s.Changes {
		if c.Action != ActionRead && c.Action != ActionOpen {
			addresses = append(addresses, c.Address)
		}
		if c.PreviousAddress != "" {
			addresses = append(addresses, c.PreviousAddress)
		}
	}
	return addresses
}

// String returns the counts, on one line.
func (s Summary) String() string {
	if !s.HasChanges {
		return "no changes"
	}
	text := fmt.Sprintf("%d to add, %d to change, %d to destroy", s.Add, s.Change, s.Destroy)
	counts := map[Action]int{}
	for _, c := range s.Changes {
		counts[c.Action]++
	}
	for _, action := range []Action{ActionImport, ActionMove, ActionForget, ActionInvoke} {
		if counts[action] > 0 {
			text += fmt.Sprintf(", %d to %s", counts[action], action)
		}
	}
	if len(s.Changes) == 0 {
		text += "; only outputs or recorded values change"
	}
	if len(s.Recreates) > 0 {
		text += "; recreates what was deleted outside Terraform: " + listSome(s.Recreates)
	}
	return text
}

func listSome(addresses []string) string {
	const shown = 5
	text := plain.Line(strings.Join(addresses[:min(len(addresses), shown)], ", "))
	if len(addresses) > shown {
		text += fmt.Sprintf(" and %d more", len(addresses)-shown)
	}
	return text
}
