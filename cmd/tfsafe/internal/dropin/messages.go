package dropin

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclwrite"
	tfjson "github.com/hashicorp/terraform-json"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A message is a line of -json output that Terraform had no occasion to print.
type message struct {
	Level      string             `json:"@level"`
	Text       string             `json:"@message"`
	Module     string             `json:"@module"`
	Time       string             `json:"@timestamp"`
	Changes    *changes           `json:"changes,omitempty"`
	Diagnostic *tfjson.Diagnostic `json:"diagnostic,omitempty"`
	Outputs    map[string]output  `json:"outputs,omitzero"`
	Type       tfmsg.MessageType  `json:"type"`
}

type changes struct {
	Add       int    `json:"add"`
	Change    int    `json:"change"`
	Import    int    `json:"import"`
	Remove    int    `json:"remove"`
	Operation string `json:"operation"`
}

type output struct {
	Sensitive bool            `json:"sensitive"`
	Type      json.RawMessage `json:"type,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
}

func (m message) line() []byte {
	m.Module, m.Time = "tfsafe.ui", time.Now().Format("2006-01-02T15:04:05.000000Z07:00")
	line, _ := json.Marshal(m) // its raw parts are valid
	return line
}

func errorLine(summary, detail string) []byte {
	return message{
		Level: "error", Text: "Error: " + summary, Type: tfmsg.TypeDiagnostic,
		Diagnostic: &tfjson.Diagnostic{Severity: tfjson.DiagnosticSeverityError, Summary: summary, Detail: detail},
	}.line()
}

// emptyApply returns the last two lines of an apply that had nothing to do.
func emptyApply(outputs map[string]output) [][]byte {
	summary := message{Level: "info", Text: "Apply complete! Resources: 0 added, 0 changed, 0 destroyed.", Type: tfmsg.TypeChangeSummary,
		Changes: &changes{Operation: "apply"}}
	return [][]byte{summary.line(), message{Level: "info", Text: fmt.Sprintf("Outputs: %d", len(outputs)), Type: tfmsg.TypeOutputs, Outputs: outputs}.line()}
}

// asDestroy rewords a summary. Terraform calls any saved plan's run an apply.
func asDestroy(summary *tfmsg.Message) *tfmsg.Message {
	removed := summary.Counts.Remove
	return new(tfmsg.Parse(message{
		Level: "info", Text: fmt.Sprintf("Destroy complete! Resources: %d destroyed.", removed), Type: tfmsg.TypeChangeSummary,
		Changes: &changes{Remove: removed, Operation: "destroy"},
	}.line(), nil))
}

func outputsOf(plan *tfjson.Plan) (_ map[string]output, err error) {
	outputs := map[string]output{}
	if plan.PlannedValues == nil {
		return outputs, nil
	}
	for name, planned := range plan.PlannedValues.Outputs {
		if planned.Value == nil {
			continue // state keeps no null output
		}
		o := output{Sensitive: planned.Sensitive}
		o.Type, err = planned.Type.MarshalJSON()
		if err == nil && !o.Sensitive {
			o.Value, err = json.Marshal(planned.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("the plan's value of output %q cannot be read", name)
		}
		outputs[name] = o
	}
	return outputs, nil
}

// formatOutputs turns an outputs message into lines of NAME = VALUE.
func formatOutputs(line []byte) string {
	var m struct{ Outputs map[string]output }
	_ = json.Unmarshal(line, &m) // it has been read once
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(m.Outputs)) {
		text := "<sensitive>"
		var value ctyjson.SimpleJSONValue
		if o := m.Outputs[name]; !o.Sensitive {
			text = string(o.Value)
			if value.UnmarshalJSON(o.Value) == nil {
				text = string(hclwrite.TokensForValue(value.Value).Bytes())
			}
		}
		lines = append(lines, name+" = "+text)
	}
	return strings.Join(lines, "\n")
}
