package attempt_test

import (
	"context"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// secretID is a Terraform whose object has a secret for its ID.
type secretID struct {
	attempt.Terraform
	encrypts bool
}

func (t secretID) MayEncryptState() bool { return t.encrypts }

func (t secretID) Apply(ctx context.Context, args tfcli.ApplyArgs, w tfcli.Watcher) (tfcli.Exit, error) {
	hear := w.Message
	w.Message = func(m *tfmsg.Message) {
		if m.Type == tfmsg.TypeApplyComplete {
			m.ID = "(redacted)"
			m.Exact.ID = "hunter"
		}
		hear(m)
	}
	return t.Terraform.Apply(ctx, args, w)
}

func TestRecoveryGetsAMaskedIDUnlessOpenTofuEncryptsTheState(t *testing.T) {
	for name, want := range map[string]string{"plain": "hunter", "encrypted": ""} {
		inLab(t, name, func(t *testing.T, l *lab) {
			job := l.job()
			job.Terraform = secretID{l.terraform, name == "encrypted"}
			_, err := job.Apply(t.Context(), attempt.Order{PlanID: "plan"})
			must(t, err)
			wantID := func(journal []ledger.Entry, id string) {
				t.Helper()
				if !slices.ContainsFunc(journal, func(e ledger.Entry) bool { return e.Step == ledger.Completed && e.ID == id }) {
					t.Errorf("no entry has the ID %q: %v", id, journal)
				}
			}
			stored, err := new(ledger.JournalReader).Read(t.Context(), l.session.Ledger, job.RunID)
			must(t, err)
			wantID(stored, "(redacted)")
			exact, err := l.session.Ledger.Journal(t.Context(), job.RunID)
			must(t, err)
			wantID(exact, want)
		})
	}
}

func TestAnActionThatFailsWithoutStoppingTheApplyIsReported(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		const action = `"hook":{"action":{"addr":"action.a.notify"}}`
		report, said, err := l.applyWhile(func(say func(string)) {
			say(`"type":"action_start",` + action)
			say(`"type":"action_errored",` + action)
			say(`"type":"change_summary","changes":{"add":1,"action_invocation":2,"action_fail":1,"operation":"apply"}`)
		})
		l.wantEnd(report, err, outcome.Applied)
		said.wantOne("1 of 2 actions failed")
		if !slices.Equal(report.Incomplete, []string{"action.a.notify"}) {
			t.Errorf("incomplete: %q", report.Incomplete)
		}
	})
}
