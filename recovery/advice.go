package recovery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// A Step is what to do next.
type Step string

// The steps for an object. The first four are methods of [Reconciler].
const (
	StepPush Step = "push"
	// StepMerge is for a whole fork, so only [Report.Next] returns it.
	StepMerge  Step = "merge"
	StepForget Step = "forget"
	StepAdopt  Step = "adopt"
	// StepCheck means that someone must find out whether the object exists.
	StepCheck Step = "check"
	// StepTaint means that state has the object, and its provisioners may not have finished.
	StepTaint Step = "taint"
	// StepDecide needs a person.
	StepDecide Step = "decide"
	StepNone   Step = "none"
)

// The steps that a [StepError], a [Doubt], a [Problem] or a note may also ask for.
const (
	StepReport     Step = "report"
	StepVerify     Step = "verify"
	StepChooseSide Step = "choose_side" // merge with [MergeOptions]
	StepAttest     Step = "attest"      // forget with [ForgetRequest.Attestation]
	StepAcceptPlan Step = "accept_plan" // verify with [VerifyOptions.AcceptPlan]
	StepGiveLog    Step = "give_log"    // set [Options.Logs]
	StepGiveSince  Step = "give_since"  // set [Options.Since]
	StepPlan       Step = "plan"        // read a new plan
	StepStatus     Step = "status"      // see who has the lock
	StepUnlock     Step = "unlock"      // see who has the lock and, if they have ended, remove it
	StepHold       Step = "hold"        // put applies on hold
)

// adviser returns a function that gives an object's next step, and a sentence about it.
func adviser(ev *evidence.Evidence, v *inventory.Inventory) func(*inventory.Object) (Step, string) {
	pushable, _ := pushableState(ev) // Push says why not
	pushable = cmp.Or(ev.Restorable(), pushable)
	return func(o *inventory.Object) (Step, string) { return adviceOn(o, v, pushable) }
}

func adviceOn(o *inventory.Object, v *inventory.Inventory, pushable *evidence.Copy) (Step, string) {
	rival := v.Rival(o)
	switch {
	case o.Settled():
		return StepNone, ""
	case pushable != nil && o.InState != slices.Contains(o.Versions, pushable):
		return StepPush, "A version that can still be pushed has this change."
	case o.LeavesNothing():
		return StepForget, "Its type lives only in state, and it was never saved, so nothing of it is left. The next apply makes it anew."
	case o.NeedsTaint():
		return StepTaint, halfMadeDoubt(o).advice()
	case o.Condition == Gone && o.Exists == Absent:
		return StepForget, "It does not exist, and state still has it."
	case o.Condition == Gone:
		return StepForget, "A writer destroyed it, and state still has it. Confirm that with a verifier or an attestation."
	case !o.InState && o.ID == "" && len(o.Versions) == 0 && rival != nil && rival.InState:
		return StepCheck, fmt.Sprintf("State has %s, but no record shows that this create is the one that made it. "+
			"If there is no second object, forget this row; the entry stays.", rival.Name())
	case o.Condition == Orphan && len(v.At(o.Address, inventory.IsInState)) > 0:
		return StepAdopt, "It is not in state. First forget the entry that has its address."
	case o.Condition == Orphan && o.MayBeHalfMade():
		return StepAdopt, "It is not in state, and its provisioners may not have finished. " +
			"Destroy it outside Terraform and forget it, or if it is sound, adopt it with its import ID."
	case o.Condition == Orphan && o.ID == "":
		return StepAdopt, "It is not in state, and no ID is on record. Give its import ID."
	case o.Condition == Orphan:
		return StepAdopt, "It is not in state, so the next apply would make another."
	case o.Condition == Duplicate:
		return StepDecide, fmt.Sprintf("Its address also has %s. Destroy the spare outside Terraform and forget it, or adopt it at a new address.",
			rival.Name())
	case o.Condition == Tainted && o.InState:
		return StepDecide, "Its creation failed, so Terraform would replace it. " +
			"If it is sound, run `terraform untaint`; if not, accept the plan when you verify."
	case o.Condition == Tainted:
		return StepDecide, "Its creation failed, and it is not in state. " +
			"Destroy it outside Terraform and forget it, or if it is sound, adopt it by its address."
	case o.Condition == Deposed:
		return StepDecide, "It was being replaced, and the next apply would destroy it. If that is right, accept the plan when you verify."
	case o.Suspected:
		return StepCheck, "The plan would create it, and a writer whose log is missing may have done so. Give that log, or adopt it, or forget it."
	case o.InState:
		return StepCheck, "State has it, but a writer may have left it destroyed or half made. If it is absent, forget it."
	}
	return StepCheck, "It may exist, and is not in state. If it does, adopt it with its import ID; if not, forget it."
}
