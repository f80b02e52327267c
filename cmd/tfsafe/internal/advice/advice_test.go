package advice_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func lockedBy(lock statelock.Lock, verdict liveness.Verdict) *safeapply.LockError {
	return &safeapply.LockError{Kind: statelock.Contention, Lock: &lock, Status: &safeapply.Status{Locked: true, Lock: &lock, Verdict: verdict}}
}

func TestEachErrorGetsItsCommand(t *testing.T) {
	manual := safeapply.Hold{ID: "h1", Cause: safeapply.HoldManual}
	incident := safeapply.Hold{ID: "h2"}
	unknown := lockedBy(statelock.Lock{ID: "7"}, liveness.Unknown)
	for _, test := range []struct {
		err  error
		want string
	}{
		{errors.New("see `tfsafe status`"), ""},
		{unknown, "`tfsafe status`"},
		{&safeapply.LockError{Kind: statelock.Permission}, ""},
		{lockedBy(statelock.Lock{ID: "a $(b)"}, liveness.Dead), "`tfsafe unlock 'a $(b)' --by NAME`"},
		{lockedBy(statelock.Lock{ID: "--attest=x"}, liveness.Dead), "`tfsafe unlock ID --by NAME`"},
		{&safeapply.UnlockError{Reason: safeapply.ErrNeedsAttestation, Status: unknown.Status}, "`tfsafe unlock 7 --by NAME --attest HOW`"},
		{&safeapply.UnlockError{Reason: safeapply.ErrHolderAlive}, ""},
		{&safeapply.HoldError{Holds: []safeapply.Hold{manual}}, "`tfsafe hold lift h1`"},
		{&safeapply.HoldError{Holds: []safeapply.Hold{manual, incident}}, "`tfsafe recover report`"},
		{
			advice.PassingHolds(&safeapply.HoldError{Holds: []safeapply.Hold{manual, incident}}),
			"`tfsafe recover report`, or `TFSAFE_DESPITE_HOLD=h1,h2`",
		},
		{errors.Join(safeapply.ErrUnlockFailed, &safeapply.IncidentError{}), "`tfsafe recover report`"},
		{&safeapply.PlanUsedError{RunID: "r1"}, "`tfsafe attach r1`"},
		{&safeapply.PlanUsedError{RunID: "r1", Outcome: safeapply.Applied}, ""},
		{&changelock.HeldError{Lock: changelock.Lock{Change: "41"}}, "`tfsafe change unlock --change 41 --by NAME`"},
		{errors.Join(safeapply.ErrNoRun, statelock.ErrNotInitialized), "`tfsafe init`"},
		{&auto.SettingError{Err: errors.New("no"), Suggested: "probe_github=false"}, "`--probe-github=false`"},
		{advice.With(safeapply.ErrLocked, "`tfsafe audit`"), "`tfsafe audit`"},
	} {
		if got := advice.For(fmt.Errorf("wrapped: %w", test.err)); got != test.want {
			t.Errorf("%v: got %q, want %q", test.err, got, test.want)
		}
	}
}

func TestExplainReadsEachMessageBack(t *testing.T) {
	lock := statelock.Lock{ID: "release freeze", Operation: statelock.OperationApply, Who: "[tfsafe:lock_lost]"}
	for _, test := range []struct {
		err  error
		want statelock.Diagnosis
	}{
		{lockedBy(lock, liveness.Alive), statelock.Diagnosis{Found: true, Kind: statelock.Contention, Lock: &lock}},
		{&changelock.HeldError{}, statelock.Diagnosis{Found: true, Kind: statelock.Contention}},
		{&safeapply.LockError{Kind: statelock.Permission}, statelock.Diagnosis{Found: true, Kind: statelock.Permission}},
		{&safeapply.IncidentError{Outcome: safeapply.LockLost}, statelock.Diagnosis{Found: true, Kind: statelock.Other, Releasing: true, Lost: true}},
		{&safeapply.IncidentError{Outcome: safeapply.OutcomeUnknown}, statelock.Diagnosis{Found: true, Kind: statelock.Other, StateNotSaved: true}},
		{errors.New("refused for " + lock.Who), statelock.Diagnosis{Kind: statelock.Other}},
	} {
		message := advice.Message(test.err)
		got, err := statelock.Explain(strings.NewReader("tfsafe: " + message + "\n"))
		got.Message = ""
		if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", message, err, diff)
		}
	}
}
