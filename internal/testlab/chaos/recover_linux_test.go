package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
)

// How an incident may end.
const (
	emptyPlan     = "an empty plan"
	namedConflict = "a refusal that names the conflict"
)

// A runbook is the operator going through docs/runbook-state.md. They look in
// the cloud only for what the report lists, so whatever it leaves out stays lost.
type runbook struct {
	*world
	// keys are the configuration, which has every writer's changes.
	keys  []string
	flags []string
}

func (w *world) newRunbook() *runbook {
	r := &runbook{world: w, keys: []string{seeded.key}, flags: []string{"--by=on-call", "--lock-timeout=1m"}}
	for _, j := range w.jobs {
		r.keys = append(r.keys, j.wants...)
	}
	if w.bareLog != "" {
		path := filepath.Join(w.dir, "bare.log")
		must(w.t, os.WriteFile(path, []byte(w.bareLog), 0o600))
		r.keys = append(r.keys, bareObjects...)
		if strings.Contains(w.bareLog, "ing...") {
			r.flags = append(r.flags, "--log="+path)
		}
	}
	r.keys = slices.Compact(slices.Sorted(slices.Values(r.keys)))
	return r
}

func (r *runbook) step(document any, args ...string) bool {
	r.steps = append(r.steps, args[0])
	return r.tfsafe(document, slices.Concat([]string{"recover"}, args, r.flags, variables(operator, r.keys))...) == 0
}

func (r *runbook) mustStep(args ...string) error {
	if !r.step(nil, args...) {
		return fmt.Errorf("%w: %s failed", errNotRecovered, args[0])
	}
	return nil
}

var wantedDigest = regexp.MustCompile(`(?s)following value: ([0-9a-f]{32}).*BUCKET/KEY-md5`)

func (r *runbook) report() (*recovery.Report, error) {
	var answer json.RawMessage
	reported := r.step(&answer, "report")
	if match := wantedDigest.FindSubmatch(answer); !reported && match != nil {
		r.steps = append(r.steps, "set the digest")
		r.backend.setDigest(string(match[1]))
		reported = r.step(&answer, "report")
	}
	if !reported {
		return nil, fmt.Errorf("%w: there is no report", errNotRecovered)
	}
	var report recovery.Report
	return &report, json.Unmarshal(answer, &report)
}

// follow takes one kind of step for each report, until verify passes.
func (r *runbook) follow(report *recovery.Report) (err error) {
	for range 6 {
		if r.schedule.Sabotage != skipSteps {
			var again bool
			if again, err = r.mend(report); err != nil || r.recovery == namedConflict {
				return err
			}
			if again {
				if report, err = r.report(); err != nil {
					return err
				}
				continue
			}
		}
		var verification recovery.Verification
		if r.step(&verification, "verify") || verification.PlanID != "" && r.step(&verification, "verify", "--accept-plan="+verification.PlanID) {
			return r.finish()
		}
		// Where a writer left no record, only verify lists what they may have made.
		report = &recovery.Report{}
		for _, problem := range verification.Problems {
			if !strings.Contains(problem.Message, "whose log is missing") {
				return fmt.Errorf("%w: %s", errNotRecovered, problem.Message)
			}
			report.Objects = append(report.Objects, recovery.Object{Address: problem.Address, Next: recovery.StepCheck})
		}
	}
	return fmt.Errorf("%w: the steps go in circles", errNotRecovered)
}

// mend does what the report asks for. again is true if that needs a new report.
func (r *runbook) mend(report *recovery.Report) (again bool, err error) {
	switch report.Next() {
	case recovery.StepPush:
		return true, r.mustStep("push")
	case recovery.StepMerge:
		return true, r.merge()
	}
	for _, doubt := range report.Doubts {
		if doubt.Kind == recovery.DoubtSilentRun || doubt.Kind == recovery.DoubtUnlock {
			if err := r.mustStep("dismiss", doubt.ID, "--reason=it has ended, and I looked for its work"); err != nil {
				return false, err
			}
		}
	}
	return false, r.settle(slices.DeleteFunc(slices.Clone(report.Objects), func(row recovery.Object) bool { return row.Next == recovery.StepNone }))
}

// merge keeps the current state's side of a conflict. A conflict that has no sides ends the recovery.
func (r *runbook) merge() error {
	var first, second recovery.Merged
	if r.step(&first, "merge") || len(first.Conflicts) > 0 && r.step(&second, "merge", "--keep=*") {
		return nil
	}
	if len(second.Conflicts) == 0 || slices.ContainsFunc(second.Conflicts, func(c recovery.Conflict) bool { return len(c.Addresses) == 0 }) {
		return fmt.Errorf("%w: the merge failed, and names no conflict", errNotRecovered)
	}
	r.recovery = namedConflict
	return nil
}

// settle forgets what is absent, imports what can be, and destroys the rest by hand.
func (r *runbook) settle(rows []recovery.Object) error {
	state, lost := r.state(), r.unmanaged()
	occupied := func(o object) bool {
		return slices.ContainsFunc(r.cloud.existing(), func(other object) bool { return other.key == o.key && state.has(other) })
	}
	var absent []recovery.Object
	adopt := map[string]string{}
	for _, row := range rows {
		isRow := func(o object) bool { return o.address() == row.Address && (row.ID == "" || row.ID == o.id) }
		i := slices.IndexFunc(lost, isRow)
		switch {
		case row.InState && (row.Condition == recovery.Tainted || row.Condition == recovery.Deposed): // the plan will be accepted
		case row.InState && slices.ContainsFunc(r.cloud.existing(), isRow):
			r.flags = append(r.flags, "--verifier="+testlab.Script(r.t, r.cloud.verifier()))
		case i >= 0 && lost[i].importable() && !occupied(lost[i]) && adopt[row.Address] == "":
			adopt[row.Address] = lost[i].id
			lost = slices.Delete(lost, i, i+1)
		case i >= 0:
			r.note("the operator destroys %v", lost[i])
			must(r.t, os.Remove(r.cloud.path(lost[i])))
			lost = slices.Delete(lost, i, i+1)
			fallthrough
		default:
			absent = append(absent, row)
		}
	}
	if err := r.forget(absent); err != nil || len(adopt) == 0 {
		return err
	}
	args := []string{"adopt"}
	for address, id := range adopt {
		args = append(args, "--import-id="+address+"="+id)
	}
	return r.mustStep(args...)
}

func (r *runbook) forget(rows []recovery.Object) error {
	const attestation = "--attest=it is not in the cloud"
	var addresses []string
	for _, row := range rows {
		if row.ID == "" {
			addresses = append(addresses, row.Address)
		} else if err := r.mustStep("forget", row.Address, "--id="+row.ID, attestation); err != nil {
			return err
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	return r.mustStep(slices.Concat([]string{"forget", attestation}, addresses)...)
}

// finish follows a verify that passed. It applies what is left, and has a bare Terraform confirm the result.
func (r *runbook) finish() error {
	if lost := r.lost(); len(lost) > 0 {
		return fmt.Errorf("%w: verified, without %v", errFalseAllClear, lost)
	}
	vars := variables(operator, r.keys)
	if code := r.tfsafe(nil, append([]string{"run", "--auto-approve", "--summary", "--lock-timeout=90s"}, vars...)...); code != 0 {
		return fmt.Errorf("%w: the next run exited %d", errNotRecovered, code)
	}
	plan := testlab.Start(r.t, r.command(operator, append([]string{r.binary, "plan", "-detailed-exitcode", "-no-color"}, vars...)...))
	if plan.Wait(r.t) != 0 || len(r.lost()) > 0 {
		return fmt.Errorf("%w: state lacks %v, and the last plan said:\n%s", errNotRecovered, r.lost(), plan.Output())
	}
	r.recovery = emptyPlan
	return nil
}
