package recovery_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
)

func planned(addresses ...string) (journal []ledger.Entry) {
	for _, address := range addresses {
		journal = append(journal, ledger.Entry{Step: ledger.Planned, Address: address, Action: "create"})
	}
	return journal
}

func TestDependentsOfAnAbsentObjectNeverStarted(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"), object("free"), object("last", "depends_on = [module.app]"), object("second", "input = terraform_data.pair[1].id"),
		`resource "terraform_data" "pair" { count = 2 }`+"\nlocals { db = terraform_data.db.id }\n")
	s.Write("app/main.tf", `variable "db" {}`+"\n"+`resource "terraform_data" "web" { input = var.db }`)
	s.Write("app.tf", "module \"app\" {\n  source = \"./app\"\n  db = local.db\n}")
	s.Init()
	s.crash(append(planned("terraform_data.db", "terraform_data.free", "module.app.terraform_data.web", "terraform_data.last", "terraform_data.second"),
		ledger.Entry{Step: ledger.Started, Address: "terraform_data.db", Action: "create"},
		ledger.Entry{Step: ledger.Errored, Address: "terraform_data.pair[0]", Action: "create"}, created("pair[1]", "p1"))...)
	r := s.reconciler(recovery.Options{By: "on-call"})
	must(r.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "terraform_data.db", Attestation: "not in the console"}}))(t)
	report := expectRows(t, r, "db removed none", "free may_have_started check", "last removed none", "module.app.terraform_data.web removed none",
		"pair[0] unfinished forget", "pair[1] orphan forget", "second may_have_started check")
	expectText(t, report.Text(), "it waits for terraform_data.db, which was never made")
}

func TestPatternForgetsOnlyWhatIsInDoubt(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t, object("kept"), object("old1"), object("old2"))
	applying(s.Stack)()
	journal := append(planned("terraform_data.app[0]", `terraform_data.app["*"]`, "terraform_data.other"), created("made", "m1"))
	for id, address := range s.managed() {
		if strings.Contains(address, "old") {
			journal = append(journal, ledger.Entry{Step: ledger.Completed, Address: address, Action: "delete", ID: id})
		}
	}
	s.crash(journal...)
	r := s.reconciler(recovery.Options{By: "on-call"})
	forget := func(addresses ...string) (int, error) {
		var requests []recovery.ForgetRequest
		for _, address := range addresses {
			requests = append(requests, recovery.ForgetRequest{Address: address, Attestation: "not in the console"})
		}
		forgotten, err := r.ForgetAll(t.Context(), requests)
		return len(forgotten), err
	}
	writes := len(s.backend.Versions())
	expectError(t, errorOf(forget("terraform_data.old1", "terraform_data.k*")), recovery.ErrWhichObject, "matches nothing")
	expectError(t, errorOf(r.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "*"}})), recovery.ErrNotAbsent)
	expect(t, "the objects with a * in their key", must(forget(`terraform_data.app["*"]`))(t), 1)
	expect(t, "the objects forgotten", must(forget("*", "terraform_data.other"))(t), 4)
	expect(t, "the number of writes", len(s.backend.Versions()), writes+1)
	expectRows(t, r, `app["*"] removed none`, "app[0] removed none", "kept managed none", "made orphan adopt", "old1 removed none",
		"old2 removed none", "other removed none")
}

func TestReviewedPlanMayDestroy(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t, object("kept"), object("dropped"), object("spoiled"))
	applying(s.Stack)()
	s.Terraform("taint", "terraform_data.spoiled")
	s.crash()
	r := s.reconciler(recovery.Options{By: "on-call"})
	first, err := r.Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "accept the plan")

	s.Write("main.tf", object("kept")+object("spoiled"))
	second, err := r.Verify(t.Context(), &recovery.VerifyOptions{AcceptPlan: first.PlanID})
	expectError(t, err, recovery.ErrUnreconciled)
	expectText(t, fmt.Sprint(second.Problems), "not the plan that was accepted", "accept it by its ID, "+second.PlanID)
	asksToAccept := func(p recovery.Problem) bool { return p.Next == recovery.StepAcceptPlan }
	expect(t, "a problem asking for acceptance", slices.ContainsFunc(second.Problems, asksToAccept), true)
	accept := &recovery.VerifyOptions{AcceptPlan: second.PlanID}
	if _, err := s.reconciler(recovery.Options{}).Verify(t.Context(), accept); err == nil {
		t.Fatal("a plan was accepted without a name")
	}
	result := must(r.Verify(t.Context(), accept))(t)
	expect(t, "the holds lifted, and the work left", []int{len(result.Lifted), len(result.Remaining)}, []int{1, 2})
	expectText(t, fmt.Sprint(must(s.runner().Audit(t.Context()))(t)), "accepted as "+second.PlanID+", for terraform_data.dropped, terraform_data.spoiled")
}

func TestAPlannedReplacementOfATaintedObjectCanBeAccepted(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("spoiled"))
	applying(s.Stack)()
	s.Terraform("taint", "terraform_data.spoiled")
	s.crash(ledger.Entry{Step: ledger.Planned, Address: "terraform_data.spoiled", Action: "replace"})
	r := s.reconciler(recovery.Options{By: "on-call"})
	must(r.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "*", Attestation: "there is no second one"}}))(t)
	refused, err := r.Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "accept the plan")
	result := must(r.Verify(t.Context(), &recovery.VerifyOptions{AcceptPlan: refused.PlanID}))(t)
	expect(t, "the holds lifted", len(result.Lifted), 1)
}

func TestCreateRefusedForAnObjectInStateIsManaged(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("role"), object("db"))
	applying(s.Stack)()
	for _, text := range []string{
		"terraform_data.role: Creating...\nterraform_data.db: Creating...\nterraform_data.stray: Creating...\n" +
			"╷\n│ Error: creating IAM Role (app): EntityAlreadyExists: Role with name app already exists.\n│ \n│   with terraform_data.role,\n╵\n" +
			"╷\n│ Error: timeout while waiting\n│ \n│   with terraform_data.db,\n╵\n" +
			"╷\n│ Error: BucketAlreadyExists\n│ \n│   with terraform_data.stray,\n╵\n",
		`{"@level":"info","type":"apply_errored","hook":{"resource":{"addr":"terraform_data.role"},"action":"create"}}
{"@level":"info","type":"apply_errored","hook":{"resource":{"addr":"terraform_data.db"},"action":"create"}}
{"@level":"info","type":"apply_errored","hook":{"resource":{"addr":"terraform_data.stray"},"action":"create"}}
{"@level":"error","type":"diagnostic","diagnostic":{"severity":"error","summary":"EntityAlreadyExists","address":"terraform_data.role"}}
`,
	} {
		report := expectRows(t, s.reconciler(recovery.Options{Logs: []string{s.saveLog(text)}}),
			"db managed none", "db unfinished check", "role managed none", "stray unfinished check")
		expectText(t, report.Text(), "If there is no second object, forget this row")
	}
}

func TestFailedImportNamesItsAddress(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var opts recovery.Options
	opts.Runner.Env = withLocalProvider(t, s.Stack, file(t.TempDir(), "patch"))
	s.crash(ledger.Entry{Step: ledger.Completed, Address: "local_file.patch", Action: "create", ID: "p1"})
	expectError(t, errorOf(s.reconciler(opts).Adopt(t.Context(), nil)), recovery.ErrNotAdoptable, "local_file.patch [id=p1]", "merge that")
}
