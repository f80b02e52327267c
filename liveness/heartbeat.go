package liveness

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/proc"
)

// HeartbeatInterval is how often a run raises its [Run.Heartbeat]. Each rise is a write, often to a
// versioned bucket.
const HeartbeatInterval = 5 * time.Second

const (
	// heartbeatWatch allows for one beat that is lost.
	heartbeatWatch = 2*HeartbeatInterval + time.Second
	heartbeatPoll  = time.Second
)

// HeartbeatProbe returns a probe that watches a run's heartbeat, through read,
// on our own clock. It compares no clocks between machines. A heartbeat that advances,
// which takes up to six seconds, is Alive. One that stands still for eleven is Unknown,
// never Dead: the holder may be paused, or cut off from the store.
func HeartbeatProbe(read func(ctx context.Context, runID string) (int64, error)) Probe {
	return ProbeFunc(func(ctx context.Context, h Holder) (Evidence, error) {
		e, err := watchHeartbeat(ctx, h.Run, read)
		e.Probe = "heartbeat"
		return e, err
	})
}

func watchHeartbeat(ctx context.Context, run *Run, read func(context.Context, string) (int64, error)) (Evidence, error) {
	switch {
	case run == nil:
		return found(Unknown, "no run record in this store names the lock"), nil
	case !run.Ended.IsZero():
		return found(Unknown, "run %s has ended", run.ID), nil
	case proc.ID(run.Terraform).Fate() != proc.OutOfSight:
		return found(Unknown, "not needed, since run %s is on this machine", run.ID), nil
	}
	first, err := read(ctx, run.ID)
	// Only a read that began after the watch was over shows stillness, however slow the reads are.
	deadline := time.Now().Add(heartbeatWatch)
	for isLast := false; err == nil && !isLast; {
		select {
		case <-ctx.Done():
			return Evidence{}, ctx.Err()
		case <-time.After(heartbeatPoll):
		}
		isLast = !time.Now().Before(deadline)
		var latest int64
		latest, err = read(ctx, run.ID)
		if err == nil && latest != first {
			return found(Alive, "the heartbeat of run %s is advancing", run.ID), nil
		}
	}
	return found(Unknown, "the heartbeat of run %s stood still for %s; it may be dead, paused or cut off", run.ID, heartbeatWatch), err
}
