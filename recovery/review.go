package recovery

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A planReview is a plan, and what in it a person would have to accept.
type planReview struct {
	safeapply.Summary
	leftover leftoverWork
	// objections are by address. With none, id is empty.
	objections map[string]string
	id         string
	// accepted is true if someone gave this plan's ID, and stale if another's.
	accepted, stale bool
}

func reviewPlan(ev *evidence.Evidence, v *inventory.Inventory, plan safeapply.Summary, acceptance string) *planReview {
	r := &planReview{Summary: plan, leftover: leftoverOf(ev), objections: map[string]string{}}
	var objected []string
	for _, change := range plan.Changes {
		if objection := objectionTo(change, v); objection != "" && !r.isLeftover(change, ev, v) {
			r.objections[change.Address] = objection
			objected = append(objected, fmt.Sprint(change.Action, " ", change.Address))
		}
	}
	if len(objected) > 0 {
		slices.Sort(objected)
		r.id = "plan-" + tfcli.Digest(fmt.Appendf(nil, "%s %q", ev.Current.Fingerprint(), objected))[:12]
		r.accepted = acceptance == r.id
		r.stale = acceptance != "" && acceptance != r.id
	}
	return r
}

// isLeftover reports whether a change only finishes a held run's plan. A state can be ahead of
// the journal, so a second object at the address is not covered. Nor is a tainted or deposed
// one, which only an accepted plan settles, so that plan must have an ID.
func (r *planReview) isLeftover(change safeapply.ResourceChange, ev *evidence.Evidence, v *inventory.Inventory) bool {
	undecided := v.At(change.Address, func(o *inventory.Object) bool { return awaitsDestroy(o.InState, o.Condition) })
	return r.leftover.isAll(change) && len(ev.Current.EntriesAt(change.Address)) == 1 && len(undecided) == 0
}

func objectionTo(change safeapply.ResourceChange, v *inventory.Inventory) string {
	switch change.Action {
	case safeapply.ActionCreate, safeapply.ActionImport, safeapply.ActionMove, safeapply.ActionForget,
		safeapply.ActionRead, safeapply.ActionOpen, safeapply.ActionNone:
		return ""
	case safeapply.ActionUpdate:
		begun := func(work Work) bool { return work.Action == safeapply.ActionUpdate && work.Result != Planned }
		updated := v.At(change.Address, func(o *inventory.Object) bool { return slices.ContainsFunc(o.History, begun) })
		if !v.UpdatedByLostSide[change.Address] && len(updated) == 0 {
			return ""
		}
		return "A writer began to update it, and the plan would update it again."
	}
	made := v.At(change.Address, func(o *inventory.Object) bool { return o.InState && o.Condition == Managed && len(o.Creators()) > 0 })
	if len(made) > 0 && change.Action == safeapply.ActionDelete {
		return "The plan would delete it, since this configuration lacks it, and " + made[0].Creators()[0] + " has just made it."
	}
	return fmt.Sprintf("The plan would %s it.", change.Action)
}

func (r *planReview) wayOut() string {
	text := "Bring both writers' changes into the configuration or, if this is intended, review the plan and accept it by its ID, " + r.id + "."
	if r.stale {
		return "This is not the plan that was accepted. " + text
	}
	return text
}

// settles reports whether the plan answers the doubt about an object that is in state.
func (r *planReview) settles(o Object) bool {
	destroys := slices.Contains(destroyedBy(r.Summary), o.Address)
	switch {
	case !o.InState:
		return false
	case o.Condition == MayHaveStarted: // its refresh shows whether a delete that left no trace happened
		return true
	case r.accepted && destroys && o.Condition != Gone:
		return true
	}
	// The next apply finishes a delete that was approved, or drops the entry of an object that the refresh did not find.
	vanished := slices.Contains(r.Drifted, safeapply.ResourceChange{Address: o.Address, Action: safeapply.ActionDelete})
	isMidDelete := (o.Condition == Unfinished || o.Condition == Gone) && !slices.ContainsFunc(o.History, isCreate)
	return isMidDelete && r.leftover[o.Address][safeapply.ActionDelete] && (vanished || destroys && r.objections[o.Address] == "")
}

func isCreate(work Work) bool { return work.Action == safeapply.ActionCreate }

// String is for the audit trail.
func (r *planReview) String() string {
	if !r.accepted {
		return r.Summary.String()
	}
	return fmt.Sprintf("%s; accepted as %s, for %s", r.Summary, r.id, strings.Join(slices.Sorted(maps.Keys(r.objections)), ", "))
}

func destroyedBy(plan safeapply.Summary) (addresses []string) {
	for _, change := range plan.Changes {
		if change.Action == safeapply.ActionDelete || change.Action == safeapply.ActionReplace {
			addresses = append(addresses, change.Address)
		}
	}
	return addresses
}
