package tfcli

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/redact"
)

// ShowState returns the state in full, sensitive values included, without locking it.
func (c *CLI) ShowState(ctx context.Context) (*tfjson.State, error) {
	state := &tfjson.State{}
	state.UseJSONNumber(true)
	cmd := command{name: "show", needsVersion: true, reply: func(text string) error { return state.UnmarshalJSON([]byte(text)) }}
	err := c.quietly(ctx, cmd, func(ctx context.Context, tf *tfexec.Terraform) (err error) {
		state, err = tf.Show(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return state, nil
}

// HideSecrets sets to nil each value that is marked as sensitive, or that holds a known secret.
func (c *CLI) HideSecrets(state *tfjson.State) {
	if state.Values == nil {
		return
	}
	c.learnt.Learn(moduleSecrets(state.Values.RootModule))
	for _, output := range state.Values.Outputs {
		if output.Sensitive {
			c.learnt.Learn(outputSecrets(output.Value))
		}
	}
	redactor := c.KnownSecrets()
	for _, output := range state.Values.Outputs {
		if output.Sensitive || reveals(redactor, output.Value) {
			output.Sensitive = true
			output.Value = nil
		}
	}
	hideInModule(redactor, state.Values.RootModule)
	for _, check := range state.Checks {
		for i := range check.Instances {
			hideInCheck(redactor, &check.Instances[i])
		}
	}
}

func hideInModule(redactor *redact.Redactor, module *tfjson.StateModule) {
	if module == nil {
		return
	}
	module.Address = redactor.Address(module.Address)
	for _, resource := range module.Resources {
		var marks any
		_ = json.Unmarshal(resource.SensitiveValues, &marks) // it may have none
		resource.Address = redactor.Address(resource.Address)
		resource.Index = hidden(redactor, resource.Index, nil)
		resource.AttributeValues, _ = hidden(redactor, resource.AttributeValues, marks).(map[string]any)
		resource.IdentityValues, _ = hidden(redactor, resource.IdentityValues, nil).(map[string]any)
		if redactor.Reveals(resource.SensitiveValues) { // in a map's key
			resource.SensitiveValues = nil
		}
	}
	for _, child := range module.ChildModules {
		hideInModule(redactor, child)
	}
}

func hideInCheck(redactor *redact.Redactor, check *tfjson.CheckResultDynamic) {
	check.Address.ToDisplay = redactor.Address(check.Address.ToDisplay)
	check.Address.Module = redactor.Address(check.Address.Module)
	check.Address.InstanceKey = hidden(redactor, check.Address.InstanceKey, nil)
	for i, problem := range check.Problems {
		check.Problems[i].Message = redactor.Redact(problem.Message)
	}
}

// hidden changes a JSON value in place. marks is as for [markedTexts].
func hidden(redactor *redact.Redactor, value, marks any) any {
	if marks == true {
		return nil
	}
	switch value := value.(type) {
	case string:
		if reveals(redactor, value) {
			return nil
		}
	case map[string]any:
		byName, _ := marks.(map[string]any)
		for name, inner := range value {
			value[name] = hidden(redactor, inner, byName[name])
			if reveals(redactor, name) {
				delete(value, name)
			}
		}
	case []any:
		byIndex, _ := marks.([]any)
		for i, inner := range value {
			value[i] = hidden(redactor, inner, element(byIndex, float64(i)))
		}
	}
	return value
}

func reveals(redactor *redact.Redactor, value any) bool {
	encoded, _ := json.Marshal(value) // it came from JSON
	return redactor.Reveals(encoded)
}
