package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/recovery"
)

// stepCommands has the command for each step that the recovery package says only in words.
var stepCommands = map[recovery.Step]string{
	recovery.StepReport:     "`tfsafe recover report`",
	recovery.StepPush:       "`tfsafe recover push`",
	recovery.StepMerge:      "`tfsafe recover merge`",
	recovery.StepChooseSide: "`tfsafe recover merge --by NAME` with `--keep ADDRESS` or `--take ADDRESS`",
	recovery.StepForget:     "`tfsafe recover forget ADDRESS`",
	recovery.StepAttest:     "`tfsafe recover forget ADDRESS --by NAME --attest HOW`",
	recovery.StepAdopt:      "`tfsafe recover adopt`",
	recovery.StepAcceptLoss: "`tfsafe recover adopt --by NAME --accept-loss ADDRESS`",
	recovery.StepTaint:      "`terraform taint ADDRESS`",
	recovery.StepVerify:     "`tfsafe recover verify`",
	recovery.StepGiveLog:    "`tfsafe recover report --log FILE`",
	recovery.StepGiveSince:  "`tfsafe recover report --since TIME`",
	recovery.StepPlan:       "`tfsafe plan`",
	recovery.StepStatus:     "`tfsafe status`",
	recovery.StepUnlock:     "`tfsafe status`, then `tfsafe unlock`",
	recovery.StepHold:       "`tfsafe hold set`",
}

// A recoveryError adds to an error the command that resolves it.
type recoveryError struct {
	error
	command string
}

func (e recoveryError) Advice() string { return e.command }
func (e recoveryError) Unwrap() error  { return e.error }

func withRecoveryCommand(err error) error {
	step, ok := errors.AsType[*recovery.StepError](err)
	if !ok || stepCommands[step.Next] == "" || is[recoveryError](err) {
		return err
	}
	command := stepCommands[step.Next]
	if step.Next == recovery.StepMerge && errors.Is(err, recovery.ErrStateMoved) {
		command += ", or " + stepCommands[recovery.StepAdopt]
	}
	return recoveryError{err, command}
}

func dismissCommand(doubtID string) string {
	return "`tfsafe recover dismiss " + plain.Word(doubtID) + " --by NAME --reason WHY`"
}

func acceptCommand(planID string) string {
	return "`tfsafe recover verify --accept-plan " + planID + " --by NAME`"
}

// reportCommands returns the commands that a report's doubts and notes ask for.
func reportCommands(report *recovery.Report) []string {
	var commands []string
	for _, doubt := range report.Doubts {
		commands = append(commands, stepCommands[doubt.Next], dismissCommand(doubt.ID))
	}
	return joinCommands(commands, report.Advised)
}

// verificationCommands returns the commands that a verification's problems and notes ask for.
func verificationCommands(result *recovery.Verification) []string {
	var commands []string
	for _, problem := range result.Problems {
		commands = append(commands, stepCommands[problem.Next])
		if problem.Next == recovery.StepCheck {
			commands = append(commands, "`tfsafe recover adopt --import-id ADDRESS=ID`", stepCommands[recovery.StepAttest])
		}
		if problem.Next == recovery.StepAcceptPlan {
			commands = append(commands, acceptCommand(result.PlanID))
		}
		if problem.DoubtID != "" {
			commands = append(commands, dismissCommand(problem.DoubtID))
		}
	}
	return joinCommands(commands, result.Advised)
}

// joinCommands adds the commands for steps, and leaves out blanks and repeats.
func joinCommands(commands []string, steps []recovery.Step) (joined []string) {
	for _, step := range steps {
		commands = append(commands, stepCommands[step])
	}
	for _, command := range commands {
		if command != "" && !slices.Contains(joined, command) {
			joined = append(joined, command)
		}
	}
	return joined
}

// writeCommands prints a heading and then the commands, or nothing if there are none.
func writeCommands(w io.Writer, heading, indent string, commands []string) {
	if len(commands) > 0 {
		fmt.Fprintln(w, heading)
	}
	for _, command := range commands {
		line(w, indent+"%s", command)
	}
}
