// Package tfmsg reads the lines of Terraform's -json output. It does no I/O.
package tfmsg

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/statelock"
)

// A MessageType is the "type" of a line of -json output.
type MessageType string

// The types that tfsafe acts on. Others pass through.
const (
	TypeLog     MessageType = "log"
	TypeVersion MessageType = "version"
	// TypeDamaged is ours, for a line that is only part of a message.
	TypeDamaged         MessageType = "damaged"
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
	TypeProvisionStart  MessageType = "provision_start"
	TypePlannedAction   MessageType = "planned_action_invocation"
	TypeActionStart     MessageType = "action_start"
	TypeActionProgress  MessageType = "action_progress"
	TypeActionComplete  MessageType = "action_complete"
	TypeActionErrored   MessageType = "action_errored"
	TypeChangeSummary   MessageType = "change_summary"
	TypeOutputs         MessageType = "outputs"
)

// A Message is one line of Terraform's output.
type Message struct {
	Type MessageType
	Time time.Time
	// Text is fit for a log: no known secret, no state, no control characters.
	Text string

	// Command is the one that printed it, such as "plan".
	Command string
	Stderr  bool
	// Version is set on the message that opens a plan or an apply.
	Version *Version

	// These have their secrets masked.
	Address, PreviousAddress, ID string
	// Exact is the resource or action as state names it, for matching only.
	Exact  struct{ Address, ID string }
	Action Action
	// Importing is true if a planned change also imports.
	Importing  bool
	Diagnostic *Diagnostic
	Counts     *Counts
	// OutputsChange is true if a plan changes any output.
	OutputsChange bool
	// Outputs holds the values that are not sensitive.
	Outputs map[string]json.RawMessage
	// State is the whole state, which Terraform prints when it can save it nowhere.
	State []byte

	// A closure, so that printing a Message cannot show the line's secrets.
	masked func() []byte
}

// An Action is what happens to a resource. A newer Terraform may report others.
type Action string

// The actions that tfsafe acts on.
const (
	Create  Action = "create"
	Update  Action = "update"
	Delete  Action = "delete"
	Replace Action = "replace"
	Forget  Action = "forget"
	// Invoke runs an action block.
	Invoke Action = "invoke"
)

// Counts are the totals of a change_summary message.
type Counts struct {
	Operation                   string
	Add, Change, Remove, Import int
	Invoke                      int `json:"action_invocation"`
	// FailedActions are those of Invoke that failed, and let the apply go on.
	FailedActions int `json:"action_fail"`
	// Forget is nil for Terraform, which does not count those.
	Forget *int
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
	text := strings.TrimSpace(m.Text)
	switch {
	case m.Type != TypeLog:
	case strings.HasPrefix(text, "Interrupt received"):
		return 1
	case strings.HasPrefix(text, "Two interrupts received"):
		return 2
	}
	return 0
}

type wireAddress struct{ Addr string }

type wireResource struct {
	Resource wireAddress
	Previous wireAddress `json:"previous_resource"`
	Planned  wireAddress `json:"action_addr"`
	// Action is a word, except in the hooks of an action block, where it is an address.
	Action    json.RawMessage
	ID        string `json:"id_value"`
	Importing *struct{}
	// Output is a provisioner's.
	Output string
}

type wireMessage struct {
	Type                     MessageType
	Text                     string `json:"@message"`
	Time                     string `json:"@timestamp"`
	Hook, Change, Invocation *wireResource
	Changes                  *Counts
	Diagnostic               *wireDiagnostic
	Outputs                  map[string]wireOutput
	State                    json.RawMessage
	Terraform, Tofu          string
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

// Parse reads the next line of output. r may be nil.
func Parse(line []byte, r *redact.Redactor) Message {
	if r == nil {
		r = redact.New(nil)
	}
	m := Message{Type: TypeLog, Time: time.Now()}
	if !bytes.HasPrefix(line, []byte("{")) && !fragment.Match(line) {
		m.Text = r.Clean(string(line))
		return m
	}
	var w wireMessage
	// A field of an unexpected type, from a newer release, spoils only itself.
	_, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(line, &w))
	if broken || w.Type == "" {
		m.Type = TypeDamaged
		m.Text = "(a message from Terraform was cut short or altered, and is withheld because it may hold state)"
		return m
	}
	if w.Hook != nil && w.Hook.Output != "" {
		r = r.ForPiece(w.Hook.Resource.Addr, w.Hook.Output)
	}
	m.Type = w.Type
	m.Text = r.Clean(w.Text)
	m.State = w.State
	mayQuote := w.State != nil || w.Diagnostic != nil || w.Outputs != nil
	m.masked = func() []byte {
		if !mayQuote && !r.MayBeInJSON(line) {
			return bytes.TrimSpace(line)
		}
		return maskLine(line, r)
	}
	if t, err := time.Parse(time.RFC3339Nano, w.Time); err == nil {
		m.Time = t
	}
	if about := cmp.Or(w.Hook, w.Change, w.Invocation); about != nil {
		m.addSubject(about, r)
	}
	m.Counts = w.Changes
	if w.Diagnostic != nil {
		m.Exact.Address = w.Diagnostic.Address
		m.Diagnostic = w.Diagnostic.parse(r)
		m.Text = m.Diagnostic.String()
	}
	if w.Type == TypeOutputs {
		m.addOutputs(w.Outputs, r)
	}
	if w.Type == TypeVersion {
		m.Version = announcedVersion(w.Terraform, w.Tofu)
	}
	return m
}

// fragment matches the ends of a message: each starts with "@ fields, and has its type last.
var fragment = regexp.MustCompile(`"@(level|message|module|timestamp)":|"(type|ui)":"[\w.]*"\}\s*$`)

func (m *Message) addSubject(about *wireResource, r *redact.Redactor) {
	block := about.Planned
	if json.Unmarshal(about.Action, &m.Action) != nil {
		_ = json.Unmarshal(about.Action, &block) // some hooks have neither
	}
	switch {
	case block.Addr != "":
		m.Action = Invoke
	case m.Action == "remove": // which in Terraform's counts means destroy
		m.Action = Forget
	}
	m.Exact.Address = cmp.Or(block.Addr, about.Resource.Addr)
	m.Exact.ID = about.ID
	m.Importing = about.Importing != nil
	m.Address = r.Address(m.Exact.Address)
	m.PreviousAddress = r.Address(about.Previous.Addr)
	m.ID = r.Redact(about.ID)
}

func (w *wireDiagnostic) parse(r *redact.Redactor) *Diagnostic {
	d := &Diagnostic{
		IsError: w.Severity == "error", Summary: r.Clean(w.Summary), Detail: r.Clean(w.Detail),
		Address: plain.Line(r.Address(w.Address)), File: plain.Line(w.Range.Filename), Line: w.Range.Start.Line,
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

func (m *Message) addOutputs(outputs map[string]wireOutput, r *redact.Redactor) {
	m.Outputs = map[string]json.RawMessage{}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		output := outputs[name]
		value := string(output.Value)
		switch {
		case output.Action == "noop":
		case output.Action != "":
			m.OutputsChange = true
			fmt.Fprintf(&text, "Output %s: Plan to %s\n", name, output.Action)
		case output.Sensitive || r.Reveals(output.Value):
			fmt.Fprintf(&text, "Output %s = (sensitive)\n", name)
		default:
			fmt.Fprintf(&text, "Output %s = %s\n", name, value)
			m.Outputs[name] = output.Value
		}
	}
	m.Text = r.Clean(text.String())
}
