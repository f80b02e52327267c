package main

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/recovery"
)

func TestRecoveryErrorsGetTheirCommand(t *testing.T) {
	err := withRecoveryCommand(fmt.Errorf("pushing: %w", &recovery.StepError{Next: recovery.StepMerge, Err: recovery.ErrStateMoved}))
	advised, ok := errors.AsType[recoveryError](err)
	if !ok || advised.Advice() != "`tfsafe recover merge`, or `tfsafe recover adopt`" || exitCode(err) != exitOnHold {
		t.Errorf("got %#v, with exit code %d", err, exitCode(err))
	}
	if err := withRecoveryCommand(recovery.ErrApplyRunning); is[recoveryError](err) {
		t.Errorf("an error with no step got a command: %#v", err)
	}
}

func TestRecoveryResultsGetTheirCommands(t *testing.T) {
	got := reportCommands(&recovery.Report{
		Doubts:  []recovery.Doubt{{ID: "unlock-1", Next: recovery.StepGiveLog}},
		Advised: []recovery.Step{recovery.StepGiveLog, recovery.StepHold},
	})
	want := []string{"`tfsafe recover report --log FILE`", "`tfsafe recover dismiss unlock-1 --by NAME --reason WHY`", "`tfsafe hold set`"}
	if !slices.Equal(got, want) {
		t.Errorf("the report gave %q, want %q", got, want)
	}
	got = verificationCommands(&recovery.Verification{
		PlanID:   "plan-1",
		Problems: []recovery.Problem{{Next: recovery.StepDecide, DoubtID: "run-1"}, {Next: recovery.StepAcceptPlan}},
	})
	want = []string{"`tfsafe recover dismiss run-1 --by NAME --reason WHY`", "`tfsafe recover verify --accept-plan plan-1 --by NAME`"}
	if !slices.Equal(got, want) {
		t.Errorf("the verification gave %q, want %q", got, want)
	}
}
