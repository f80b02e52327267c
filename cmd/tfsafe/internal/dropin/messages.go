package dropin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A jsonStream joins the -json output of a plan, an apply and any retries into that of one command.
type jsonStream struct {
	// out is nil if nobody asked for JSON.
	out io.Writer

	sawVersion, sawPlan bool
	// summary is the latest, of a plan or an apply.
	summary []byte
	// errors are held back until no retry can follow, and outputs until the outcome is known.
	errors  [][]byte
	outputs []byte
}

func (j *jsonStream) print(line []byte) {
	if j.out == nil || line == nil {
		return
	}
	encoder := plain.JSON(j.out)
	encoder.SetEscapeHTML(false)              // so that the rest stays as Terraform wrote it
	_ = encoder.Encode(json.RawMessage(line)) // it has been decoded once
}

func (j *jsonStream) add(m *tfmsg.Message, line []byte) {
	applying := m.Command == "apply"
	switch {
	case m.Type == tfmsg.TypeVersion:
		if !j.sawVersion {
			j.print(line)
		}
		j.errors = nil
		j.summary = nil
		j.sawVersion = true
		j.sawPlan = j.sawPlan || !applying
	case m.Diagnostic != nil && m.Diagnostic.IsError:
		j.errors = append(j.errors, bytes.Clone(line))
	case applying && j.sawPlan && (m.Type == tfmsg.TypePlannedChange || m.Type == tfmsg.TypePlannedAction):
		// An apply starts by repeating its plan.
	case m.Type == tfmsg.TypeChangeSummary:
		j.summary = bytes.Clone(line)
		if !applying {
			j.print(line)
		}
	case applying && m.Type == tfmsg.TypeOutputs:
		j.outputs = bytes.Clone(line)
	default:
		j.print(line)
	}
}

func (j *jsonStream) releaseErrors() {
	for _, line := range j.errors {
		j.print(line)
	}
	j.errors = nil
}

// conclude rewords a destroy's summary, since Terraform calls any saved plan's run an apply.
func (j *jsonStream) conclude(command string) {
	if counts := tfmsg.Parse(j.summary, nil).Counts; command == "destroy" && counts != nil {
		j.print(reword(j.summary, "destroy", fmt.Sprintf("Destroy complete! Resources: %d destroyed.", counts.Remove)))
		return
	}
	j.print(j.summary)
	j.print(j.outputs)
}

func (j *jsonStream) fail(summary, detail string) {
	j.print(message{
		Level: "error", Text: "Error: " + summary, Module: "tfsafe.ui", Type: tfmsg.TypeDiagnostic,
		Diagnostic: &tfjson.Diagnostic{Severity: tfjson.DiagnosticSeverityError, Summary: summary, Detail: detail},
	}.line())
}

// emptyApply returns the last two lines of an apply of the plan that had nothing to do.
func (j *jsonStream) emptyApply(outputs map[string]output) [][]byte {
	var planned message
	_ = json.Unmarshal(j.summary, &planned) // it has been read once
	return [][]byte{
		reword(j.summary, "apply", "Apply complete! Resources: 0 added, 0 changed, 0 destroyed."),
		message{Level: "info", Text: fmt.Sprintf("Outputs: %d", len(outputs)), Module: planned.Module, Type: tfmsg.TypeOutputs, Outputs: outputs}.line(),
	}
}

var summaryWords = regexp.MustCompile(`"@message":"[^"]*"(.*)"operation":"\w*"`)

// reword keeps a summary's other fields, which differ between releases.
func reword(summary []byte, operation, text string) []byte {
	return summaryWords.ReplaceAll(summary, []byte(`"@message":"`+text+`"${1}"operation":"`+operation+`"`))
}

// A message is a line of -json output that Terraform had no occasion to print.
type message struct {
	Level      string             `json:"@level"`
	Text       string             `json:"@message"`
	Module     string             `json:"@module"`
	Time       string             `json:"@timestamp"`
	Diagnostic *tfjson.Diagnostic `json:"diagnostic,omitempty"`
	Outputs    map[string]output  `json:"outputs,omitzero"`
	Type       tfmsg.MessageType  `json:"type"`
}

type output struct {
	Sensitive bool            `json:"sensitive"`
	Type      json.RawMessage `json:"type,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
}

func (m message) line() []byte {
	m.Time = time.Now().Format("2006-01-02T15:04:05.000000Z07:00")
	line, _ := json.Marshal(m) // its raw parts are valid
	return line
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
