package applylog

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
)

type message struct {
	Type         string
	Timestamp    string `json:"@timestamp"`
	Hook, Change *struct {
		Resource struct{ Addr string }
		Action   string
		ID       string `json:"id_value"`
	}
	Changes *struct {
		Add, Change, Remove int
		Operation           string
	}
	Diagnostic *struct{ Severity, Summary, Address string }

	// Log collectors, and tfsafe's own --json, wrap a line of text.
	Message, Log, Time string
}

var jsonSteps = map[string]ledger.Step{
	"planned_change": ledger.Planned,
	"apply_start":    ledger.Started,
	"apply_complete": ledger.Completed,
	"apply_errored":  ledger.Errored,
}

// readJSON returns false if the line is not JSON.
func (p *parser) readJSON(line string) (isJSON bool, err error) {
	start := strings.Index(line, `{"`)
	// An ID can hold JSON, and so can a provisioner's output.
	if start < 0 || isEcho(line[:start]) || strings.Contains(line[:start], "[id=") {
		return false, nil
	}
	var m message
	decoder := json.NewDecoder(strings.NewReader(line[start:]))
	err = decoder.Decode(&m)
	if _, oddField := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !oddField {
		return strings.HasPrefix(line[start:], `{"@`), errBroken
	}
	if strings.Contains(line[start+int(decoder.InputOffset()):], `{"@`) {
		return true, errJoined
	}
	at := timeOf(cmp.Or(m.Timestamp, m.Time))
	if wrapped := cmp.Or(m.Message, m.Log); wrapped != "" {
		return true, p.readWrapped(wrapped, at)
	}
	about := cmp.Or(m.Hook, m.Change)
	step := jsonSteps[m.Type]
	switch {
	case about != nil && step != "":
		if about.Action == "remove" {
			about.Action = "forget"
		}
		p.add(ledger.Entry{Time: at, Step: step, Address: about.Resource.Addr, Action: about.Action, ID: about.ID})
	case m.Changes != nil && m.Changes.Operation != "plan":
		return true, p.summarize(m.Changes.Add + m.Changes.Change + m.Changes.Remove)
	case m.Diagnostic != nil && m.Diagnostic.Severity == "error":
		if alreadyExists().MatchString(m.Diagnostic.Summary) && m.Diagnostic.Address != "" {
			p.Collisions = append(p.Collisions, m.Diagnostic.Address)
		}
		p.end()
	}
	return m.Type != "", nil
}

func (p *parser) readWrapped(text string, at time.Time) error {
	if isJSON, err := p.readJSON(text); isJSON {
		return err
	}
	for line := range strings.Lines(text) {
		if err := p.readText(line, at); err != nil {
			return err
		}
	}
	return nil
}
