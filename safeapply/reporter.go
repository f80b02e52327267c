package safeapply

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/spool"
	"github.com/tfsafe/tfsafe/internal/terraform"
)

// A reporter feeds the caller's writer and callback, and never waits for them.
// It is safe for concurrent use.
type reporter struct {
	// Each is nil if nobody listens.
	text, events *spool.Feed
	timeout      time.Duration
}

func (r *Runner) newReporter() *reporter {
	p := &reporter{timeout: r.opts.OutputTimeout}
	if r.opts.Output != nil {
		p.text = spool.NewFeed(func(line []byte) error {
			r.writing.Lock()
			defer r.writing.Unlock()
			_, err := r.opts.Output.Write(line)
			return err
		})
	}
	if r.opts.OnEvent != nil {
		p.events = spool.NewFeed(func(line []byte) error {
			var e Event
			if err := json.Unmarshal(line, &e); err != nil {
				return err
			}
			r.notifying.Lock()
			defer r.notifying.Unlock()
			r.opts.OnEvent(e)
			return nil
		})
	}
	return p
}

func (p *reporter) send(e Event) {
	if p.text != nil && e.Message != "" {
		for line := range strings.Lines(e.Message + "\n") {
			p.text.Send([]byte(line))
		}
	}
	if p.events != nil {
		// As JSON, a backlog of events can wait on disk.
		if line, err := json.Marshal(e); err == nil {
			p.events.Send(append(line, '\n'))
		}
	}
}

// announce sends an event of tfsafe's own.
func (p *reporter) announce(e Event, text string) {
	e.Time, e.Message = time.Now(), "tfsafe: "+plain.Line(text)
	p.send(e)
}

func (p *reporter) notice(format string, args ...any) {
	p.announce(Event{Type: EventNotice}, fmt.Sprintf(format, args...))
}

func (p *reporter) warn(format string, args ...any) {
	p.announce(Event{Type: EventWarning}, "WARNING: "+fmt.Sprintf(format, args...))
}

var eventTypes = map[terraform.MessageType]EventType{
	terraform.TypeDiagnostic:    EventDiagnostic,
	terraform.TypeDrift:         EventResourceDrifted,
	terraform.TypePlannedChange: EventResourcePlanned,
	terraform.TypeApplyStart:    EventResourceStarted,
	terraform.TypeApplyProgress: EventResourceProgress,
	terraform.TypeApplyComplete: EventResourceDone,
	terraform.TypeApplyErrored:  EventResourceFailed,
}

// relay sends a line of Terraform's.
func (p *reporter) relay(m *terraform.Message) {
	e := Event{Type: EventLog, Time: m.Time, Message: m.Text, Address: m.Address, Action: actionOf(m), ID: m.ID}
	if known, ok := eventTypes[m.Type]; ok {
		e.Type = known
	}
	if m.Diagnostic != nil {
		e.Diagnostic = new(diagnosticOf(m.Diagnostic))
	}
	if e.Type != EventLog || e.Message != "" {
		p.send(e)
	}
}

func diagnosticOf(d *terraform.Diagnostic) Diagnostic {
	return Diagnostic{IsError: d.IsError, Summary: d.Summary, Detail: d.Detail, Address: d.Address, File: d.File, Line: d.Line}
}

// flush waits for the consumers to catch up, unless they stall or stop is closed.
func (p *reporter) flush(stop <-chan struct{}) {
	for _, feed := range []*spool.Feed{p.text, p.events} {
		if feed != nil {
			feed.Flush(stop, p.timeout)
		}
	}
}

// drain delivers what it can, and reports what the consumers missed.
func (p *reporter) drain() (missed error) {
	p.flush(nil)
	for name, feed := range map[string]*spool.Feed{"Output": p.text, "OnEvent": p.events} {
		if feed == nil {
			continue
		}
		if err := feed.Close(); err != nil {
			missed = errors.Join(missed, fmt.Errorf("%s %w", name, err))
		}
	}
	return missed
}
