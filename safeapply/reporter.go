package safeapply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/spool"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// A reporter feeds the caller's writer and callback, and never waits for them.
// It is safe for concurrent use.
type reporter struct {
	// Each is nil if nobody listens. log is a supervisor's file.
	text, events, logger, log *spool.Feed
	timeout                   time.Duration
	// hushInitAdvice is set while we would run init ourselves, if Terraform asks for it.
	hushInitAdvice atomic.Bool
	runID          string
	keepsLog       bool
	// opening holds the first lines of the text, which an apply does not repeat after its plan.
	opening    *sync.Map
	sawVersion atomic.Bool
	// quiet leaves out how the call is set up.
	quiet bool

	mu         sync.Mutex
	layout     *layout
	state      statelock.State
	sent       int64
	phase      Phase
	phaseBegan time.Time
	// usual is how long a phase may or should take, and summary what the next apply does.
	usual   map[Phase]time.Duration
	summary *Summary
	listing *ledger.Tracker
	// early are the events that await a listing.
	early []json.RawMessage
}

func (r *Runner) newReporter() *reporter {
	p := &reporter{timeout: r.opts.OutputTimeout, opening: new(sync.Map), quiet: r.isDropIn()}
	if r.opts.Output != nil {
		p.text = spool.NewFeed(func(line []byte) error {
			r.writing.Lock()
			defer r.writing.Unlock()
			_, err := r.opts.Output.Write(line)
			return err
		})
		p.layout = r.newLayout(p.text)
	}
	if r.opts.Logger != nil {
		p.logger = spool.NewFeed(r.logEvent)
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
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sendLocked(e)
}

// sendOpening is send for what a call says as it starts. Each call's events
// stand alone, but its text may follow that of a call that said the same.
func (p *reporter) sendOpening(e Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, repeated := p.opening.LoadOrStore(e.Message, true); !repeated {
		p.print(e.Message)
	}
	p.publish(e)
}

func (p *reporter) sendLocked(e Event) {
	p.print(e.Message)
	p.publish(e)
}

func (p *reporter) print(text string) {
	if p.text == nil || text == "" {
		return
	}
	for line := range strings.Lines(text + "\n") {
		p.text.Send([]byte(line))
	}
}

func (p *reporter) publish(e Event) {
	p.sent++
	e.RunID = p.runID
	e.State = p.state
	e.Seq = p.sent
	e.Phase = p.phase
	if p.events == nil && p.logger == nil && p.log == nil && !p.keepsLog {
		return
	}
	// As JSON, a backlog of events can wait on disk.
	data, err := json.Marshal(e)
	if err != nil {
		return
	}
	line := append(slices.Clip(data), '\n')
	for _, feed := range []*spool.Feed{p.log, p.events, p.logger} {
		if feed != nil {
			feed.Send(line)
		}
	}
	if p.listing != nil {
		p.listing.Log(data)
	} else if p.keepsLog {
		p.early = append(p.early, data)
	}
}

func (p *reporter) setState(state statelock.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
}

// reportTo has the run's phases and its log, from the first event, kept in the store.
func (p *reporter) reportTo(listing *ledger.Tracker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range p.early {
		listing.Log(event)
	}
	p.listing = listing
	p.early = nil
}

func (p *reporter) count() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent
}

// enter ends the phase that a listed run is in, and starts the next, which may be "" for none.
func (p *reporter) enter(next Phase) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next == p.phase || p.listing == nil {
		return
	}
	now := time.Now()
	ended := p.phase
	took := now.Sub(p.phaseBegan)
	if ended != "" {
		p.sendLocked(Event{Type: EventPhaseEnded, Time: now, Took: took})
	}
	p.phase = next
	p.phaseBegan = now
	started := Event{Type: EventPhaseStarted, Time: now}
	if p.usual[next] > 0 {
		started.Due = now.Add(p.usual[next]).UTC()
	}
	if next == PhaseApplying {
		started.Summary = p.summary
	}
	if next != "" {
		p.sendLocked(started)
	}
	p.listing.Update(func(c *ledger.Run) {
		c.Phase = string(next)
		c.Due = started.Due
		if ended != "" {
			c.Phases[string(ended)] += took
		}
	})
}

// expect says what the run will apply.
func (p *reporter) expect(summary *Summary) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.summary = summary
}

// movedUp starts the timeout again, since each run ahead in the queue has one.
func (p *reporter) movedUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if timeout := p.usual[PhaseQueued]; p.listing != nil && timeout > 0 {
		p.listing.Update(func(c *ledger.Run) { c.Due = time.Now().Add(timeout).UTC() })
	}
}

// announce sends an event of tfsafe's own.
func (p *reporter) announce(e Event, text string) { p.send(inOurWords(e, text)) }

// introduce sends a notice or a warning about how the call is set up.
func (p *reporter) introduce(kind EventType, format string, args ...any) {
	if p.quiet && kind == EventNotice {
		return
	}
	if kind == EventWarning {
		format = "WARNING: " + format
	}
	p.sendOpening(inOurWords(Event{Type: kind}, fmt.Sprintf(format, args...)))
}

func inOurWords(e Event, text string) Event {
	e.Time = time.Now()
	e.Message = "tfsafe: " + plain.Line(text)
	return e
}

// Notice says something in passing.
func (p *reporter) Notice(format string, args ...any) {
	p.announce(Event{Type: EventNotice}, fmt.Sprintf(format, args...))
}

// Warn says what a person should look into.
func (p *reporter) Warn(format string, args ...any) {
	p.announce(Event{Type: EventWarning}, "WARNING: "+fmt.Sprintf(format, args...))
}

var eventTypes = map[tfmsg.MessageType]EventType{
	tfmsg.TypeDiagnostic:     EventDiagnostic,
	tfmsg.TypeDrift:          EventResourceDrifted,
	tfmsg.TypePlannedChange:  EventResourcePlanned,
	tfmsg.TypeApplyStart:     EventResourceStarted,
	tfmsg.TypeApplyProgress:  EventResourceProgress,
	tfmsg.TypeApplyComplete:  EventResourceDone,
	tfmsg.TypeApplyErrored:   EventResourceFailed,
	tfmsg.TypePlannedAction:  EventResourcePlanned,
	tfmsg.TypeActionStart:    EventResourceStarted,
	tfmsg.TypeActionComplete: EventResourceDone,
	tfmsg.TypeActionErrored:  EventResourceFailed,
}

// Relay sends a line of Terraform's.
func (p *reporter) Relay(m *tfmsg.Message) {
	if m.Diagnostic != nil && p.hushInitAdvice.Load() && outcome.RefusalIn(*m.Diagnostic) == outcome.NotInstalled {
		return
	}
	laidOut := p.layOut(m)
	if m.Command == "apply" && m.Type == tfmsg.TypePlannedChange {
		return // an apply starts by repeating its plan
	}
	e := Event{Type: EventLog, Time: m.Time, Message: m.Text, Address: m.Address, Action: Action(m.Action), ID: m.ID}
	if known, ok := eventTypes[m.Type]; ok {
		e.Type = known
	}
	if m.Diagnostic != nil {
		e.Diagnostic = new(diagnosticOf(m.Diagnostic))
	}
	switch {
	case m.Type == tfmsg.TypeVersion:
		if !p.sawVersion.Swap(true) {
			p.sendOpening(e)
		}
	case e.Type == EventLog && e.Message == "":
	case laidOut:
		p.sendUnprinted(e)
	default:
		p.send(e)
	}
}

func diagnosticOf(d *tfmsg.Diagnostic) Diagnostic {
	return Diagnostic{IsError: d.IsError, Summary: d.Summary, Detail: d.Detail, Address: d.Address, File: d.File, Line: d.Line}
}

// briefFlush is as long as a slow consumer may delay an approval or a stop.
const briefFlush = 2 * time.Second

// flush waits for the consumers to catch up, for at most limit in all.
func (p *reporter) flush(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, feed := range []*spool.Feed{p.log, p.text, p.events, p.logger} {
		if feed != nil {
			feed.Flush(ctx)
		}
	}
}

// drain delivers what it can, and reports what the consumers missed.
func (p *reporter) drain(ctx context.Context) (missed error) {
	ctx, cancel := background.WithGrace(ctx, briefFlush)
	defer cancel()
	p.flush(ctx, p.timeout)
	for name, feed := range map[string]*spool.Feed{"Output": p.text, "OnEvent": p.events, "Logger": p.logger, "the log": p.log} {
		if feed == nil {
			continue
		}
		if err := feed.Close(); err != nil {
			missed = errors.Join(missed, fmt.Errorf("%s %w", name, err))
		}
	}
	return missed
}
