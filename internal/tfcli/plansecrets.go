package tfcli

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/rawjson"
	"github.com/tfsafe/tfsafe/internal/redact"
)

// Terraform prints a sensitive value in clear where a provider has copied it to another attribute, or
// quotes it in an error. So a CLI learns the secrets in each state and plan that it reads.

// LearnPlan learns all the secrets in a saved plan, its variables included. That costs a command, once.
func (c *CLI) LearnPlan(ctx context.Context, planFile string) error {
	data, err := os.ReadFile(planFile)
	if err != nil || c.learntPlan.Load() == Digest(data) {
		return err
	}
	if _, err := c.ShowJSON(ctx, planFile); err != nil {
		return err
	}
	c.learntPlan.Store(Digest(data))
	return nil
}

// Learn adds to the secrets that are masked.
func (c *CLI) Learn(secrets []string) { c.learnt.Learn(secrets) }

// LearnState learns the secrets in a state document.
func (c *CLI) LearnState(state []byte) { c.learnt.Learn(stateSecrets(state)) }

// learnPriorState costs no command. It returns false for a plan that is missing or encrypted.
func (c *CLI) learnPriorState(planFile string) bool {
	plan, _ := os.ReadFile(planFile)
	state := PriorState(plan)
	c.LearnState(state)
	return state != nil
}

func planSecrets(plan *tfjson.Plan) (secrets []string) {
	var declared map[string]*tfjson.ConfigVariable
	if plan.Config != nil && plan.Config.RootModule != nil {
		declared = plan.Config.RootModule.Variables
	}
	for name, variable := range plan.Variables {
		if variable == nil {
			continue
		}
		for _, text := range markedTexts(variable.Value, true) {
			secrets = append(secrets, redact.Embedded(text)...)
			if declared[name] != nil && declared[name].Sensitive {
				secrets = append(secrets, redact.Declared(text))
			}
		}
	}
	for _, resource := range slices.Concat(plan.ResourceChanges, plan.ResourceDrift) {
		if change := resource.Change; change != nil {
			secrets = append(secrets, markedSecrets(change.Before, change.BeforeSensitive)...)
			secrets = append(secrets, markedSecrets(change.After, change.AfterSensitive)...)
		}
	}
	for _, change := range plan.OutputChanges {
		if change != nil && (change.BeforeSensitive == true || change.AfterSensitive == true) {
			secrets = slices.Concat(secrets, outputSecrets(change.Before), outputSecrets(change.After))
		}
	}
	if plan.PriorState != nil && plan.PriorState.Values != nil {
		secrets = append(secrets, moduleSecrets(plan.PriorState.Values.RootModule)...)
	}
	return secrets
}

// moduleSecrets covers data sources, which are no part of a plan's changes.
func moduleSecrets(module *tfjson.StateModule) (secrets []string) {
	if module == nil {
		return nil
	}
	for _, resource := range module.Resources {
		var marks any
		_ = json.Unmarshal(resource.SensitiveValues, &marks) // it may have none
		secrets = append(secrets, markedSecrets(resource.AttributeValues, marks)...)
	}
	for _, child := range module.ChildModules {
		secrets = append(secrets, moduleSecrets(child)...)
	}
	return secrets
}

// A stateDocument is what a state says of its secrets.
type stateDocument struct {
	Outputs map[string]struct {
		Value     any
		Sensitive bool
	}
	Resources []struct {
		Instances []struct {
			Attributes rawjson.Span
			Sensitive  [][]struct{ Value any } `json:"sensitive_attributes"`
		}
	}
}

func readState(data []byte) (state stateDocument) {
	_ = json.Unmarshal(data, &state) // whoever needs the state says what is wrong with it
	return state
}

func stateSecrets(data []byte) (secrets []string) {
	state := readState(data)
	for _, output := range state.Outputs {
		if output.Sensitive {
			secrets = append(secrets, outputSecrets(output.Value)...)
		}
	}
	for _, resource := range state.Resources {
		for _, instance := range resource.Instances {
			var attributes any
			if len(instance.Sensitive) == 0 || json.Unmarshal(instance.Attributes, &attributes) != nil {
				continue
			}
			for _, path := range instance.Sensitive {
				value := attributes
				for _, step := range path {
					value = element(value, untyped(step.Value))
				}
				secrets = append(secrets, markedSecrets(value, true)...)
			}
		}
	}
	return secrets
}

// untyped returns the value of an attribute of no fixed type, which a state keeps together with its type.
func untyped(value any) any {
	if fields, _ := value.(map[string]any); len(fields) == 2 && fields["type"] != nil && fields["value"] != nil && isType(fields["type"]) {
		return fields["value"]
	}
	return value
}

func isType(value any) bool {
	encoded, _ := json.Marshal(value) // it came from JSON
	_, err := ctyjson.UnmarshalType(encoded)
	return err == nil
}

func element(collection, key any) any {
	switch key := key.(type) {
	case string:
		fields, isObject := untyped(collection).(map[string]any)
		if !isObject {
			fields, _ = collection.(map[string]any) // its own fields are named type and value
		}
		return fields[key]
	case float64:
		if list, _ := untyped(collection).([]any); key >= 0 && key < float64(len(list)) {
			return list[int(key)]
		}
	}
	return nil
}

// outputSecrets returns those in a sensitive output. Terraform makes a whole object sensitive for the
// sake of one field, so there only what looks like a credential counts, and not its IDs and host names.
func outputSecrets(value any) []string {
	if _, isText := value.(string); isText {
		return markedSecrets(value, true)
	}
	document, _ := json.Marshal(map[string]any{"value": value}) // it came from JSON
	return redact.Embedded(string(document))
}

// markedSecrets adds the parts of a marked text that may be printed alone, such as the password in a URL.
func markedSecrets(value, marks any) (secrets []string) {
	for _, text := range markedTexts(value, marks) {
		secrets = append(append(secrets, text), redact.Embedded(text)...)
	}
	return secrets
}

// markedTexts returns the strings in a JSON value that marks covers. That is
// true for all of it, or has the value's own shape.
func markedTexts(value, marks any) (texts []string) {
	all := marks == true
	if all {
		value = untyped(value)
	}
	switch value := value.(type) {
	case string:
		if all {
			return []string{value}
		}
	case map[string]any:
		byName, _ := marks.(map[string]any)
		for name, inner := range value {
			if !all {
				marks = byName[name]
			}
			texts = append(texts, markedTexts(inner, marks)...)
		}
	case []any:
		byIndex, _ := marks.([]any)
		for i, inner := range value {
			if all {
				texts = append(texts, markedTexts(inner, true)...)
			} else if i < len(byIndex) {
				texts = append(texts, markedTexts(inner, byIndex[i])...)
			}
		}
	}
	return texts
}
