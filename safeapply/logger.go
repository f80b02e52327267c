package safeapply

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/statelock"
)

// A logLine is an event, or the end of a run, on its way to [Options.Logger].
type logLine struct {
	Event
	Outcome Outcome `json:"outcome,omitempty"`
	Error   string  `json:"error,omitempty"`
}

// logEnd tells the logger how a run ended. Others learn that from what the call returns.
func (p *reporter) logEnd(result *Result, err error) {
	if p.logger == nil || result == nil && err == nil { // a panic is under way
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	end := endingOf(result, err, p.sent)
	line := logLine{Event: Event{Type: "run_ended", Time: time.Now(), Message: "Run ended.", RunID: p.runID, State: p.state}}
	line.Outcome = end.outcome()
	if err != nil {
		line.Error = err.Error()
	}
	if data, err := json.Marshal(line); err == nil {
		p.logger.Send(append(data, '\n'))
	}
}

func (c *call) announceHold(placed ledger.Hold) {
	hold := holdOf(placed)
	hold.Reason = c.session.Redact(hold.Reason)
	c.out.send(Event{Type: EventHoldPlaced, Time: time.Now(), Hold: &hold})
}

// logEvent calls the handler itself, so that a record keeps its event's time however long it waited.
func (r *Runner) logEvent(data []byte) error {
	var line logLine
	if err := json.Unmarshal(data, &line); err != nil {
		return err
	}
	ctx := context.Background()
	handler := r.opts.Logger.Handler()
	if !handler.Enabled(ctx, line.level()) {
		return nil
	}
	record := slog.NewRecord(line.Time, line.level(), line.text(), 0)
	add := func(name, value string) {
		if value != "" {
			record.AddAttrs(slog.String(name, value))
		}
	}
	add("event", string(line.Type))
	add("run_id", line.RunID)
	if line.State != (statelock.State{}) {
		add("state", line.State.String())
	}
	add("actor", r.actor())
	add("change", r.opts.Change)
	add("phase", string(line.Phase))
	add("address", line.Address)
	add("action", string(line.Action))
	add("outcome", string(line.Outcome))
	add("error", line.Error)
	if line.Hold != nil {
		add("hold_id", line.Hold.ID)
		add("cause", string(line.Hold.Cause))
	}
	if line.Type == EventPhaseEnded {
		record.AddAttrs(slog.Duration("took", line.Took))
	}
	var labels []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(r.opts.Labels)) {
		labels = append(labels, slog.String(name, r.opts.Labels[name]))
	}
	record.AddAttrs(slog.GroupAttrs("labels", labels...))
	return handler.Handle(ctx, record)
}

func (l *logLine) text() string {
	switch {
	case l.Hold != nil:
		return "Applies are on hold: " + l.Hold.String() + "."
	case l.Type == EventPhaseStarted:
		return "Phase started."
	case l.Type == EventPhaseEnded:
		return "Phase ended."
	}
	return strings.TrimPrefix(strings.TrimPrefix(l.Message, "tfsafe: "), "WARNING: ")
}

var eventLevels = map[EventType]slog.Level{
	EventLog: slog.LevelDebug, EventResourceProgress: slog.LevelDebug, EventPhaseStarted: slog.LevelDebug, EventPhaseEnded: slog.LevelDebug,
	EventWarning: slog.LevelWarn, EventDiagnostic: slog.LevelWarn, EventReclaimed: slog.LevelWarn, EventHoldPlaced: slog.LevelWarn,
	EventResourceFailed: slog.LevelError, EventLockLost: slog.LevelError,
}

func (l *logLine) level() slog.Level {
	switch {
	case l.Outcome == Refused, l.Outcome == Interrupted:
		return slog.LevelWarn
	case l.Error != "", l.Diagnostic != nil && l.Diagnostic.IsError, l.Hold != nil && l.Hold.Cause != HoldManual:
		return slog.LevelError
	}
	return eventLevels[l.Type] // the rest are at the zero level, which is info
}
