package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/safeapply"
)

const (
	exitDone          = 0
	exitFailure       = 1
	exitChanges       = 2
	exitLocked        = 3
	exitPlanRefused   = 4
	exitOnHold        = 5
	exitUnlockRefused = 6
	exitUsage         = 64
	exitInterrupted   = 130
)

// An exitError is an exit code for a command that has already said all there is to say.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

var exitCodes = map[safeapply.Category]int{
	safeapply.CategoryOnHold:        exitOnHold,
	safeapply.CategoryInvalid:       exitUsage,
	safeapply.CategoryUnlockRefused: exitUnlockRefused,
	safeapply.CategoryPlanRefused:   exitPlanRefused,
	safeapply.CategoryLocked:        exitLocked,
	safeapply.CategoryInterrupted:   exitInterrupted,
}

func exitCode(err error) int {
	return cmp.Or(exitCodes[safeapply.CategoryOf(err)], exitFailure)
}

// failure is an error as JSON.
type failure struct {
	Message  string            `json:"message"`
	ExitCode int               `json:"exit_code"`
	Reason   safeapply.Refusal `json:"reason,omitempty"`
	// UsedBy is the run that spent the plan, if that is the reason.
	UsedBy *safeapply.PlanUsedError `json:"used_by,omitempty"`
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Message: advice.Message(err), ExitCode: exitCode(err)}
	if f.ExitCode == exitInterrupted && !errors.Is(err, errLeftRunning) {
		f.Message = "interrupted, and stopped cleanly"
	}
	f.Reason, _ = errors.AsType[safeapply.Refusal](err)
	f.UsedBy, _ = errors.AsType[*safeapply.PlanUsedError](err)
	return f
}

// finish returns the exit code of a command that returned err. An answer that did not reach stdout is a failure.
func (a *app) finish(ctx context.Context, cmd *cobra.Command, err error) int {
	code := exitDone
	if err != nil {
		code = a.fail(cmd, err)
	}
	if a.concluded || !a.warnOfLostOutput() || code != exitDone && code != exitChanges {
		return code
	}
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return exitFailure
}

func (a *app) warnOfLostOutput() (lost bool) {
	err := a.stdout.lost()
	if err != nil {
		line(a.stderr, "tfsafe: WARNING: stdout did not take all the output: %s", err)
	}
	return err != nil
}

// fail reports err and returns the exit code.
func (a *app) fail(cmd *cobra.Command, err error) int {
	if code, ok := errors.AsType[exitError](err); ok {
		return int(code)
	}
	f := failureOf(err)
	if a.json && !a.printed {
		a.printLast(lastLine{}, err)
	}
	if a.stdout.lost() == nil {
		f.Message = a.shown.shorten(f.Message, err)
	}
	fmt.Fprintln(a.stderr, "tfsafe: "+f.Message)
	switch {
	case f.ExitCode == exitUsage:
		fmt.Fprintf(a.stderr, "See `%s --help`.\n", cmd.CommandPath())
	case advice.Commands(err) != "" && a.pointers() != "":
		// The advice cannot know these, and without them it would look elsewhere.
		fmt.Fprintf(a.stderr, "Give that command the same flags:%s\n", a.pointers())
	}
	return f.ExitCode
}
