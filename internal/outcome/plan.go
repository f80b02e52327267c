package outcome

import (
	"fmt"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Plan is how a plan ended.
type Plan struct {
	Ending
	// Planned is true if Changes is known to be all that the saved plan does.
	Planned bool
	// Doubt says why not, if Terraform reported no failure.
	Doubt string
	// Miscounted is true if the doubt is that the changes do not add up.
	Miscounted bool

	HasChanges     bool
	Changes, Drift []Change
}

// Plan judges a plan that has exited.
func (f *Fold) Plan(exit tfcli.Exit, refreshOnly bool) Plan {
	exitedWell := exit.Code == 0 || exit.Code == 2
	p := Plan{Ending: f.ending(exit, f.summary != nil && exitedWell)}
	switch {
	case len(f.errors) > 0, !exitedWell, exit.Interrupted:
	case !f.Readable():
		p.Doubt = "Terraform's output could not be read"
	case f.summary == nil || f.summary.Operation != "plan":
		p.Doubt = "Terraform's output ends before its summary"
	case !addsUp(f.planned, *f.summary):
		p.Miscounted = true
		p.Changes, p.Drift = f.changes, f.drift
		p.Doubt = fmt.Sprintf("Terraform listed %s, but counts %s", describe(f.planned), describe(*f.summary))
	default:
		p.Planned = true
		p.Changes, p.Drift = f.changes, f.drift
		// A wrapper may report exit code 2 as 0, so each sign of a change counts.
		p.HasChanges = exit.Code == 2 || len(f.changes) > 0 || f.outputs != nil && f.outputs.OutputsChange || refreshOnly && len(f.drift) > 0
	}
	return p
}

func addsUp(listed, summary tfmsg.Counts) bool {
	forgets := summary.Forget == nil || *summary.Forget == valueOf(listed.Forget)
	listed.Operation = summary.Operation
	listed.Forget, summary.Forget = nil, nil
	return forgets && listed == summary
}

func describe(c tfmsg.Counts) string {
	return fmt.Sprintf("%d to add, %d to change, %d to destroy, %d to import, %d to forget and %d to invoke",
		c.Add, c.Change, c.Remove, c.Import, valueOf(c.Forget), c.Invoke)
}

// Recount settles a miscount with the plan's own contents. Terraform has no word in its output for some
// actions, such as a replacement that forgets the old object. But if the two do not name the same
// resources, output was lost, and the doubt stays. mask hides secrets in an address as the output does.
func (p Plan) Recount(contents *tfjson.Plan, mask func(address string) string) Plan {
	actions := map[string][]tfmsg.Action{}
	for _, c := range contents.ResourceChanges {
		if c.Mode != tfjson.ManagedResourceMode || c.Change == nil || c.Change.Actions.NoOp() {
			continue
		}
		address := mask(c.Address)
		if c.Change.Actions.Replace() {
			actions[address] = append(actions[address], tfmsg.Replace)
			continue
		}
		for _, action := range c.Change.Actions {
			actions[address] = append(actions[address], tfmsg.Action(action))
		}
	}

	var changes []Change
	listed := map[string]bool{}
	for _, c := range p.Changes {
		if actions[c.Address] == nil {
			changes = append(changes, c) // a move, an import, a read or an action block
		} else if !listed[c.Address] {
			listed[c.Address] = true
			for _, action := range actions[c.Address] {
				changes = append(changes, Change{c.Address, c.PreviousAddress, action})
			}
		}
	}
	var counted tfmsg.Counts
	for _, c := range changes {
		count(&counted, &tfmsg.Message{Action: c.Action})
	}
	if len(listed) < len(actions) || counted.Invoke < len(contents.ActionInvocations) || slices.Equal(changes, p.Changes) {
		return p
	}
	return Plan{Ending: p.Ending, Planned: true, HasChanges: true, Changes: changes, Drift: p.Drift}
}
