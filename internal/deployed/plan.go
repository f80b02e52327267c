package deployed

import (
	"slices"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Plan is what matters here of a plan that is about to be applied.
type Plan struct {
	Source git.Source
	// HasChanges can be true with no Changes, as when only outputs differ.
	HasChanges bool
	Changes    []outcome.Change
	// Targeted is true of a plan that was limited to some resources, or that excludes some.
	Targeted, Destroy, RefreshOnly bool
}

// addresses returns, sorted, the addresses at which the plan takes one of the actions.
func (p Plan) addresses(actions ...tfmsg.Action) []string {
	var found []string
	for _, c := range p.Changes {
		if slices.Contains(actions, c.Action) {
			found = append(found, c.Address)
		}
	}
	return sortedSet(found)
}

// created returns digests of the addresses that the plan adds to the state. An import or
// a move adds one too, and a configuration that lacks it would destroy the object.
func (p Plan) created() []string {
	var digests []string
	for _, c := range p.Changes {
		moved := c.PreviousAddress != "" && c.Action != tfmsg.Delete && c.Action != tfmsg.Forget
		if moved || c.Action == tfmsg.Create || c.Action == importAction {
			digests = append(digests, digest(c.Address))
		}
	}
	return sortedSet(digests)
}

const importAction tfmsg.Action = "import"

// growth is the change in the state's number of resources, if the whole plan is applied.
func (p Plan) growth() int {
	return len(p.addresses(tfmsg.Create, importAction)) - len(p.addresses(tfmsg.Delete, tfmsg.Forget))
}

// deletesOf returns the addresses that the plan deletes, of those that an apply created.
func (p Plan) deletesOf(a Apply) []string {
	return slices.DeleteFunc(p.addresses(tfmsg.Delete), func(address string) bool {
		_, created := slices.BinarySearch(a.Created, digest(address))
		return !created
	})
}

func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
