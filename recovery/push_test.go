package recovery_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"sync"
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
	"github.com/tfsafe/tfsafe/store"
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
	testlab.Slow(t, "it runs many commands")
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
	job := s.Start("apply", "-auto-approve")
	job.Wait(t)
	s.backend.Intercept(nil)

	// Nothing shows yet that the file is not another environment's.
	expect(t, "the doubts", kindsOf(expectRows(t, r)), []recovery.DoubtKind{recovery.DoubtUnread})
	expectError(t, errorOf(r.Merge(t.Context(), nil)), recovery.ErrUnreconciled, "nothing ties it to this state")
	expect(t, "the number of writes", len(s.backend.Versions()), 0)

	r = s.reconciler(recovery.Options{Logs: []string{s.saveLog(job.Output())}})
	_, err = r.Push(t.Context())
	expectError(t, err, recovery.ErrNothingToPush, "which version its apply started from")
	expectRows(t, r, "db orphan adopt")
}

// Credentials expire early in a first apply, so that the store has only the start of its journal.
func TestRescuedCopyIsFoundFromANewCheckout(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("network"), object("db", after("network")))
	s.backend.Refuse(http.MethodPost, http.StatusForbidden)
	began := time.Now()
	s.Start("apply", "-auto-approve").Wait(t)
	s.backend.Intercept(nil)
	unsaved := s.Read("errored.tfstate")
	run := ledger.Attempt{
		Run: liveness.Run{ID: record.NewID(), Started: began}, Operation: statelock.OperationApply, Base: &ledger.Revision{},
		MayHaveUnsavedWork: true, Finished: time.Now().Add(time.Hour),
	}
	must(s.ledger().SaveAttempt(t.Context(), run, store.Absent))(t)
	check(t, s.ledger().WriteJournal(t.Context(), run.ID, 0, []ledger.Entry{
		{Step: ledger.Planned, Address: "terraform_data.db", Action: "create"},
		created("network", must(tfstate.Parse([]byte(unsaved)))(t).IDAt("terraform_data.network")),
	}))
	rescued := filepath.Join(s.store.Path(), "secrets", "rescued")
	check(t, os.MkdirAll(rescued, 0o700))
	check(t, os.WriteFile(filepath.Join(rescued, "errored-1.tfstate"), []byte(unsaved), 0o600))
	check(t, os.WriteFile(filepath.Join(rescued, "errored-2.tfstate"), document(1, entry("network", `"id": "another environment's"`)), 0o600))
	s.Stack = s.checkOut(s.Read("main.tf"))

	expectText(t, must(s.reconciler(recovery.Options{}).Push(t.Context()))(t).Source, "errored-1")
	expect(t, "the objects in state", s.managed(), s.existing())
}
