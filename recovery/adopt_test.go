package recovery_test

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestAdoptStopsWhenThePlanGetsWorse(t *testing.T) {
	t.Parallel()
	// An import cannot restore triggers_replace, so the plan wants a new object.
	s := newSite(t, object("a"), object("b", `triggers_replace = "v1"`), object("c"))
	s.crash(created("a", "a1"), created("b", "b1"), created("c", "c1"))
	r := s.reconciler(recovery.Options{})

	adoption, err := r.Adopt(t.Context(), nil)
	expectError(t, err, recovery.ErrWorse, "terraform_data.b")
	expect(t, "the imports", addressesOf(adoption), []string{"a", "b"})
	_, err = r.Adopt(t.Context(), nil)
	expectError(t, err, recovery.ErrWorse, "terraform_data.b")
	expect(t, "the objects in state", len(s.managed()), 2)

	s.Write("main.tf", object("a")+object("b", `triggers_replace = "v1"`, `lifecycle { ignore_changes = [triggers_replace] }`)+object("c"))
	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), nil))(t)), []string{"c"})
}

func TestAdoptResumesWithAnImportIDOfItsOwn(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("a"), object("b"))
	s.crash(created("a", "a1"), created("b", "b1"))
	r := s.reconciler(recovery.Options{})
	opts := &recovery.AdoptOptions{ImportIDs: map[string]string{"terraform_data.a": "-zone/a 1"}}

	// Interrupted once the first import is on its way to the backend.
	ctx, cancel := context.WithCancel(t.Context())
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == http.MethodPost {
			cancel()
		}
		return 0
	})
	_, err := r.Adopt(ctx, opts)
	expectError(t, err, context.Canceled)
	expect(t, "the state", s.managed(), map[string]string{"-zone/a 1": "terraform_data.a"})
	expect(t, "the lock", s.backend.LockID(), "")

	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), opts))(t)), []string{"b"})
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
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "LOCK" && bytes.Contains(body, []byte("OperationTypeInvalid")) { // an import
			if tries.Add(1)%2 == 1 {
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
	runner.LockTimeout = 0 // measured
	must(s.reconciler(recovery.Options{Runner: runner}).Adopt(t.Context(), nil))(t)
	expect(t, "the tries at the lock", tries.Load(), 2)
}
