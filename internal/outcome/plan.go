package outcome

import (
	"fmt"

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
		p.Miscounted, p.Changes = true, f.changes
		p.Doubt = fmt.Sprintf("Terraform listed %s, but counts %s", describe(f.planned), describe(*f.summary))
	default:
		p.Planned, p.Changes, p.Drift = true, f.changes, f.drift
		// A wrapper may report exit code 2 as 0, so each sign of a change counts.
		p.HasChanges = exit.Code == 2 || len(f.changes) > 0 || f.outputs != nil && f.outputs.OutputsChange || refreshOnly && len(f.drift) > 0
	}
	return p
}

func addsUp(listed, summary tfmsg.Counts) bool {
	forgets := summary.Forget == nil || *summary.Forget == valueOf(listed.Forget)
	listed.Operation, listed.Forget, summary.Forget = summary.Operation, nil, nil
	return forgets && listed == summary
}

func describe(c tfmsg.Counts) string {
	return fmt.Sprintf("%d to add, %d to change, %d to destroy, %d to import, %d to forget and %d to invoke",
		c.Add, c.Change, c.Remove, c.Import, valueOf(c.Forget), c.Invoke)
}
