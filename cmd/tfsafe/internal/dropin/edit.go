package dropin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

// edit runs a command that writes state without a plan.
func (s *session) edit(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	if strings.HasSuffix(s.line.command, " delete") {
		if len(s.line.operands) != 1 {
			return errors.New("name one workspace, after all the flags")
		}
		s.options.Workspace = s.line.operands[0]
	}
	runner, err := s.runner()
	if err != nil {
		return err
	}
	return s.runGuarded(ctx, runner)
}

// runGuarded runs the real binary, with the caller's streams, inside runner.Guard.
func (s *session) runGuarded(ctx context.Context, runner *safeapply.Runner) error {
	request := safeapply.GuardRequest{What: s.describe(), By: os.Getenv("TFSAFE_BY"), DespiteHolds: excusedHolds()}
	var failure error
	result, err := runner.Guard(ctx, request, func(ctx context.Context, _ *tfexec.Terraform) error {
		timeout, err := s.lockTimeout(ctx, runner)
		if err != nil {
			return err
		}
		s.view.flush(ctx)
		failure = s.terraform.RunAttached(ctx, tfcli.Attached{
			Args: s.line.waitingFor(timeout), Stdin: s.stdin, Stdout: s.view.stdout, Stderr: s.view.stderr, Warn: s.view.warn,
		})
		return failure
	})
	if result != nil && result.StateCopy != "" {
		s.view.send(toStderr, "tfsafe: The state as it was is in the store, at "+result.StateCopy+".")
	}
	// Terraform has printed its own error, so only our verdict is left to add.
	incident, isIncident := errors.AsType[*safeapply.IncidentError](err)
	switch _, ran := errors.AsType[*exec.ExitError](failure); {
	case isIncident:
		return incident
	case errors.Is(err, safeapply.ErrUnlockFailed):
		return safeapply.ErrUnlockFailed
	case ran:
		return errReported
	}
	return err
}

func excusedHolds() []string {
	return strings.Fields(strings.ReplaceAll(os.Getenv("TFSAFE_DESPITE_HOLD"), ",", " "))
}

// describe leaves out flags and an import's ID, either of which may be a secret.
func (s *session) describe() string {
	operands := s.line.operands
	if s.line.command == "import" {
		operands = operands[:min(len(operands), 1)]
	}
	return strings.Join(append([]string{s.line.command}, operands...), " ")
}

// lockTimeout is how long Terraform itself may wait, if someone takes the lock just before it.
func (s *session) lockTimeout(ctx context.Context, runner *safeapply.Runner) (time.Duration, error) {
	if s.options.LockTimeout != 0 {
		return max(s.options.LockTimeout, 0), nil
	}
	state, err := runner.State(ctx)
	records := s.options.Store
	if err == nil && records == nil {
		records, err = store.Default()
	}
	if err != nil {
		return 0, err
	}
	history, err := locktimeout.New(records, &s.options.Timeouts)
	if err != nil {
		return 0, err
	}
	measured, err := history.Recommend(ctx, state)
	return measured.Timeout, err
}

// waitingFor returns what was typed, with this lock timeout. Inherited flags
// stay in the environment, where other users cannot read them.
func (l *commandLine) waitingFor(timeout time.Duration) []string {
	var typed commandLine
	typed.readWords(l.tail)
	args := slices.Clone(l.head)
	for _, f := range typed.flags {
		if f.name != "lock-timeout" {
			args = append(args, f.String())
		}
	}
	return slices.Concat(args, []string{fmt.Sprintf("-lock-timeout=%.0fs", timeout.Seconds()), "--"}, typed.operands)
}
