package dropin

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/safeapply"
)

// openForPlan is [command.open] for plan, apply and destroy.
func (s *command) openForPlan(ctx context.Context) (*safeapply.PlanOptions, error) {
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	request, err := s.readRequest()
	if err != nil {
		return nil, err
	}
	if name := s.line.value("json-into"); name != "" {
		file, err := os.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return nil, err
		}
		s.cleanUps = append(s.cleanUps, func() { _ = file.Close() })
		s.view.stream.out = file
	}
	if len(s.line.operands) > 0 {
		return request, nil
	}
	return request, s.completeVariables(ctx)
}

func (s *command) plan(ctx context.Context) error {
	request, err := s.openForPlan(ctx)
	if err != nil {
		return err
	}
	request.NoLock = !s.line.switched("lock", true)
	runner, err := s.planningRunner()
	if err != nil {
		return err
	}
	plan, err := runner.Plan(ctx, request)
	if err != nil {
		return err
	}
	if plan.Path != "" {
		if err := s.noteOverriddenInputs(ctx, plan); err != nil {
			return err
		}
	}
	s.view.text.Planned(plan.Summary.HasChanges)
	if plan.Summary.HasChanges && s.line.switched("detailed-exitcode", false) {
		s.exitCode = exitChanges
	}
	return nil
}

func (s *command) apply(ctx context.Context) error {
	request, err := s.openForPlan(ctx)
	if err != nil {
		return err
	}
	var result *safeapply.Result
	if len(s.line.operands) == 1 {
		result, err = s.applySaved(ctx, s.path(s.line.operands[0]), request)
	} else {
		result, err = s.planAndApply(ctx, request)
	}
	// "Apply complete!" is an all-clear to whoever reads it, so it waits for the outcome.
	if result != nil && slices.Contains([]safeapply.Outcome{safeapply.Applied, safeapply.NoChanges, safeapply.AppliedUnlockFailed}, result.Outcome) {
		s.view.applied(s.line.command)
	}
	return err
}

func (s *command) applySaved(ctx context.Context, path string, request *safeapply.PlanOptions) (*safeapply.Result, error) {
	if err := s.useBackendOf(path); err != nil {
		return nil, err
	}
	runner, err := s.planningRunner()
	if err != nil {
		return nil, err
	}
	plan, err := runner.FindPlan(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := s.checkRequest(plan, request); err != nil {
		return nil, err
	}
	if err := s.checkInputs(ctx, plan); err != nil {
		return nil, err
	}
	return runner.Apply(ctx, plan)
}

func (s *command) planAndApply(ctx context.Context, request *safeapply.PlanOptions) (*safeapply.Result, error) {
	switch {
	case s.line.switched("auto-approve", false):
	case s.view.json:
		return nil, errors.New("-json needs a plan file or -auto-approve, since nobody can be asked")
	default:
		s.options.Approve = s.approve
	}
	runner, err := s.planningRunner()
	if err != nil {
		return nil, err
	}
	result, err := runner.Run(ctx, request)
	if err == nil && result.RunID == "" {
		err = s.hearEmptyApply(ctx, result.Plan, bridge.To(runner).Secrets)
	}
	if err != nil && result != nil && result.RunID == "" {
		return nil, err
	}
	return result, err
}

// hearEmptyApply tells the view what Terraform would have said, had it been asked to apply a plan with no changes.
func (s *command) hearEmptyApply(ctx context.Context, plan *safeapply.Plan, secrets func() *redact.Redactor) error {
	outputs := map[string]output{}
	if s.view.planHasOutputs {
		contents, err := plan.JSON(ctx)
		if err != nil {
			return err
		}
		outputs, err = outputsOf(contents)
		if err != nil {
			return err
		}
	}
	for _, line := range s.view.stream.emptyApply(outputs) {
		m := tfmsg.Parse(line, secrets())
		m.Command = "apply"
		s.view.hear(&m)
	}
	return nil
}
