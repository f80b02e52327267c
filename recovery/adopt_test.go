package recovery_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestAdoptLeavesOutWhatMakesThePlanWorse(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	// An import cannot restore triggers_replace, so the plan wants a new object. Nor can it
	// restore an output, and the plan does not say whose import broke what uses that.
	rest := object("a") + object("c") + object("d", `input = "x"`, `lifecycle { ignore_changes = all }`) +
		object("user", "input = upper(terraform_data.d.output)")
	s := newSite(t, object("b", `triggers_replace = "v1"`), rest)
	s.crash(created("a", "a1"), created("b", "b1"), created("c", "c1"), created("d", "d1"))
	r := s.reconciler(recovery.Options{})

	adoption, err := r.Adopt(t.Context(), nil)
	expectError(t, err, recovery.ErrWorse, "terraform_data.b")
	expect(t, "the imports", addressesOf(adoption), []string{"a", "c"})
	expectText(t, fmt.Sprint(adoption.Skipped), "b1 With it imported, the plan would replace it", "d1 With it imported, the plan fails")
	expect(t, "the state", s.managed(), map[string]string{"a1": "terraform_data.a", "c1": "terraform_data.c"})
	expect(t, "the number of writes", len(s.backend.Versions()), 1)

	s.Write("main.tf", object("b", `triggers_replace = "v1"`, `lifecycle { ignore_changes = [triggers_replace] }`)+rest)
	adoption = must(r.Adopt(t.Context(), &recovery.AdoptOptions{Addresses: []string{"terraform_data.b"}}))(t)
	expect(t, "the imports", addressesOf(adoption), []string{"b"})
}

// withObjects gives a site the providers "lab" and "random", and returns their environment.
func (s *site) withObjects(resources string) map[string]string {
	block, env := testlab.ObjectProvider(s.t, "random")
	s.Write("objects.tf", block+resources)
	for name, value := range env {
		s.Env = append(s.Env, name+"="+value)
	}
	s.Init()
	return env
}

// loseState makes everything with a bare Terraform, and then leaves only a journal of it.
func (s *site) loseState() {
	s.Terraform("apply", "-auto-approve")
	state := must(tfstate.Parse(s.backend.State()))(s.t)
	var journal []ledger.Entry
	for _, e := range state.Entries {
		journal = append(journal, ledger.Entry{Step: ledger.Completed, Address: e.Address, Action: "create", ID: e.ID})
	}
	s.backend.SetState(nil)
	s.crash(journal...)
}

func TestAdoptLosesNoSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	opts := recovery.Options{By: "on-call", DryRun: true}
	opts.Runner.Env = s.withObjects(`
resource "random_password" "db" {
  length = 16
  lifecycle { ignore_changes = all }
}
resource "lab_object" "db" {
  password = "hunter2"
  lifecycle { ignore_changes = all }
}
resource "lab_object" "plain" { name = "plain" }`)
	s.loseState()

	adoption, err := s.reconciler(opts).Adopt(t.Context(), nil)
	expectError(t, err, recovery.ErrNotAdoptable, "lab_object.db", "loses its password")
	expectNext(t, err, recovery.StepAcceptLoss)
	expect(t, "the imports", addressesOf(adoption), []string{"lab_object.plain"})
	expectText(t, fmt.Sprint(adoption.Skipped), "random_password.db none It lives only in state")
	expect(t, "the state after a dry run", len(s.managed()), 0)

	opts.DryRun = false
	adoption = must(s.reconciler(opts).Adopt(t.Context(), &recovery.AdoptOptions{
		AcceptLoss: []string{"lab_object.db"}, ImportIDs: map[string]string{"random_password.db": "the-real-password"},
	}))(t)
	expect(t, "the number of imports", len(adoption.Imported), 3)
	expectText(t, string(s.backend.State()), "the-real-password")
	told := fmt.Sprint(adoption, must(s.runner().Audit(t.Context()))(t))
	expectText(t, told, "accepting the loss of password")
	expect(t, "the password in the result or the audit trail", strings.Contains(told, "the-real-password"), false)
}

func TestAdoptResumesWithAnImportIDOfItsOwn(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, object("a"), object("b"))
	s.crash(created("a", "a1"), created("b", "b1"))
	r := s.reconciler(recovery.Options{})
	opts := &recovery.AdoptOptions{ImportIDs: map[string]string{"terraform_data.a": "-zone/a 1"}}

	// Interrupted once the batch is on its way to the backend.
	ctx, cancel := context.WithCancel(t.Context())
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == http.MethodPost {
			cancel()
		}
		return 0
	})
	_, _ = r.Adopt(ctx, opts) // the write may or may not see the interrupt
	expect(t, "the state", s.managed(), map[string]string{"-zone/a 1": "terraform_data.a", "b1": "terraform_data.b"})
	expect(t, "the lock", s.backend.LockID(), "")

	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), opts))(t)), nil)
	expectRows(t, r, "a managed none", "b managed none")
}

func TestAdoptSkipsWhatItCannotImport(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("twice"), object("unfinished"), object("plain"))
	s.crash(created("twice", "t1"), created("undeclared", "u1"), created("plain", "p1"),
		ledger.Entry{Step: ledger.Started, Address: "terraform_data.unfinished", Action: "create"})
	s.crash(created("twice", "t2"))
	r := s.reconciler(recovery.Options{DryRun: true})

	adoption := must(r.Adopt(t.Context(), nil))(t)
	expect(t, "the imports", addressesOf(adoption), []string{"plain"})
	var skipped []string
	for _, skip := range adoption.Skipped {
		skipped = append(skipped, skip.ID+": "+strings.Join(strings.Fields(skip.Reason)[:2], " "))
	}
	expect(t, "the skipped", skipped, []string{"t1: Several objects", "t2: Several objects", "u1: The configuration", ": No ID"})

	_, err := r.Adopt(t.Context(), &recovery.AdoptOptions{Addresses: []string{"terraform_data.typo"}})
	expectError(t, err, recovery.ErrNotAdoptable, "terraform_data.typo")
	adoption = must(r.Adopt(t.Context(), &recovery.AdoptOptions{
		Addresses: []string{"terraform_data.twice"}, ImportIDs: map[string]string{"terraform_data.twice": "t2", "terraform_data.unfinished": "found"},
	}))(t)
	expect(t, "the imports", addressesOf(adoption), []string{"twice", "unfinished"})
}

// Terraform tries the lock once more after a second, but only with a -lock-timeout.
func TestImportWaitsForTheLockAndGetsTheVariables(t *testing.T) {
	t.Parallel()
	s := newSite(t, `variable "given" {}`+"\n"+`variable "inherited" {}`, object("a"))
	s.crash(created("a", "a1"))
	var tries atomic.Int32
	var rivalPasses atomic.Bool
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "LOCK" && bytes.Contains(body, []byte("state-push")) {
			if tries.Add(1) == 1 || !rivalPasses.Load() {
				s.backend.SetLock([]byte(`{"ID": "passing", "Who": "ci@other"}`))
			} else {
				s.backend.SetLock(nil)
			}
		}
		return 0
	})
	runner := safeapply.Options{
		Vars: map[string]string{"given": "x"},
		Env:  map[string]string{"TF_CLI_ARGS_plan": "-var 'inherited=a b'", "TF_CLI_ARGS_import": "-lock=false"},
	}
	runner.LockTimeout = safeapply.NoWait
	_, err := s.reconciler(recovery.Options{Runner: runner}).Adopt(t.Context(), nil)
	expectError(t, err, safeapply.ErrLocked)

	s.backend.SetLock(nil)
	tries.Store(0)
	rivalPasses.Store(true)
	runner.LockTimeout = 0 // measured
	must(s.reconciler(recovery.Options{Runner: runner}).Adopt(t.Context(), nil))(t)
	expect(t, "the tries at the lock", tries.Load(), 2)
}
