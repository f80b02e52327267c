package recovery

import (
	"context"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
)

// leftoverWork is what the held runs' approved plans listed at each address, and they had not finished.
type leftoverWork map[string]map[safeapply.Action]bool

func leftoverOf(ev *evidence.Evidence) leftoverWork {
	left := leftoverWork{}
	if ev.LacksAWriter() { // the object at an address may no longer be the one that was meant
		return left
	}
	for _, run := range ev.Runs {
		isHeld := slices.ContainsFunc(ev.Holds, func(h ledger.Hold) bool { return h.RunID == run.Run.ID })
		for _, entry := range run.Journal {
			left.follow(entry, isHeld)
		}
	}
	return left
}

func (w leftoverWork) follow(entry ledger.Entry, isHeld bool) {
	for _, action := range evidence.ActionsOf(entry) {
		switch {
		case entry.Step == ledger.Planned && isHeld:
			if w[entry.Address] == nil {
				w[entry.Address] = map[safeapply.Action]bool{}
			}
			w[entry.Address][action] = true
		case entry.Step == ledger.Completed && action == safeapply.ActionCreate:
			delete(w, entry.Address) // nobody approved anything for the new object
		case entry.Step == ledger.Completed && !tfstate.LivesInState(tfstate.Address(entry.Address).Type()):
			// What lives only in state is not done until it is saved, which the plan shows.
			delete(w[entry.Address], action)
		}
	}
}

// isAll reports whether a change is exactly what is left at its address.
func (w leftoverWork) isAll(change safeapply.ResourceChange) bool {
	actions := evidence.ActionsOf(ledger.Entry{Action: string(change.Action)})
	slices.Sort(actions)
	return len(actions) > 0 && slices.Equal(actions, slices.Sorted(maps.Keys(w[change.Address])))
}

// remade returns the addresses of the objects that left nothing behind, and that the next apply can make anew.
//
// That is not so of a lost value, such as a password, that something else was then built with.
//
// They are not recorded as absent. That would rule out the creates that waited for them, and any of those may have
// started in the second that a journal can lose.
func (in *incident) remade(ctx context.Context, v *inventory.Inventory) []string {
	var addresses []string
	var needs map[string][]string
	for _, o := range v.Objects() {
		if !o.LeavesNothing() {
			continue
		}
		wasMade := o.Condition == Orphan
		if wasMade && needs == nil {
			if graph, err := in.site.Terraform.Impatient().Dependencies(ctx); err == nil {
				needs = graph
			}
		}
		if !wasMade || needs != nil && !wasUsed(o, v, needs) {
			addresses = append(addresses, o.Address)
		}
	}
	return addresses
}

// wasUsed reports whether a writer started work on something that depends on o, and that outlasts the incident.
func wasUsed(o *inventory.Object, v *inventory.Inventory, needs map[string][]string) bool {
	resource := tfstate.Address(o.Address).InConfiguration()
	return slices.ContainsFunc(v.Objects(), func(user *inventory.Object) bool {
		begun := slices.ContainsFunc(user.History, func(work Work) bool { return work.Result != Planned && work.Action != safeapply.ActionDelete })
		return begun && !user.LeavesNothing() && user.Condition != Removed && dependsOn(tfstate.Address(user.Address).InConfiguration(), resource, needs)
	})
}

func dependsOn(user, resource string, needs map[string][]string) bool {
	seen := map[string]bool{}
	for queue := slices.Clone(needs[user]); len(queue) > 0; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]] = true
			queue = append(queue, needs[queue[0]]...)
		}
	}
	return seen[resource]
}
