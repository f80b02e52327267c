package recovery_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestVerifyJudgesTheWholePlan(t *testing.T) {
	t.Parallel()
	config := func(input string) string {
		return object("touched", "input = "+input) + object("untouched", "input = "+input)
	}
	s := newSite(t, config("1"), object("dropped"))
	s.Terraform("apply", "-auto-approve")
	s.Write("main.tf", config("2")+object("new"))
	s.crash(ledger.Entry{Step: ledger.Started, Address: "terraform_data.touched", Action: "update"})

	hiding := safeapply.Options{Env: map[string]string{"TF_CLI_ARGS_plan": "-target=terraform_data.new"}}
	result, err := s.reconciler(recovery.Options{Runner: hiding}).Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "2 problems")
	problems := map[string]string{}
	for _, p := range result.Problems {
		problems[p.Address] = p.Message
	}
	expectText(t, problems["terraform_data.dropped"], "would delete it")
	expectText(t, problems["terraform_data.touched"], "update it again")
	expect(t, "the amount of work never started", len(result.Remaining), 2)
	s.expectOnHold()
}

func TestVerifyDoubtsCreatesWhileAWriterIsUnaccountedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	check(t, s.ledger().PlaceHold(t.Context(), ledger.Hold{ID: "bare", Cause: ledger.Unfinished, Since: time.Now()}))
	manual := must(s.runner().SetHold(t.Context(), safeapply.HoldRequest{By: "release", Reason: "freeze", For: time.Hour}))(t)
	r := s.reconciler(recovery.Options{By: "on-call"})

	_, err := r.Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "whose log is missing")
	must(r.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "terraform_data.db", Attestation: "not in the console"}}))(t)
	result := must(r.Verify(t.Context(), nil))(t)
	expect(t, "the hold lifted", result.Lifted[0].ID, "bare")
	expect(t, "the holds in force", must(s.runner().Status(t.Context()))(t).Holds, []safeapply.Hold{manual})
}

func TestVerifyDoubtsCreatesIfPartOfAJournalWasDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	records := s.ledger()
	run := ledger.Attempt{Run: liveness.Run{ID: record.NewID(), Started: time.Now()}, Operation: statelock.OperationApply, MayHaveUnsavedWork: true}
	recorder := must(records.Open(t.Context(), run, records))(t)
	check(t, recorder.Intend(t.Context(), []ledger.Entry{{Step: ledger.Planned, Address: "terraform_data.db", Action: "create"}}))
	recorder.Stop()
	run.Finished = time.Now()
	run.Outcome = string(safeapply.Failed)
	check(t, recorder.Save(t.Context(), run))
	whole := must(s.reconciler(recovery.Options{DryRun: true}).Verify(t.Context(), nil))(t)
	expect(t, "the work that its journal shows never to have started", len(whole.Remaining), 1)

	for _, key := range must(records.Store().List(t.Context(), "journals"))(t) {
		_, version, err := records.Store().Get(t.Context(), key)
		check(t, errors.Join(err, records.Store().Delete(t.Context(), key, version)))
	}
	_, err := s.reconciler(recovery.Options{}).Auto(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "whose log is missing")
	s.expectOnHold()
}

func TestVerifyRemembersALogThatItIsNotGiven(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.crash()
	log := s.saveLog("terraform_data.stray: Creating...\nterraform_data.stray: Creation complete after 1s [id=s1]\n")
	must(s.reconciler(recovery.Options{Logs: []string{log}}).Preserve(t.Context()))(t)
	_, err := s.reconciler(recovery.Options{}).Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "terraform_data.stray [id=s1]")

	must(s.runner().LiftHolds(t.Context(), safeapply.LiftRequest{HoldID: must(s.runner().Status(t.Context()))(t).Holds[0].ID, By: "on-call",
		Reason: "the log was another stack's"}))(t)
	s.crash()
	expectRows(t, s.reconciler(recovery.Options{}))
}

// The verifier runs between the plan and the lift, so it can stand in for a rival.
func TestVerifyLiftsNothingIfThingsChangeMeanwhile(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t, object("db"))
	s.Terraform("apply", "-auto-approve")
	s.crash()
	meanwhile := func(rival func()) error {
		_, err := s.reconciler(recovery.Options{Verifier: recovery.VerifierFunc(func(context.Context, recovery.Query) (recovery.Finding, error) {
			rival()
			return recovery.Finding{Exists: recovery.Present}, nil
		})}).Verify(t.Context(), nil)
		return err
	}
	expectError(t, meanwhile(func() { s.crash() }), recovery.ErrUnreconciled, "a new hold appeared")
	expectError(t, meanwhile(func() {
		s.backend.SetState(must(tfstate.WithSerial(s.backend.State(), 2))(t))
	}), recovery.ErrStateMoved)
	expect(t, "the holds in force", len(must(s.runner().Status(t.Context()))(t).Holds), 2)
}

type trailFunc func() ([]liveness.Call, error)

func (f trailFunc) Calls(context.Context, time.Time, time.Time) ([]liveness.Call, error) { return f() }

func TestVerifyNeedsAllTheEvidence(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.crash()
	throttled := trailFunc(func() ([]liveness.Call, error) { return nil, errors.New("throttled") })
	_, err := s.reconciler(recovery.Options{Trail: throttled}).Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "throttled")
}

func TestVerifyPlansInASecondCheckout(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	// The backend's address is in no file, and a module is only found by an init.
	config := `terraform {
  backend "http" {}
}
module "m" { source = "./m" }`
	checkOut := func() *testlab.Stack {
		stack := testlab.NewStack(t, config)
		stack.Write("m/main.tf", `resource "terraform_data" "x" { for_each = toset(["a.b: \"c\"  <é> $${d} \\ \t"]) }`)
		return stack
	}
	s := newSite(t)
	s.Stack = checkOut()
	url := s.backend.URL()
	s.Terraform("init", "-backend-config=address="+url, "-backend-config=lock_address="+url, "-backend-config=unlock_address="+url)
	log := s.saveLog(s.Terraform("apply", "-auto-approve"))
	s.backend.SetState([]byte(`{"version": 4, "terraform_version": "1.5.0", "serial": 2, "lineage": "l"}`))
	s.crash()

	r := s.reconciler(recovery.Options{Logs: []string{log}})
	expect(t, "the number of imports", len(must(r.Adopt(t.Context(), nil))(t).Imported), 1)
	_, err := r.Verify(t.Context(), &recovery.VerifyOptions{Checkout: testlab.NewStack(t, testlab.HTTPBackend(t).Block()).Dir})
	if err == nil {
		t.Fatal("a checkout of another state passed")
	}
	clone := checkOut()
	result := must(r.Verify(t.Context(), &recovery.VerifyOptions{Checkout: clone.Dir}))(t)
	expect(t, "the holds lifted, and the work left", []int{len(result.Lifted), len(result.Remaining)}, []int{1, 0})
}

func TestWorkspaceOnTheLocalBackend(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Stack = testlab.NewStack(t, `resource "terraform_data" "db" {}`)
	s.Terraform("workspace", "new", "prod")
	s.Terraform("workspace", "select", "default")
	log := s.saveLog("terraform_data.db: Creating...\nterraform_data.db: Creation complete after 1s [id=db1]\n")

	r := s.reconciler(recovery.Options{Logs: []string{log}, Runner: safeapply.Options{Workspace: "prod"}})
	must(r.Adopt(t.Context(), nil))(t)
	expect(t, "the work left", len(must(r.Verify(t.Context(), nil))(t).Remaining), 0)
	expectText(t, s.Read("terraform.tfstate.d/prod/terraform.tfstate"), "db1")
	expect(t, "a state in the default workspace", s.Has("terraform.tfstate"), false)
}
