package safeapply

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/manifest"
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
	// ActionOpen opens an ephemeral resource, which changes nothing. A new plan does not list it.
	ActionOpen Action = "open"
	// ActionInvoke runs an action block. The address is the block's.
	ActionInvoke Action = "invoke"
	ActionNone   Action = "noop"
)

// isUnknown is also true of "noop", which is how Terraform prints an action that it has no word for.
func isUnknown(c ResourceChange) bool {
	return !slices.Contains([]Action{
		ActionCreate, ActionUpdate, ActionDelete, ActionReplace, ActionForget, ActionImport, ActionMove, ActionRead, ActionOpen, ActionInvoke,
	}, c.Action)
}

func changesOf(found []outcome.Change) []ResourceChange {
	changes := make([]ResourceChange, len(found))
	for i, c := range found {
		changes[i] = ResourceChange{c.Address, c.PreviousAddress, Action(c.Action)}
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

// summaryOf returns a copy, which the caller is free to change.
func summaryOf(s manifest.Summary) Summary {
	return Summary{
		HasChanges: s.HasChanges, Add: s.Add, Change: s.Change, Destroy: s.Destroy,
		Changes: changesOf(s.Changes), Drifted: changesOf(s.Drifted), Recreates: append([]string{}, s.Recreates...),
	}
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
