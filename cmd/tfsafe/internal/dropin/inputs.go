package dropin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Terragrunt gives a unit its dependencies' outputs as TF_VAR_ variables, and
// works them out afresh for the apply. Terraform then ignores them, and deploys
// what the plan was made with, which may be a mock. So we compare the two.

const overriddenSuffix = ".tfsafe-inputs.json"

// overridden names the inputs that a flag or a variable file overrode when a plan was
// made. They differ from the plan harmlessly, but without this note the apply would be refused.
type overridden struct {
	PlanID string   `json:"plan_id"`
	Names  []string `json:"names"`
}

var overriddenFormat = record.Format[overridden]{Kind: "overridden-inputs", Version: 1}

func (s *command) noteOverriddenInputs(ctx context.Context, plan *safeapply.Plan) error {
	variableFiles, _ := fs.Glob(os.DirFS(s.line.dir), "*.tfvars*") // the pattern is valid
	if len(variableFiles) == 0 && !s.terraform.HasVariables() {
		return nil
	}
	inputs, err := s.terraform.Inputs()
	if err != nil {
		return err
	}
	names, err := s.terraform.InputsOtherThanIn(ctx, plan.Path, inputs)
	if err != nil || len(names) == 0 {
		return err
	}
	data, err := overriddenFormat.Encode(overridden{PlanID: plan.ID, Names: names})
	if err != nil {
		return err
	}
	return durable.WriteFile(plan.Path+overriddenSuffix, data)
}

func (s *command) checkInputs(ctx context.Context, plan *safeapply.Plan) error {
	inputs, err := s.terraform.Inputs()
	if err != nil {
		return err
	}
	var note overridden
	data, err := os.ReadFile(plan.Path + overriddenSuffix)
	if err == nil {
		note, err = overriddenFormat.Decode(plan.Path+overriddenSuffix, data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if note.PlanID == plan.ID { // or else it is left from an earlier plan
		for _, name := range note.Names {
			delete(inputs, name)
		}
	}
	names, err := s.terraform.InputsOtherThanIn(ctx, plan.Path, inputs)
	if err != nil || len(names) == 0 {
		return err
	}
	return fmt.Errorf("plan refused: it was made with another value for TF_VAR_%s, and would apply that one. "+
		"Under Terragrunt, it was a mock or an earlier output of a dependency. Plan again", strings.Join(names, ", TF_VAR_"))
}
