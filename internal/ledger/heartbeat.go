package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/store"
)

// A run has three records that show it to be alive: its own, its place in the queue and its open attempt.
// Each write is a version in the state's bucket, so while there is an attempt only that one beats. The
// other two name it, and their readers follow the name.
type heartbeat struct {
	mu      sync.Mutex
	attempt string
	// ending is called before the attempt's record closes. It may be nil.
	ending func()
}

func (h *heartbeat) start(attemptID string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attempt = attemptID
}

func (h *heartbeat) stop(attemptID string) {
	h.mu.Lock()
	if h.attempt == attemptID {
		h.attempt = ""
	}
	ending := h.ending
	h.mu.Unlock()
	if ending != nil {
		ending()
	}
}

func (h *heartbeat) onEnding(ending func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ending = ending
}

// Beating returns the ID of the attempt that was opened through this ledger and has not stopped, or "".
func (l *Ledger) Beating() string {
	l.heartbeat.mu.Lock()
	defer l.heartbeat.mu.Unlock()
	return l.heartbeat.attempt
}

// ErrClosed means that an attempt's record is no longer open.
var ErrClosed = errors.New("it has just finished")

// A silence is a heartbeat that was watched, and stood still.
type silence struct {
	beat     int64
	evidence liveness.Evidence
}

// HeartbeatProbe is [liveness.HeartbeatProbe] for this ledger's attempts. A heartbeat only
// rises, so one that is where the last watch left it has been still ever since, and needs no other.
func (l *Ledger) HeartbeatProbe() liveness.Probe {
	return liveness.ProbeFunc(func(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
		if h.Run != nil {
			if evidence, isStill := l.staysSilent(ctx, h.Run.ID); isStill {
				return evidence, nil
			}
		}
		var beats []int64
		evidence, err := liveness.HeartbeatProbe(func(ctx context.Context, id string) (int64, error) {
			beat, err := l.Heartbeat(ctx, id)
			beats = append(beats, beat)
			return beat, err
		}).Probe(ctx, h)
		if err == nil && len(beats) > 0 && evidence.Verdict == liveness.Unknown {
			l.silences.Store(h.Run.ID, silence{beats[0], evidence})
		}
		return evidence, err
	})
}

func (l *Ledger) staysSilent(ctx context.Context, id string) (liveness.Evidence, bool) {
	stored, _ := l.silences.Load(id)
	known, wasSilent := stored.(silence)
	if !wasSilent {
		return liveness.Evidence{}, false
	}
	beat, err := l.Heartbeat(ctx, id)
	return known.evidence, err == nil && beat == known.beat
}

// Heartbeat reads an open attempt's heartbeat.
func (l *Ledger) Heartbeat(ctx context.Context, id string) (int64, error) {
	a, version, err := attemptFormat.Get(ctx, l.store, l.key(openArea, id))
	if err == nil && version == store.Absent {
		err = fmt.Errorf("run %s: %w", id, ErrClosed)
	}
	return a.Heartbeat, err
}

// LastBeat reads when an attempt's heartbeat last rose, on its own clock. It is zero unless the attempt is open.
func (l *Ledger) LastBeat(ctx context.Context, id string) (time.Time, error) {
	a, _, err := attemptFormat.Get(ctx, l.store, l.key(openArea, id))
	return a.LastBeat(), err
}
