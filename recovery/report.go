package recovery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Report says what each writer did, and how each object stands. It holds
// addresses and IDs, with known secrets masked, and no other attribute, so it can be shared.
// It marshals to JSON.
type Report struct {
	State statelock.State `json:"state"`
	// Since is when the incident began. It is zero if nothing says.
	Since time.Time        `json:"since,omitzero"`
	Holds []safeapply.Hold `json:"holds"`

	Writers []Writer `json:"writers"`
	// Objects are all that are in state or in the evidence, dependencies first.
	Objects  []Object  `json:"objects"`
	Versions []Version `json:"versions"`
	// Forks are the versions that the state has lost. Doubts keep [Reconciler.Verify] from
	// passing, as does any object that needs a step.
	Forks  []Fork  `json:"forks"`
	Doubts []Doubt `json:"doubts"`
	// Sources say what was read, and what was not.
	Sources []Source `json:"sources"`
	// Unexplained are calls in the cloud's audit log on things that are not among Objects.
	Unexplained []liveness.Call `json:"unexplained_calls,omitempty"`

	// Notes are other things to know. Advised are the steps that they and the Sources ask for.
	Notes   []string `json:"notes,omitempty"`
	Advised []Step   `json:"advised,omitempty"`
}

// A Source is one kind of evidence: its Name, whether it was Read, and a Detail of what it held or why it was not.
type Source = evidence.Source

// A Version is one version of the state that the report drew on.
type Version struct {
	// Source says where it was first found.
	Source  string    `json:"source"`
	Time    time.Time `json:"time"`
	Lineage string    `json:"lineage"`
	Serial  uint64    `json:"serial"`
	Objects int       `json:"objects"`
	Current bool      `json:"current"`
	// Forked is true if the backend held another version with this serial, and
	// other contents: two writers overwrote each other.
	Forked bool `json:"forked"`
}

// Next returns the step to take first. [StepNone] means that it is time to verify.
func (r *Report) Next() Step {
	needed := map[Step]bool{
		StepPush:   slices.ContainsFunc(r.Doubts, func(d Doubt) bool { return d.Next == StepPush }),
		StepMerge:  slices.ContainsFunc(r.Forks, func(f Fork) bool { return f.Resolution == ForkOpen }),
		StepDecide: len(r.Doubts) > 0,
	}
	for _, o := range r.Objects {
		needed[o.Next] = true
	}
	for _, step := range []Step{StepPush, StepMerge, StepForget, StepAdopt, StepCheck, StepTaint, StepDecide} {
		if needed[step] {
			return step
		}
	}
	return StepNone
}

// Report compares what the writers did with the current state, and asks the verifier about
// every object. It takes no lock and runs no plan.
func (r *Reconciler) Report(ctx context.Context) (*Report, error) {
	in, err := r.examine(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	report, err := in.report(ctx, inventory.Of(in.ev))
	if err != nil {
		return nil, err
	}
	if !r.opts.DryRun {
		// Someone who may only read the store still gets their report.
		if _, err := in.audit(ctx, ledger.AuditEntry{Action: "recover_report", Detail: report.tally()}); err != nil {
			report.Notes = append(report.Notes, fmt.Sprintf("This report is not in the audit trail: %v", err))
		}
	}
	return redacted(in, report), ctx.Err()
}

// report asks the verifiers about every object in v, and reads the cloud's audit trail.
func (in *incident) report(ctx context.Context, v *inventory.Inventory) (*Report, error) {
	notes, err := in.check(ctx, v, v.Objects())
	if err != nil {
		return nil, err
	}
	ev, calls := in.site.WithTrail(ctx, in.ev, in.opts.Trail)
	report := &Report{
		State: in.site.State, Since: ev.Since, Holds: publicHolds(slices.Concat(ev.Holds, ev.ManualHolds)),
		Writers: ev.Writers(), Objects: publicObjects(ev, v), Versions: publicVersions(ev),
		Forks: []Fork{}, Doubts: allDoubts(ev, v), Sources: ev.Sources, Notes: notes,
	}
	for _, f := range slices.Concat(ev.Forks, ev.Dismissed) {
		report.Forks = append(report.Forks, publicFork(f, v))
	}
	report.addCalls(calls)
	report.addCaveats(ev)
	if in.opts.Trail != nil && ev.Since.IsZero() {
		report.Advised = append(report.Advised, StepGiveSince)
	}
	return report, nil
}

func (r *Report) addCaveats(ev *evidence.Evidence) {
	note := func(format string, args ...any) { r.Notes = append(r.Notes, plain.Line(fmt.Sprintf(format, args...))) }
	for _, run := range ev.Active {
		note("Apply %s by %s is still running, so this will change.", run.ID, run.Who)
	}
	var forks []uint64
	for _, version := range r.Versions {
		if version.Forked && !slices.Contains(forks, version.Serial) {
			forks = append(forks, version.Serial)
			note("Two different versions have serial %d: one writer overwrote another.", version.Serial)
		}
	}
	if ev.LacksAWriter() {
		note("Another writer may have run, and its work is known only from the versions that were kept. Give its log, if there is one.")
		r.Advised = append(r.Advised, StepGiveLog)
	}
	if len(r.Holds) == 0 && r.Next() != StepNone {
		note("Applies are not on hold. Place one to stop them.")
		r.Advised = append(r.Advised, StepHold)
	}
}

func publicVersions(ev *evidence.Evidence) []Version {
	distinct := ev.DistinctStates(true)
	versions := make([]Version, len(distinct))
	for i, c := range distinct {
		versions[i] = Version{
			Source: c.Source, Time: c.Time, Lineage: c.Lineage, Serial: c.Serial, Objects: len(c.Entries), Current: c.Equals(ev.Current),
			Forked: slices.ContainsFunc(distinct, func(o *evidence.Copy) bool {
				return o != c && o.SameRevision(c.File) && o.Kind != ErroredState && c.Kind != ErroredState
			}),
		}
	}
	return versions
}
