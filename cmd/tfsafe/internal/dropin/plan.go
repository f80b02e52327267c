package dropin

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/safeapply"
)

// openForPlan is [command.open] for plan, apply and destroy.
func (s *command) openForPlan(ctx context.Context) (*safeapply.PlanOptions, error) {
	s.view.json = s.line.switched("json", false)
	s.view.compactWarnings = s.line.switched("compact-warnings", false)
	s.view.concise = s.line.switched("concise", false)
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	s.options.ShowDiff = !s.view.json
	return s.readRequest()
}

func (s *command) plan(ctx context.Context) error {
	request, err := s.openForPlan(ctx)
	if err != nil {
		return err
	}
	runner, err := s.runner()
	if err != nil {
		return err
	}
	plan, err := runner.Plan(ctx, request)
	if err != nil {
		return err
	}
	if !plan.Summary.HasChanges {
		if err := s.showEmptyPlan(ctx, plan); err != nil {
			return err
		}
	}
	if plan.Path != "" {
		if err := s.noteOverriddenInputs(ctx, plan); err != nil {
			return err
		}
	}
	if request.Out != "" && !s.view.json && plan.Summary.HasChanges && os.Getenv("TF_IN_AUTOMATION") == "" {
		s.view.say("\nSaved the plan to: " + request.Out)
	}
	if plan.Summary.HasChanges && s.line.switched("detailed-exitcode", false) {
		s.exitCode = exitChanges
	}
	return nil
}

// The library shows only plans with changes, and Terraform words an empty plan in several
// ways. So showEmptyPlan asks Terraform for the text.
func (s *command) showEmptyPlan(ctx context.Context, plan *safeapply.Plan) error {
	if s.view.json {
		return nil
	}
	text, err := plan.Diff(ctx)
	if err == nil {
		s.view.say(text)
	}
	return err
}

func (s *command) apply(ctx context.Context) error {
	request, err := s.openForPlan(ctx)
	if err != nil {
		return err
	}
	var result *safeapply.Result
	if len(s.line.operands) == 1 {
		result, err = s.applySaved(ctx, s.path(s.line.operands[0]), request.Destroy)
	} else {
		result, err = s.planAndApply(ctx, request)
	}
	if result == nil {
		return err
	}
	// "Apply complete!" is an all-clear to whoever reads it, so it waits for the outcome.
	if slices.Contains([]safeapply.Outcome{safeapply.Applied, safeapply.NoChanges, safeapply.AppliedUnlockFailed}, result.Outcome) {
		s.view.conclude(s.line.command)
	}
	return err
}

func (s *command) applySaved(ctx context.Context, path string, mustDestroy bool) (*safeapply.Result, error) {
	plan, err := safeapply.LoadPlan(path)
	if err != nil {
		return nil, err
	}
	if mustDestroy && plan.Summary.Add+plan.Summary.Change > 0 {
		return nil, errors.New("-destroy was given, but this plan creates or updates resources; make one with `plan -destroy`")
	}
	if err := s.checkInputs(ctx, plan); err != nil {
		return nil, err
	}
	runner, err := s.runner()
	if err != nil {
		return nil, err
	}
	return runner.Apply(ctx, plan)
}

func (s *command) planAndApply(ctx context.Context, request *safeapply.PlanOptions) (*safeapply.Result, error) {
	autoApprove := s.line.switched("auto-approve", false)
	if s.view.json && !autoApprove {
		return nil, errors.New("-json needs a plan file or -auto-approve, since nobody can be asked")
	}
	// The library flushes the diff before it calls Approve, so this is set even with -auto-approve.
	s.options.Approve = func(ctx context.Context, plan *safeapply.Plan) error {
		if autoApprove {
			return nil
		}
		if !s.confirm(ctx, question(plan, request)) {
			return errReported
		}
		plan.SetApprover(proc.Who())
		return nil
	}
	runner, err := s.runner()
	if err != nil {
		return nil, err
	}
	result, err := runner.Run(ctx, request)
	switch {
	case errors.Is(err, errReported) && request.Destroy:
		s.view.say("Destroy cancelled.")
	case errors.Is(err, errReported):
		s.view.say("Apply cancelled.")
	case err == nil && result.RunID == "":
		err = s.showEmptyApply(ctx, result.Plan)
	}
	if err != nil && result != nil && result.RunID == "" {
		return nil, err
	}
	return result, err
}

func question(plan *safeapply.Plan, request *safeapply.PlanOptions) string {
	product, _, _ := strings.Cut(plan.Version, " ")
	where := ""
	if plan.State.Workspace != "default" {
		where = ` in workspace "` + plan.State.Workspace + `"`
	}
	if request.Destroy {
		return "\nDo you really want to destroy all resources" + where + "?\n  " + product + " will destroy all your managed infrastructure, as shown above.\n" +
			"  There is no undo. Only 'yes' will be accepted to confirm."
	}
	return "\nDo you want to perform these actions" + where + "?\n  " + product +
		" will perform the actions described above.\n  Only 'yes' will be accepted to approve."
}

// showEmptyApply says what Terraform would have, had it been asked to apply a plan with no changes.
func (s *command) showEmptyApply(ctx context.Context, plan *safeapply.Plan) error {
	if err := s.showEmptyPlan(ctx, plan); err != nil {
		return err
	}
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
	redactor := s.terraform.KnownSecrets()
	for _, line := range emptyApply(outputs) {
		m := tfmsg.Parse(line, redactor)
		m.Command = "apply"
		s.view.hear(&m)
	}
	return nil
}
