package ledger

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// Never edit the samples to make this pass.
func TestAMaskedJournalOpensWhole(t *testing.T) {
	recordtest.OpensWhole(t, journalFormat, "testdata/masked/journal.json")
	recordtest.OpensWhole(t, NamesFormat, "testdata/masked/names.json")
}

func keysHolding(t *testing.T, s *memory, text string) []string {
	return slices.DeleteFunc(s.keys(), func(key string) bool {
		value, _, err := s.Get(t.Context(), key)
		must(t, err)
		return !strings.Contains(string(value), text)
	})
}

func TestExactNamesAreOnlyUnderSecretsAndExpireWithTheIncident(t *testing.T) {
	ctx := t.Context()
	s := newMemory()
	l := runner(s).WithSecrecy(Secrecy{Redact: strings.NewReplacer("hunter", "(redacted)").Replace})
	a := Attempt{Run: liveness.Run{ID: record.NewID()}, Operation: statelock.OperationApply, PlanID: "plan", Finished: time.Now()}
	recorder, err := l.Open(ctx, a, l)
	must(t, err)
	recorder.Stop()
	exact := []Name{{Address: `a.b["hunter1"]`, ID: "id-1"}, {Address: `a.b["hunter2"]`, ID: "hunter"}}
	for _, name := range exact {
		recorder.Append(Entry{Step: Completed, Address: `a.b["(redacted)"]`, ID: "(redacted)", Masked: true, Exact: recorder.KeepExact(name)})
		if name == exact[0] { // the other goes with the record
			must(t, recorder.flushJournal(ctx, l))
		}
	}
	hold := HoldFor(a, StateNotSaved, "could not save its state")
	must(t, l.PlaceHold(ctx, hold))
	must(t, recorder.Close(ctx, a))
	_, err = l.Audit(ctx, AuditEntry{Action: "recover_adopt", Reason: "found hunter", Detail: exact[0].Address})
	must(t, err)
	wantCopies(t, s, "during the hold", a.ID)
	if keys := keysHolding(t, s, "hunter"); !slices.Equal(keys, []string{l.keyOf(namesName(a.ID))}) {
		t.Errorf("the secret is in %q", keys)
	}

	learnt := redact.New(nil)
	recovery := New(s, testState).WithSecrecy(Secrecy{Learn: learnt.Learn})
	wantNames := func(want []Name) {
		t.Helper()
		journal, err := recovery.Journal(ctx, a.ID)
		must(t, err)
		if !slices.EqualFunc(journal, want, func(e Entry, n Name) bool { return e.Address == n.Address && e.ID == n.ID }) {
			t.Errorf("recovery reads %v, want %v", journal, want)
		}
	}
	wantNames(exact)
	if got := learnt.Redact("a.b hunter1 hunter2"); got != "a.b (redacted) (redacted)" {
		t.Errorf("recovery would print %s", got)
	}
	if snapshots, err := recovery.Snapshots(ctx, a.ID); err != nil || len(snapshots) > 0 {
		t.Errorf("the names were taken for a state: %v, %v", snapshots, err)
	}

	must(t, l.Lift(ctx, []Hold{hold}, "oncall", "recovered"))
	wantCopies(t, s, "afterwards")
	wantNames(slices.Repeat([]Name{{Address: `a.b["(redacted)"]`}}, 2))
}

func TestCopiesThatStayLocalAreFoundAndExpire(t *testing.T) {
	ctx := t.Context()
	named := newMemory()
	local := newMemory()
	id := record.NewID()
	_, err := New(named, testState).SaveSnapshot(ctx, Snapshot{RunID: id, Data: []byte("from before")})
	must(t, err)
	l := New(named, testState).WithSecrecy(Secrecy{Local: local}).WithStore(named)
	key, err := l.SaveSnapshot(ctx, Snapshot{RunID: id, Errored: true, Data: []byte("unsaved")})
	must(t, err)
	if slices.Contains(named.keys(), key) || !slices.Equal(local.keys(), []string{key}) {
		t.Errorf("the named store has %q, and this machine %q", named.keys(), local.keys())
	}
	if found, err := l.Snapshots(ctx, id); err != nil || len(found) != 2 {
		t.Errorf("found %d copies, %v", len(found), err)
	}
	must(t, l.Tidy(ctx, time.Time{}))
	if left := slices.Concat(keysHolding(t, named, "state-version"), local.keys()); len(left) > 0 {
		t.Errorf("%q did not expire", left)
	}
}
