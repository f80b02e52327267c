package safeapply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/tfsafe/tfsafe/internal/ledger"
)

// Events yields the run's events whose Seq is above after, as they happen, until
// the run ends. Pass 0 for all, or the highest Seq seen to carry on with none lost
// or repeated. An error is the last thing yielded, and is never the run's own.
//
// The events are on the machine of a run's supervisor, and in the store with
// [Options.StoreLog]. Where neither is to be had, notices of progress replace
// them. A warning replaces any events that were not kept. Those have a Seq of 0.
func (h *Handle) Events(ctx context.Context, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f := &follower{Handle: h, last: after, yield: yield}
		follow := f.followStore
		if h.log.Exists() {
			follow = f.followLocal
		}
		end, err := follow(ctx)
		switch {
		case f.stopped:
		case err != nil:
			yield(Event{}, err)
		case end != nil:
			f.skipTo(end.Events)
		}
	}
}

// A follower is one pass over a run's events.
type follower struct {
	*Handle
	last    int64
	yield   func(Event, error) bool
	stopped bool
}

var errStopped = errors.New("nobody is following")

func (f *follower) followLocal(ctx context.Context) (*ending, error) {
	if err := f.log.Follow(ctx, f.take); err != nil {
		return nil, err
	}
	end, _ := decodeEnding(f.log.Ending())
	return end, nil
}

func (f *follower) followStore(ctx context.Context) (*ending, error) {
	rec, err := f.read(ctx)
	switch {
	case err != nil:
		return nil, err
	case !rec.HasLog:
		return nil, f.followProgress(ctx)
	}
	log := &ledger.LogReader{Ledger: f.call.session.Ledger, RunID: f.id}
	// A run writes its last event before it records its end. So a log that is read after the end is whole.
	return f.poll(ctx, func(RunInfo) error {
		for {
			events, err := log.Next(ctx)
			if len(events) == 0 {
				return err
			}
			for _, line := range events {
				if !f.take(line) {
					return errStopped
				}
			}
		}
	})
}

func (f *follower) followProgress(ctx context.Context) error {
	f.remark(Event{Type: EventNotice}, "The log of this run is not in the store, so only its progress is shown.")
	var shown string
	_, err := f.poll(ctx, func(info RunInfo) error {
		text, step := string(info.Phase), string(info.Phase)
		if p := info.Progress; p != nil {
			text, step = text+": "+p.String(), fmt.Sprint(p.Done, p.Working) // which leaves out the time that has passed
		}
		if step != shown && text != "" {
			shown = step
			f.remark(Event{Type: EventNotice, Phase: info.Phase, Due: info.Due, Progress: info.Progress}, "The run is "+text+".")
		}
		if f.stopped {
			return errStopped
		}
		return nil
	})
	return err
}

// take passes over a line that is no event, such as one that a full disk tore.
func (f *follower) take(line []byte) bool {
	var e Event
	if json.Unmarshal(line, &e) == nil && e.Seq > f.last {
		f.skipTo(e.Seq - 1)
		f.last = e.Seq
		f.send(e)
	}
	return !f.stopped
}

func (f *follower) skipTo(seq int64) {
	if seq > f.last {
		f.remark(Event{Type: EventWarning},
			fmt.Sprintf("WARNING: Events %d to %d were not kept: the log was full, pruned or could not be written.", f.last+1, seq))
	}
}

func (f *follower) remark(e Event, text string) {
	e.RunID = f.id
	e.State = f.state
	f.send(inOurWords(e, text))
}

func (f *follower) send(e Event) { f.stopped = f.stopped || !f.yield(e, nil) }
