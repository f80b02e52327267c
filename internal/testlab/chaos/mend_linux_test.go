package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// mend takes one kind of step that needs a person. They look in the cloud only for what tfsafe lists, so whatever it leaves out stays lost.
func (r *runbook) mend(left recovery.AutoResult) error {
	var report recovery.Report
	if r.recover(&report, "report") != 0 {
		return fmt.Errorf("%w: there is no report", errNotRecovered)
	}
	rows := slices.DeleteFunc(slices.Clone(report.Objects), func(row recovery.Object) bool { return row.Next == recovery.StepNone })
	// Where a writer left no record, only a plan shows what they may have made.
	for _, problem := range left.Remaining {
		if problem.Next == recovery.StepCheck && !slices.ContainsFunc(rows, func(row recovery.Object) bool { return row.Address == problem.Address }) {
			rows = append(rows, recovery.Object{Address: problem.Address, Next: recovery.StepCheck})
		}
	}
	for _, o := range r.lost() {
		if !slices.ContainsFunc(rows, o.isNamedBy) {
			return fmt.Errorf("%w: %v", errNotReported, o)
		}
	}
	doubt := slices.IndexFunc(report.Doubts, func(d recovery.Doubt) bool {
		return d.Kind == recovery.DoubtSilentRun || d.Kind == recovery.DoubtUnlock
	})
	rows = slices.DeleteFunc(rows, isLeftToThePlan)
	switch {
	case r.schedule.Sabotage == skipSteps:
	case doubt >= 0:
		return r.step(nil, "dismiss", report.Doubts[doubt].ID, "--reason=it has ended, and I looked for its work")
	case report.Next() == recovery.StepPush:
		return r.step(nil, "push")
	case report.Next() == recovery.StepMerge:
		return r.merge()
	case len(rows) > 0:
		return r.settle(rows, report.Holds)
	}
	if left.PlanID == "" {
		return fmt.Errorf("%w: no step is left, and there is no plan to accept", errNotRecovered)
	}
	err := r.step(nil, "verify", "--accept-plan="+left.PlanID)
	r.verified = err == nil
	return err
}

// A create that never finished has no ID to be named by.
func (o object) isNamedBy(row recovery.Object) bool {
	return row.Address == addressOf(o.key) && (row.ID == o.id || row.ID == "")
}

func isLeftToThePlan(row recovery.Object) bool {
	return row.InState && (row.Condition == recovery.Tainted || row.Condition == recovery.Deposed)
}

// merge keeps the current state's side of a conflict. A conflict that has no sides ends the recovery.
func (r *runbook) merge() error {
	var plain, keeping recovery.Merged
	if err := r.step(&plain, "merge"); len(plain.Conflicts) == 0 {
		return err
	}
	err := r.step(&keeping, "merge", "--keep=*")
	if len(keeping.Conflicts) == 0 || slices.ContainsFunc(keeping.Conflicts, func(c recovery.Conflict) bool { return len(c.Addresses) == 0 }) {
		return err
	}
	r.incident.recovery = namedConflict
	return nil
}

// settle forgets what is absent, imports what has a free address, and destroys the rest by hand.
func (r *runbook) settle(rows []recovery.Object, holds []safeapply.Hold) error {
	state, lost := r.backend.versions().last(), r.lost()
	var absent []recovery.Object
	adopt := map[string]string{}
	canAdopt := func(o object) bool {
		occupied := slices.ContainsFunc(r.cloud.existing(), func(other object) bool { return other.key == o.key && state.has(other) })
		return r.commit.declares(o.key) && !occupied && adopt[addressOf(o.key)] == ""
	}
	for _, row := range rows {
		i := slices.IndexFunc(lost, func(o object) bool { return o.isNamedBy(row) })
		switch {
		case row.Next == recovery.StepTaint:
			return r.taint(row.Address, holds)
		case row.InState && slices.ContainsFunc(r.cloud.existing(), func(o object) bool { return o.isNamedBy(row) }):
			r.byHand("verifier")
			r.flags = append(r.flags, "--verifier="+testlab.Script(r.t, r.cloud.verifier()))
		case i >= 0 && canAdopt(lost[i]):
			adopt[row.Address] = lost[i].id
			lost = slices.Delete(lost, i, i+1)
		case i >= 0:
			r.note("the operator destroys %v", lost[i])
			must(r.t, os.Remove(r.cloud.path(lost[i].id)))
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
	return r.step(nil, args...)
}

func (r *runbook) forget(rows []recovery.Object) error {
	const attestation = "--attest=it is not in the cloud"
	var addresses []string
	for _, row := range rows {
		if row.ID == "" {
			addresses = append(addresses, row.Address)
		} else if err := r.step(nil, "forget", row.Address, "--id="+row.ID, attestation); err != nil {
			return err
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	return r.step(nil, slices.Concat([]string{"forget", attestation}, addresses)...)
}

// taint is a guarded write, which names the holds that it goes past.
func (r *runbook) taint(address string, holds []safeapply.Hold) error {
	r.byHand("taint")
	var ids []string
	for _, hold := range holds {
		ids = append(ids, hold.ID)
	}
	cmd := r.command(operator, r.clone, r.tfsafePath, "tf", "taint", address)
	cmd.Env = append(cmd.Env, "TFSAFE_DESPITE_HOLD="+strings.Join(ids, ","), "TFSAFE_LOCK_TIMEOUT=1m")
	if code, output := r.execute(cmd); code != 0 {
		return fmt.Errorf("%w: taint said %s", errNotRecovered, output)
	}
	return nil
}
