package recovery_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/recovery"
)

func TestForgetNeedsConfirmedAbsence(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("old"), `resource "terraform_data" "many" { count = 2 }`)
	s.Terraform("apply", "-auto-approve")
	id := must(os.ReadDir(s.cloud))(t)[0].Name()
	s.crash(ledger.Entry{Step: ledger.Started, Address: "terraform_data.old", Action: "delete", ID: id})
	unchecked, checked := s.reconciler(recovery.Options{By: "on-call"}), s.reconciler(recovery.Options{By: "on-call", Verifier: s})
	old := recovery.ForgetRequest{Address: "terraform_data.old"}

	_, err := unchecked.ForgetAll(t.Context(), []recovery.ForgetRequest{old})
	expectError(t, err, recovery.ErrNotAbsent, "attest")
	expectNext(t, err, recovery.StepAttest)
	_, err = checked.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: old.Address, Attestation: "I looked"}})
	expectError(t, err, recovery.ErrNotAbsent, "no attestation overrides")
	_, err = unchecked.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "terraform_data.many", Attestation: "I looked"}})
	expectError(t, err, recovery.ErrWhichObject)
	if _, err = s.reconciler(recovery.Options{}).ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: old.Address, Attestation: "I looked"}}); err == nil {
		t.Fatal("an attestation without a name was accepted")
	}
	expect(t, "the objects in state", len(s.managed()), 3)

	check(t, os.Remove(filepath.Join(s.cloud, id)))
	expect(t, "an entry being removed", must(checked.ForgetAll(t.Context(), []recovery.ForgetRequest{old}))(t)[0].InState, true)
	expect(t, "the objects in state", len(s.managed()), 2)
	expectRows(t, unchecked, "many[0] managed none", "many[1] managed none", "old removed none")

	// A log that turns up later shows it being made, but before it was found absent.
	log := s.saveLog("2020-01-31T09:00:00Z terraform_data.old: Creation complete after 1s [id=" + id + "]\n")
	expectRows(t, s.reconciler(recovery.Options{Logs: []string{log}}), "many[0] managed none", "many[1] managed none", "old removed none")
}

func TestAttestationSettlesOnlyTheCreateThatItWasAbout(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	started := ledger.Entry{Step: ledger.Started, Address: "terraform_data.db", Action: "create"}
	s.crash(started)
	r := s.reconciler(recovery.Options{By: "on-call"})
	must(r.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: started.Address, Attestation: "not in the console"}}))(t)
	expectText(t, expectRows(t, r, "db removed none").Text(), "on-call attests: not in the console")
	decision := s.decisions()[1]
	expect(t, "the decision", []string{decision.Action, decision.By, decision.Reason},
		[]string{"recover_forget", "on-call", "on-call attests: not in the console"})

	s.crash(started)
	expectRows(t, r, "db unfinished check")
}

func TestForgetSparesADeposedNeighbour(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	s.backend.SetState([]byte(`{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "l", "resources": [{
		"mode": "managed", "type": "terraform_data", "name": "db", "provider": "provider[\"terraform.io/builtin/terraform\"]",
		"instances": [{"attributes": {"id": "new"}}, {"deposed": "00000001", "attributes": {"id": "old"}}]}]}`))
	_, err := s.reconciler(recovery.Options{By: "on-call"}).ForgetAll(t.Context(),
		[]recovery.ForgetRequest{{Address: "terraform_data.db", ID: "old", Attestation: "gone"}})
	expectError(t, err, recovery.ErrNotAbsent, "would also drop")
}
