package recovery_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func journalled(step ledger.Step, action, address string) ledger.Entry {
	return ledger.Entry{Step: step, Action: action, Address: address}
}

func stepsOf(result *recovery.AutoResult) (steps []recovery.Step) {
	for _, step := range result.Steps {
		steps = append(steps, step.Step)
	}
	return steps
}

func remainingIn(result *recovery.AutoResult) (rows []string) {
	for _, problem := range result.Remaining {
		rows = append(rows, fmt.Sprint(problem.Address, " ", problem.Next))
	}
	slices.Sort(rows)
	return rows
}

func TestAutoWritesNothingWithoutAnIncidentOrADeadHolder(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	must(s.runner().SetHold(t.Context(), safeapply.HoldRequest{By: "release", Reason: "freeze", For: time.Hour}))(t)
	r := s.reconciler(recovery.Options{})
	records := files(t, s.store.Path())

	result := must(r.Auto(t.Context(), nil))(t)
	expect(t, "the steps, and the holds kept", []int{len(result.Steps), len(result.Kept)}, []int{0, 1})

	s.backend.SetLock([]byte(`{"ID": "far", "Operation": "OperationTypeApply", "Who": "ci@elsewhere"}`))
	_, err := r.Auto(t.Context(), nil)
	expectError(t, err, recovery.ErrNotProvenDead)
	expect(t, "the category", safeapply.CategoryOf(err), safeapply.CategoryUnlockRefused)
	expect(t, "the lock", s.backend.LockID(), "far")
	expect(t, "the store", files(t, s.store.Path()), records)
}

func TestAnOrdinaryFailedApplyIsNoIncident(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db", `provisioner "local-exec" { command = "false" }`))
	if result, _ := s.runner().Run(t.Context(), nil); result == nil || result.Outcome != safeapply.Failed {
		t.Fatalf("the apply ended as %+v", result)
	}
	r := s.reconciler(recovery.Options{})
	expect(t, "the object", must(r.Report(t.Context()))(t).Objects[0].Condition, recovery.Tainted)
	result := must(r.Auto(t.Context(), nil))(t)
	expect(t, "the steps, and what is left", []int{len(result.Steps), len(result.Remaining)}, []int{0, 0})
}

func TestTwoJobsRecoverAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var opts recovery.Options
	opts.Runner.Env = s.withObjects(`
resource "lab_object" "db" { name = "db" }
resource "random_password" "unused" { length = 8 }`)
	s.loseState()

	errs := make([]error, 2)
	var jobs sync.WaitGroup
	for i := range errs {
		r := s.reconciler(opts)
		jobs.Go(func() { _, errs[i] = r.Auto(t.Context(), nil) })
	}
	jobs.Wait()
	check(t, errs[0])
	check(t, errs[1])
	made := testlab.Objects(t, opts.Runner.Env)["db"]
	expect(t, "the state", s.managed(), map[string]string{made[0]: "lab_object.db"})
	expect(t, "the holds", len(must(s.runner().Status(t.Context()))(t).Holds), 0)
}

func TestAutoNeedsNobodyForALockThatIsPassing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		operation statelock.Operation
		// reads is how many find it. An inspector reads another inspection's lock six times before it reports it.
		reads int32
	}{
		"its holder ends while it is judged": {statelock.OperationApply, 1},
		"another job is reading it":          {statelock.OperationInspect, 15},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.backend.SetLock(must(json.Marshal(map[string]any{"ID": "theirs", "Operation": c.operation, "Who": "ci@runner-7", "Created": time.Now()}))(t))
			var reads atomic.Int32
			s.backend.Intercept(func(method string, _ []byte) int {
				if method == "LOCK" && reads.Add(1) == c.reads+1 {
					s.backend.SetLock(nil)
				}
				return 0
			})
			expect(t, "the steps", must(s.reconciler(recovery.Options{}).Auto(t.Context(), nil))(t).Steps, []recovery.AutoStep{})
		})
	}
}

func TestAutoListsOnlyWhatNeedsAPerson(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var opts recovery.Options
	opts.Runner.Env = s.withObjects(`
resource "random_password" "used" { length = 8 }
resource "lab_object" "db" { password = random_password.used.result }`)
	s.loseState()
	// The pet may have been made, and the app begun, in the second that a journal can lose.
	s.Write("main.tf", `
resource "random_pet" "name" {}
resource "lab_object" "app" { name = random_pet.name.id }`)
	s.crash(journalled(ledger.Planned, "create", "lab_object.app"), journalled(ledger.Started, "create", "random_pet.name"))

	result, err := s.reconciler(opts).Auto(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled)
	expect(t, "what remains", remainingIn(result), []string{"lab_object.app check", "lab_object.db adopt", "random_password.used forget"})
	expect(t, "the objects in state", len(s.managed()), 0)

	must(s.reconciler(opts).ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "random_pet.name"}}))(t)
	expectText(t, fmt.Sprint(rows(must(s.reconciler(opts).Report(t.Context()))(t))), "lab_object.app may_have_started check")
}

func TestAutoLeavesTheRestOfAPlanButNeverDestroysWhatItMade(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("old"), object("going"), object("changed", "input = 1"), object("made"))
	s.Terraform("apply", "-auto-approve")
	ids := map[string]string{}
	for id, address := range s.managed() {
		ids[address] = id
	}
	s.crash(journalled(ledger.Planned, "delete", "terraform_data.old"), journalled(ledger.Planned, "delete", "terraform_data.going"),
		journalled(ledger.Planned, "update", "terraform_data.changed"), created("made", ids["terraform_data.made"]),
		journalled(ledger.Started, "delete", "terraform_data.going"), journalled(ledger.Started, "update", "terraform_data.changed"))
	r := s.reconciler(recovery.Options{})

	s.Write("main.tf", object("changed", "input = 2"))
	result, err := r.Auto(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "this configuration lacks it")
	expect(t, "what remains", remainingIn(result), []string{"terraform_data.made accept_plan"})

	s.Write("made.tf", object("made"))
	expect(t, "the steps", stepsOf(must(r.Auto(t.Context(), nil))(t)), []recovery.Step{recovery.StepVerify})
}

func TestAutoPushesAnUnsavedState(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := siteWithWorkForEachStep(t)
	writes := len(s.backend.Versions())
	result := must(s.reconciler(recovery.Options{DryRun: true}).Auto(t.Context(), nil))(t)
	expect(t, "the steps of a dry run", stepsOf(result), []recovery.Step{recovery.StepPush})
	expect(t, "the number of writes", len(s.backend.Versions()), writes)

	result = must(s.reconciler(recovery.Options{}).Auto(t.Context(), nil))(t)
	expect(t, "the steps", stepsOf(result), []recovery.Step{recovery.StepPush, recovery.StepVerify})
	s.expectRecovered(2)
}

func TestAnApplyThatEndedWhileTheStoreWasDownIsClosed(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	run := ledger.Attempt{
		Run: liveness.Run{ID: record.NewID(), Started: time.Now()}, Operation: statelock.OperationApply, Who: "ci@runner", MayHaveUnsavedWork: true,
	}
	must(s.ledger().SaveAttempt(t.Context(), run, store.Absent))(t)
	check(t, s.ledger().WriteJournal(t.Context(), run.ID, 0, []ledger.Entry{journalled(ledger.Started, "create", "terraform_data.db")}))
	s.Terraform("apply", "-auto-approve")
	run.MayHaveUnsavedWork = false
	run.Finished = time.Now()
	run.Outcome = string(safeapply.Applied)
	check(t, s.ledger().KeepUnsent(t.Context(), s.store.Path(), run))

	must(s.reconciler(recovery.Options{}).Auto(t.Context(), nil))(t)
	expect(t, "the open attempts", len(must(s.ledger().OpenAttempts(t.Context()))(t)), 0)
	s.expectRecovered(1)
}

func TestNoPlanLiftsTheHoldOnALostState(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	s.Terraform("apply", "-auto-approve")
	good := s.backend.State()
	check(t, deployed.In(s.store, s.ledger().State().Key()).Update(t.Context(), func(deployed.Record) deployed.Record {
		return deployed.Record{State: deployed.StateOf(must(tfstate.ParseOutline(good))(t))}
	}))
	check(t, s.ledger().PlaceHold(t.Context(), ledger.Hold{ID: "lost", Cause: ledger.StateLost, Since: time.Now()}))
	s.backend.SetState(nil)
	s.Write("main.tf", "")
	r := s.reconciler(recovery.Options{})
	expectError(t, errorOf(r.Auto(t.Context(), nil)), recovery.ErrUnreconciled, "is gone")

	s.backend.SetState(good)
	s.Write("main.tf", object("db"))
	expect(t, "the holds lifted", len(must(r.Auto(t.Context(), nil))(t).Lifted), 1)
}
