package recovery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Report says what each writer did, and how each object stands. It holds
// addresses and IDs, and no other attribute, so it can be shared. It marshals to JSON.
type Report struct {
	State statelock.State `json:"state"`
	// Since is when the incident began. It is zero if nothing says.
	Since time.Time        `json:"since,omitzero"`
	Holds []safeapply.Hold `json:"holds"`

	Writers []Writer `json:"writers"`
	// Objects are all that are in state or in the evidence, dependencies first.
	Objects  []Object  `json:"objects"`
	Versions []Version `json:"versions"`
	// Unexplained are the audit trail's calls on things that are not among Objects.
	Unexplained []liveness.Call `json:"unexplained_calls,omitempty"`

	// Gaps name evidence that could not be read, and keep [Reconciler.Verify]
	// from passing. Notes are other things to know.
	Gaps  []string `json:"gaps,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// Next returns the step to take first. [StepNone] means that it is time to verify.
func (r *Report) Next() Step {
	for _, step := range []Step{StepPush, StepForget, StepAdopt, StepCheck, StepDecide} {
		if slices.ContainsFunc(r.Objects, func(o Object) bool { return o.Next == step }) {
			return step
		}
	}
	return StepNone
}

// Report sets what the writers did against the current state, and asks the
// verifier about every object. It takes no lock and runs no plan.
func (r *Reconciler) Report(ctx context.Context) (*Report, error) {
	in, err := r.examine(ctx)
	if err != nil {
		return nil, err
	}
	v := in.inventory()
	if err := in.check(ctx, v, v.objects()); err != nil {
		return nil, err
	}
	report := in.report(ctx, v)
	if !r.opts.DryRun {
		// Someone who may only read the store still gets their report.
		if _, err := in.audit(ctx, ledger.AuditEntry{Action: "recover_report", Detail: report.tally()}); err != nil {
			report.Notes = append(report.Notes, fmt.Sprintf("This report is not in the audit trail: %v", err))
		}
	}
	return report, ctx.Err()
}

func (in *incident) report(ctx context.Context, v *inventory) *Report {
	report := &Report{
		State: in.state, Since: in.since, Holds: publicHolds(slices.Concat(in.holds, in.manualHolds)),
		Writers: v.writers, Objects: []Object{}, Versions: in.versions(),
	}
	for _, o := range v.objects() {
		report.Objects = append(report.Objects, *o)
	}
	report.addCalls(in.trailCalls(ctx))
	in.addCaveats(report)
	report.Gaps, report.Notes = in.gaps, in.notes
	return report
}

func (in *incident) addCaveats(report *Report) {
	for _, run := range in.active {
		in.note("Apply %s by %s is still running, so this will change.", run.ID, run.Who)
	}
	var forks []uint64
	for _, version := range report.Versions {
		if version.Forked && !slices.Contains(forks, version.Serial) {
			forks = append(forks, version.Serial)
			in.note("Two different versions have serial %d: one writer overwrote another.", version.Serial)
		}
	}
	if in.lacksAWriter() {
		in.note("Another writer may have run, and its work is known only from the versions that were kept. Give its log with --log.")
	}
	if len(report.Holds) == 0 && report.Next() != StepNone {
		in.note("Applies are not on hold. Stop them with `tfsafe hold set`.")
	}
}
