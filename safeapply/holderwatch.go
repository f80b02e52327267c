package safeapply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// glancePace is how often a waiter looks at this machine's processes, which is free.
	glancePace = 500 * time.Millisecond
	// slowestProbePace is what the pace of all probes grows to. Some have rate limits.
	slowestProbePace = 15 * time.Second
	// reminderPace keeps a long wait from looking like a hang.
	reminderPace = time.Minute
)

// A holderWatch reports on the holder that a call waits for. It works in the
// background, so that a slow probe never delays the start.
type holderWatch struct {
	s      *session
	lockID string
	dead   chan *Status
	end    func()
}

// follow watches lock, if that is not the one it watches already. The channel
// delivers once if the holder is proven dead.
func (w *holderWatch) follow(ctx context.Context, lock *statelock.Lock) <-chan *Status {
	if lock != nil && w.end != nil && lock.ID == w.lockID {
		return w.dead
	}
	if w.stop(); lock == nil {
		return nil
	}
	dead := make(chan *Status, 1)
	w.lockID, w.dead = lock.ID, dead
	w.end = background(ctx, func(ctx context.Context) { w.s.watchHolder(ctx, lock, dead) })
	return dead
}

func (w *holderWatch) stop() {
	if w.end != nil {
		w.end()
		w.end = nil
	}
}

func (s *session) watchHolder(ctx context.Context, lock *statelock.Lock, dead chan<- *Status) {
	// Probes can take seconds, and the wait should show at once.
	s.notice("Waiting for the lock of %s. Checking whether it is alive.", describeLock(lock))
	var said string
	var saidAt time.Time
	for pace := time.Second; ; pace = min(2*pace, slowestProbePace) {
		holder, process := liveness.Holder{State: s.state, Lock: *lock}, liveness.Verdict("")
		status, err := s.judge(ctx, lock)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errLockMoved):
		case err != nil:
			if said != "failure" {
				said = "failure"
				s.warn("Could not check the lock's holder: %v", err)
			}
		default:
			holder.Run, process = status.Run, status.Evidence[0].Verdict
			if gist := gistOf(status); gist != said || time.Since(saidAt) > reminderPace {
				said, saidAt = gist, time.Now()
				s.announce(Event{Type: EventWaiting, Status: status}, "Waiting: "+status.String()+".")
			}
			if status.Verdict == liveness.Dead {
				dead <- status
				return
			}
		}
		if !awaitProcessChange(ctx, holder, process, pace) {
			return
		}
	}
}

// gistOf leaves out what changes with time alone.
func gistOf(status *Status) string {
	gist := fmt.Sprint(status.Verdict, status.JobURL, status.Run != nil)
	for _, e := range status.Evidence {
		gist += " " + string(e.Verdict)
	}
	return gist
}

// awaitProcessChange returns after limit, or sooner if the process probe stops
// giving the verdict it gave before. It returns false if ctx ends.
func awaitProcessChange(ctx context.Context, holder liveness.Holder, before liveness.Verdict, limit time.Duration) bool {
	for waited := time.Duration(0); waited < limit; waited += glancePace {
		if !sleep(ctx, glancePace) {
			return false
		}
		if e, err := liveness.ProcessProbe().Probe(ctx, holder); err == nil && before != "" && e.Verdict != before {
			break
		}
	}
	return true
}
