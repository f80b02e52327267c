package safeapply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func relay(t *testing.T, end ending) *ending {
	t.Helper()
	data, err := json.Marshal(end)
	relayed, ok := decodeEnding(data)
	if !ok {
		t.Fatalf("%s did not decode (%v)", data, err)
	}
	return relayed
}

func TestErrorsMatchAfterLeavingTheirProcess(t *testing.T) {
	when, lock := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), &statelock.Lock{ID: "a", Who: "ci@runner-7"}
	dead := &Status{Locked: true, Lock: lock, Verdict: liveness.Dead}
	originals := []error{
		refusePlan(ErrPlanStale, "%w", changelock.ErrSuperseded),
		refusePlan(ErrPlanUsed, "%w", &PlanUsedError{RunID: "r", Began: when, Outcome: Failed}),
		refuseUnlock(ErrLeftoverPlugins, dead, "they are at work"),
		&LockError{Kind: statelock.Contention, Lock: lock, Status: dead},
		&LockError{Kind: statelock.Permission, detail: "403"},
		&HoldError{Holds: []Hold{{ID: "h", Cause: HoldManual, By: "ops", Since: when}}},
		&IncidentError{Outcome: StateNotSaved, RunID: "r", SavedState: "/saved", detail: "It is kept."},
		&IncidentError{Outcome: LockLost},
		&TerraformError{Command: "apply", ExitCode: 1, Diagnostics: []Diagnostic{{IsError: true, Summary: "no"}}, causes: []error{context.Canceled}},
		&TerraformError{Command: "apply", ExitCode: -1, stderr: "killed", causes: []error{ErrStateFormat, context.Canceled, ErrUnlockFailed}},
		&changelock.HeldError{Lock: changelock.Lock{Change: "org/repo#1", Since: when}},
		changelock.NewHeldError(changelock.Lock{Change: "org/repo#1", Since: when}, "aws_instance.web"),
		&store.RecordError{Key: "holds/x", Err: store.ErrNewerFormat},
	}
	typed := len(originals)
	originals = append(originals, errors.New("plain"))
	targets := []error{ErrLocked, ErrHolderDead, ErrLockDenied, ErrOnHold, ErrLockLost, ErrStateNotSaved, ErrOutcomeUnknown, ErrPlanUsed,
		ErrPlanStale, ErrLeftoverPlugins}
	for _, sentinel := range sentinels {
		originals, targets = append(originals, sentinel), append(targets, sentinel)
	}
	for i, original := range originals {
		sent := fmt.Errorf("wrapped: %w", original)
		got := relay(t, endingOf(nil, sent, 0)).Error.err()
		if got.Error() != sent.Error() || CategoryOf(got) != CategoryOf(sent) {
			t.Errorf("%q (%s) became %q (%s)", sent, CategoryOf(sent), got, CategoryOf(got))
		}
		for _, target := range targets {
			if errors.Is(got, target) != errors.Is(sent, target) {
				t.Errorf("%q: matching %q changed", sent, target)
			}
		}
		if kind := reflect.TypeOf(original); i < typed {
			found := reflect.New(kind)
			if !errors.As(got, found.Interface()) || fmt.Sprint(found.Elem()) != original.Error() {
				t.Errorf("%s %q came back as %q", kind, original, found.Elem())
			}
		}
	}
}

func TestAnEndingThatSaysNothingIsNoSuccess(t *testing.T) {
	for _, data := range []string{"", "null", "{}", `{"result":{}}`, `{"result":{"outcome":"applied"`} {
		if _, ok := decodeEnding([]byte(data)); ok {
			t.Errorf("%q was accepted", data)
		}
	}
}

// The sample sets every field at once. Never edit it to make this pass.
func TestAStoredEndingOpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/ending.json")
	end, ok := decodeEnding(sample)
	if !ok {
		t.Fatalf("the sample did not decode (%v)", err)
	}
	written, err := json.Marshal(end)
	var want, got map[string]any
	if err := errors.Join(err, json.Unmarshal(sample, &want), json.Unmarshal(written, &got)); err != nil {
		t.Fatal(err)
	}
	if lost := missingFrom(got, want); lost != "" {
		t.Errorf("lost %s", lost)
	}
	if len(sentinelsNamed(end.Error.Sentinels)) != len(end.Error.Sentinels) {
		t.Errorf("one of %q is no longer known", end.Error.Sentinels)
	}
}

// missingFrom allows for fields that were added since.
func missingFrom(got, want map[string]any) string {
	for name, value := range want {
		inner, isObject := value.(map[string]any)
		gotInner, _ := got[name].(map[string]any)
		if lost := missingFrom(gotInner, inner); lost != "" || !isObject && !cmp.Equal(value, got[name]) {
			return name + " " + lost
		}
	}
	return ""
}
