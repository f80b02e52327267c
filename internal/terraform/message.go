package terraform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// A MessageType is the "type" of a line of -json output.
type MessageType string

// The types that tfsafe acts on. Others pass through.
const (
	TypeLog             MessageType = "log"
	TypeDiagnostic      MessageType = "diagnostic"
	TypeLockWait        MessageType = "state_lock_acquire"
	TypeRefreshStart    MessageType = "refresh_start"
	TypeRefreshComplete MessageType = "refresh_complete"
	TypeDrift           MessageType = "resource_drift"
	TypePlannedChange   MessageType = "planned_change"
	TypeApplyStart      MessageType = "apply_start"
	TypeApplyProgress   MessageType = "apply_progress"
	TypeApplyComplete   MessageType = "apply_complete"
	TypeApplyErrored    MessageType = "apply_errored"
	TypeChangeSummary   MessageType = "change_summary"
	TypeOutputs         MessageType = "outputs"
)

// A Message is one line of Terraform's output.
type Message struct {
	Type MessageType
	Time time.Time
	// Text is fit for a log: no known secret, no state, no control characters.
	Text string

	Address, PreviousAddress, Action, ID string
	Diagnostic                           *Diagnostic
	// Outputs holds the values that are not sensitive.
	Outputs map[string]json.RawMessage
	// State is the whole state, which Terraform prints when it can save it nowhere.
	State []byte
}

// A Diagnostic is an error or a warning. It leaves out Terraform's source
// snippet, which can show secrets.
type Diagnostic struct {
	IsError                  bool
	Summary, Detail, Address string
	File                     string
	Line                     int
	// Lock is set if this is a failure to take or release the state lock.
	Lock *statelock.Diagnosis
}

// Interrupts returns how many interrupts Terraform reports with this message.
func (m *Message) Interrupts() int {
	switch text := strings.TrimSpace(m.Text); {
	case m.Type != TypeLog:
	case strings.HasPrefix(text, "Interrupt received"):
		return 1
	case strings.HasPrefix(text, "Two interrupts received"):
		return 2
	}
	return 0
}

type wireResource struct {
	Resource struct{ Addr string }
	Previous struct{ Addr string } `json:"previous_resource"`
	Action   string
	ID       string `json:"id_value"`
}

type wireMessage struct {
	Type         MessageType
	Text         string `json:"@message"`
	Time         string `json:"@timestamp"`
	Hook, Change *wireResource
	Diagnostic   *wireDiagnostic
	Outputs      map[string]wireOutput
	State        json.RawMessage
}

type wireDiagnostic struct {
	Severity, Summary, Detail, Address string
	Range                              struct {
		Filename string
		Start    struct{ Line int }
	}
}

type wireOutput struct {
	Sensitive bool
	Action    string
	Value     json.RawMessage
}

func parseMessage(line []byte, r *Redactor) Message {
	m := Message{Type: TypeLog, Time: time.Now()}
	if !bytes.HasPrefix(line, []byte(`{"@`)) {
		m.Text = r.clean(string(line))
		return m
	}
	var w wireMessage
	// A field of an unexpected type, from a newer release, spoils only itself.
	if _, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(line, &w)); broken {
		m.Text = "(a message from Terraform was cut short, and is withheld because it may hold state)"
		return m
	}
	m.Type, m.Text, m.State = w.Type, r.clean(w.Text), w.State
	if t, err := time.Parse(time.RFC3339Nano, w.Time); err == nil {
		m.Time = t
	}
	for _, about := range []*wireResource{w.Hook, w.Change} {
		if about != nil {
			m.Address, m.PreviousAddress, m.Action, m.ID = about.Resource.Addr, about.Previous.Addr, about.Action, about.ID
		}
	}
	if w.Diagnostic != nil {
		m.Diagnostic = w.Diagnostic.parse(r)
		m.Text = m.Diagnostic.String()
	}
	if w.Type == TypeOutputs {
		m.addOutputs(w.Outputs, r)
	}
	return m
}

func (w *wireDiagnostic) parse(r *Redactor) *Diagnostic {
	d := &Diagnostic{
		IsError: w.Severity == "error", Summary: r.clean(w.Summary), Detail: r.clean(w.Detail),
		Address: plain.Line(w.Address), File: plain.Line(w.Range.Filename), Line: w.Range.Start.Line,
	}
	// A resource's error may quote a lock error, as when a provisioner runs Terraform.
	if d.IsError && w.Address == "" && w.Range.Filename == "" {
		if lock := statelock.Diagnose(w.Summary + "\n" + w.Detail); lock.Found {
			lock.Message = r.Redact(lock.Message)
			d.Lock = &lock
			d.Detail = lock.Message // the rest advises -lock=false and force-unlock
		}
	}
	return d
}

func (d *Diagnostic) String() string {
	text := "Warning: " + d.Summary
	if d.IsError {
		text = "Error: " + d.Summary
	}
	if d.Address != "" {
		text += "\n  with " + d.Address
	}
	if d.File != "" {
		text += fmt.Sprintf("\n  on %s line %d", d.File, d.Line)
	}
	if d.Detail != "" {
		text += "\n  " + strings.ReplaceAll(d.Detail, "\n", "\n  ")
	}
	return text
}

func (m *Message) addOutputs(outputs map[string]wireOutput, r *Redactor) {
	m.Outputs = map[string]json.RawMessage{}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		output := outputs[name]
		value := string(output.Value)
		switch {
		case output.Action == "noop":
		case output.Action != "":
			fmt.Fprintf(&text, "Output %s: Plan to %s\n", name, output.Action)
		case output.Sensitive || r.Redact(value) != value:
			fmt.Fprintf(&text, "Output %s = (sensitive)\n", name)
		default:
			fmt.Fprintf(&text, "Output %s = %s\n", name, value)
			m.Outputs[name] = output.Value
		}
	}
	m.Text = r.clean(text.String())
}

func (r *Redactor) clean(text string) string {
	return strings.TrimRight(plain.Text(r.Redact(text)), "\n")
}
