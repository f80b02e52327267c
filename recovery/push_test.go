package recovery_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// applyWithoutSaving runs an apply whose state write is refused.
func (s *site) applyWithoutSaving() {
	s.t.Helper()
	s.backend.Refuse(http.MethodPost, http.StatusForbidden)
	_, err := s.runner().Run(s.t.Context(), nil)
	expectError(s.t, err, safeapply.ErrStateNotSaved)
	s.backend.Intercept(nil)
}

func TestRefusedWriteIsPushed(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("network"))
	s.Terraform("apply", "-auto-approve")
	s.Write("db.tf", object("db", `input = "needs no second apply"`))
	s.applyWithoutSaving()
	s.Stack = s.checkOut(s.Read("main.tf"), s.Read("db.tf")) // the runner is gone, and errored.tfstate with it

	r := s.reconciler(recovery.Options{Verifier: s})
	expectRows(t, r, "db orphan push", "network managed none")
	expect(t, "the objects pushed", must(r.Push(t.Context()))(t).Objects, 2)
	writes := len(s.backend.Versions())
	expect(t, "a second push finding its work done", must(r.Push(t.Context()))(t).Already, true)
	expect(t, "the number of writes", len(s.backend.Versions()), writes)
	s.expectOnHold()
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(2)
}

func TestFirstApplyIsPushedFromItsRescuedCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	s.applyWithoutSaving()
	secrets := filepath.Join(s.store.Path(), "secrets")
	for _, entry := range must(os.ReadDir(secrets))(t) {
		if entry.Name() != "rescued" {
			check(t, os.RemoveAll(filepath.Join(secrets, entry.Name()))) // as if the store had been down
		}
	}
	check(t, os.Remove(s.Path("errored.tfstate")))

	r := s.reconciler(recovery.Options{})
	expectText(t, must(r.Push(t.Context()))(t).Source, "rescued")
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(1)
}

func TestPushNeverErasesAnotherWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("network"))
	s.Terraform("apply", "-auto-approve")
	s.Write("db.tf", object("db"))
	s.applyWithoutSaving()
	// Every failed write raises the serial, so it can be any distance ahead.
	run := must(s.ledger().FinishedAttempts(t.Context()))(t)[0]
	farAhead := must(tfstate.WithSerial([]byte(s.Read("errored.tfstate")), 9))(t)
	must(s.ledger().SaveSnapshot(t.Context(), ledger.Snapshot{RunID: run.ID, Errored: true, Data: farAhead}))(t)
	theirs := must(tfstate.WithSerial(s.backend.State(), 2))(t)

	// They write as the push takes the lock, after every check of ours.
	var once sync.Once
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "LOCK" && bytes.Contains(body, []byte("state-push")) {
			once.Do(func() { s.backend.SetState(theirs) })
		}
		return 0
	})
	r := s.reconciler(recovery.Options{Runner: safeapply.Options{Env: map[string]string{"TF_CLI_ARGS_state_push": "-force"}}})
	_, err := r.Push(t.Context())
	expectError(t, err, recovery.ErrStateMoved, "just before the push")
	_, err = r.Push(t.Context())
	expectError(t, err, recovery.ErrStateMoved, "read serial 1", "adopt what is missing")
	expectNext(t, err, recovery.StepMerge)
	expect(t, "the state", string(s.backend.State()), string(theirs))

	expectRows(t, r, "db orphan adopt", "network managed none")
	must(r.Adopt(t.Context(), nil))(t)
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(2)
}

func TestBareErroredStateIsAdoptedNotPushed(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	r := s.reconciler(recovery.Options{})
	_, err := r.Push(t.Context())
	expectError(t, err, recovery.ErrNothingToPush, "no held apply")

	s.backend.Refuse(http.MethodPost, http.StatusForbidden)
	s.Start("apply", "-auto-approve").Wait(t)
	s.backend.Intercept(nil)
	_, err = r.Push(t.Context())
	expectError(t, err, recovery.ErrNothingToPush, "which version its apply started from")
	expectRows(t, r, "db orphan adopt")
}
