package tfcli

import (
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/redact"
)

// RedactorFor adds the secrets that a plan itself holds. Whoever shows a saved
// plan may not have its variables, and Terraform prints a sensitive value in
// clear where a provider has copied it to another attribute.
func (c *CLI) RedactorFor(plan *tfjson.Plan) *redact.Redactor {
	var secrets []string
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
				secrets = append(secrets, text)
			}
		}
	}
	add := func(change *tfjson.Change) {
		if change != nil {
			secrets = append(secrets, markedTexts(change.Before, change.BeforeSensitive)...)
			secrets = append(secrets, markedTexts(change.After, change.AfterSensitive)...)
		}
	}
	for _, resource := range plan.ResourceChanges {
		add(resource.Change)
	}
	for _, resource := range plan.ResourceDrift {
		add(resource.Change)
	}
	for _, output := range plan.OutputChanges {
		add(output)
	}
	return c.Redactor(c.variables, secrets...)
}

// markedTexts returns the strings in a JSON value that marks covers. That is
// true for all of it, or has the value's own shape.
func markedTexts(value, marks any) (texts []string) {
	all := marks == true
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
