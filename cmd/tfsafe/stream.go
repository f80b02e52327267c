package main

import (
	"context"
	"io"
	"os"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/layout"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
)

// lastLine ends the JSON Lines of plan, apply and run. For other commands, it is
// the whole document if they fail.
type lastLine struct {
	// Type is "result", or "error" if there is an Error, or "detached" with only a RunID.
	Type   string            `json:"type"`
	RunID  string            `json:"run_id,omitempty"`
	Plan   *safeapply.Plan   `json:"plan,omitempty"`
	Result *safeapply.Result `json:"result,omitempty"`
	Error  *failure          `json:"error,omitempty"`
}

// streamOptions is options for a command whose progress is its output.
func (a *app) streamOptions(ctx context.Context, groups ...flagGroup) (*safeapply.Options, error) {
	opts, err := a.options(ctx, groups...)
	if err != nil {
		return nil, err
	}
	out := a.stdout.blocking()
	opts.Output = out
	if a.json {
		opts.Output = nil
		opts.OnEvent = func(e safeapply.Event) { a.stdout.lose(plain.JSON(out).Encode(e)) }
	}
	return opts, nil
}

func (a *app) printLast(last lastLine, err error) {
	last.Type = "result"
	if err != nil {
		last.Type = "error"
		last.Error = failureOf(err)
	}
	a.printed = true
	a.stdout.lose(plain.JSON(a.stdout).Encode(last))
}

// conclude reports how an apply ended, and passes its error on.
func (a *app) conclude(result *safeapply.Result, err error) error {
	if result == nil {
		return err
	}
	a.concluded = true
	a.stdout.lose(result.OutputErr)
	if a.json {
		a.printLast(lastLine{Result: result}, err)
	} else {
		writeOutcome(a.stdout, result)
	}
	if a.warnOfLostOutput() {
		writeOutcome(a.stderr, result)
	}
	return err
}

func writeOutcome(w io.Writer, result *safeapply.Result) {
	switch result.Outcome {
	case safeapply.Planned:
		line(w, "tfsafe: The plan was made.")
	case safeapply.NoChanges:
		line(w, "tfsafe: Nothing to apply.")
	case safeapply.Applied, safeapply.AppliedUnlockFailed:
		line(w, "tfsafe: Applied in %s (run %s).", plain.Duration(result.LockHeld), result.RunID)
	default:
		for _, address := range result.Incomplete {
			line(w, "tfsafe: Started and not completed: %s", address)
		}
	}
}

// streamRunner returns a runner that prints plans and applies as Terraform does.
func (a *app) streamRunner(opts *safeapply.Options) (*safeapply.Runner, error) {
	runner, err := safeapply.New(a.dir, opts)
	if err != nil {
		return nil, err
	}
	var terminal *os.File
	if a.stdout.isTerminal() {
		terminal, _ = a.stdout.w.(*os.File)
	}
	layout.Use(runner, terminal)
	return runner, nil
}
