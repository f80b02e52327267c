package dropin

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/safeapply"
)

// edit runs a command that writes state without a plan.
func (s *command) edit(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	attached := s.attached()
	if s.line.deletesWorkspace() {
		if len(s.line.operands) != 1 {
			return errors.New("name one workspace, after all the flags")
		}
		s.options.Workspace = s.line.operands[0]
		selected, err := s.line.selectedWorkspace()
		if err != nil {
			return err
		}
		attached.Selected = selected
	}
	call, err := s.openState(ctx, s.line.dir, s.options)
	if err != nil {
		return err
	}
	defer call.Close(ctx)
	report, err := s.guard(ctx, call, "", func(ctx context.Context, e *tfcli.Editor) error {
		s.view.flush(ctx)
		return e.RunAttached(ctx, attached)
	})
	return verdictOn(report.Err, err)
}

// newWorkspace creates an empty workspace, and fills it by a guarded `state push`. On some backends,
// guarding a state creates it, and Terraform would then refuse to.
func (s *command) newWorkspace(ctx context.Context) error {
	file := s.line.value("state")
	if _, err := os.Stat(s.path(file)); err != nil || len(s.line.operands) != 1 {
		return cmp.Or(err, errors.New("name one workspace, after all the flags"))
	}
	name := s.line.operands[0]
	// Of two -state flags, Terraform takes the last.
	create := s.attached()
	cmd := exec.CommandContext(ctx, s.binary, slices.Concat(create.Flags, []string{"-state=", "--", name})...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Stdout, cmd.Stderr = create.Stdout, create.Stderr
	if err := cmd.Run(); err != nil {
		return verdictOn(err, err)
	}
	push := []string{"-chdir=" + s.line.dir, "state", "push", "-lock-timeout=" + cmp.Or(s.line.value("lock-timeout"), "0s"), "--", file}
	s.line = parseLine(push, os.Getenv)
	s.options.Workspace = name
	return s.edit(ctx)
}

func (l *commandLine) deletesWorkspace() bool { return strings.HasSuffix(l.command, " delete") }

func (l *commandLine) selectedWorkspace() (string, error) {
	selected, err := tfconfig.SelectedWorkspace(tfconfig.DataDir(l.dir, os.Getenv))
	return cmp.Or(os.Getenv("TF_WORKSPACE"), selected), err
}

func (s *command) openState(ctx context.Context, dir string, options safeapply.Options) (bridge.Call, error) {
	runner, err := s.runner(dir, options)
	if err != nil {
		return nil, err
	}
	return bridge.To(runner).Open(ctx)
}

// attached returns what was typed, with the caller's streams and without its say on locking.
// Inherited flags stay in the environment, where other users cannot read them.
func (s *command) attached() tfcli.Attached {
	var typed commandLine
	typed.readWords(s.line.tail)
	flags := slices.Clone(s.line.head)
	for _, f := range typed.flags {
		if f.name != "lock-timeout" && f.name != "lock" {
			flags = append(flags, f.String())
		}
	}
	if slices.ContainsFunc(s.line.flags, func(f flag) bool { return f.name == "lock" && !f.isOn() }) {
		flags = append(flags, "-lock=true") // over an inherited one
	}
	return tfcli.Attached{Flags: flags, Operands: typed.operands, Stdin: s.stdin, Stdout: s.view.stdout, Stderr: s.view.stderr}
}

// guard calls do as a guarded write on the call's state.
func (s *command) guard(ctx context.Context, call bridge.Call, end attempt.MigrationEnd,
	do func(context.Context, *tfcli.Editor) error,
) (attempt.EditReport, error) {
	// Flags and an import's ID are left out, since either may be a secret.
	operands := s.line.operands
	if s.line.command == "import" {
		operands = operands[:min(len(operands), 1)]
	}
	what := strings.Join(append([]string{s.line.command}, operands...), " ")
	report, err := call.Edit(ctx, attempt.Edit{
		Decision:  ledger.AuditEntry{Action: "write", By: strings.TrimSpace(os.Getenv("TFSAFE_BY")), Detail: what},
		Excused:   strings.Fields(strings.ReplaceAll(os.Getenv("TFSAFE_DESPITE_HOLD"), ",", " ")),
		Migration: end, Deletes: s.line.deletesWorkspace(), Do: do,
	})
	return report, advice.PassingHolds(err)
}

// verdictOn returns what is left to say of a guarded write. If Terraform itself failed, it has printed why.
func verdictOn(failure, err error) error {
	incident, isIncident := errors.AsType[*safeapply.IncidentError](err)
	_, ran := errors.AsType[*exec.ExitError](failure)
	switch {
	case isIncident:
		return incident
	case errors.Is(err, safeapply.ErrUnlockFailed):
		return safeapply.ErrUnlockFailed
	case ran:
		return errReported
	}
	return err
}
