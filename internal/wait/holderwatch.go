package wait

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// processInterval is how often a waiter looks at this machine's processes, which takes no request.
	processInterval = 500 * time.Millisecond
	// Some probes have rate limits, so the pause between rounds of probes grows to maxProbeInterval.
	maxProbeInterval = 15 * time.Second
	// reminderInterval keeps a long wait from looking like a hang.
	reminderInterval = time.Minute
)

// A holderWatch reports on the holder that a run waits for. It works in the
// background, so that a slow probe never delays the start.
type holderWatch struct {
	judge    holder.Judge
	listener Listener
	lockID   string
	dead     chan *holder.Finding
	end      func()
}

// follow watches lock, if that is not the one it watches already. If the caller
// would act on a death, the channel delivers once when the holder is proven dead.
// Otherwise the findings are only shown, so the probes are asked less often.
func (w *holderWatch) follow(ctx context.Context, lock *statelock.Lock, wouldAct bool) <-chan *holder.Finding {
	if lock != nil && w.end != nil && lock.ID == w.lockID {
		return w.dead
	}
	w.stop()
	if lock == nil {
		return nil
	}
	dead := make(chan *holder.Finding, 1)
	slowest := reminderInterval
	w.lockID = lock.ID
	w.dead = nil
	if wouldAct {
		w.dead = dead
		slowest = maxProbeInterval
	}
	w.end = background.Start(ctx, func(ctx context.Context) { w.report(ctx, lock, slowest, dead) })
	return w.dead
}

func (w *holderWatch) stop() {
	if w.end != nil {
		w.end()
		w.end = nil
	}
}

func (w *holderWatch) report(ctx context.Context, lock *statelock.Lock, slowest time.Duration, dead chan<- *holder.Finding) {
	// Probes can take seconds, and the wait should show at once.
	w.listener.Notice("Waiting for the lock of %s. Checking whether it is alive.", holder.Describe(lock))
	var said string
	var saidAt time.Time
	for interval := time.Second; ; interval = min(2*interval, slowest) {
		subject := liveness.Holder{State: w.judge.State, Lock: *lock}
		var process liveness.Verdict
		finding, err := w.judge.Holder(ctx, lock)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, holder.ErrLockMoved):
		case err != nil:
			if said != "failure" {
				said = "failure"
				w.listener.Warn("Could not check the lock's holder: %v", err)
			}
		default:
			subject = finding.Holder(subject.State)
			process = finding.Evidence[0].Verdict
			if gist := gistOf(finding); gist != said || time.Since(saidAt) >= reminderInterval {
				said = gist
				saidAt = time.Now()
				w.listener.Waiting(ctx, finding)
			}
			if finding.Verdict == liveness.Dead {
				dead <- finding
				return
			}
		}
		if !awaitProcessChange(ctx, subject, process, interval) {
			return
		}
	}
}

// gistOf sums up a finding without what changes with time alone, so that only news is reported.
func gistOf(finding *holder.Finding) string {
	gist := fmt.Sprint(finding.Verdict, finding.JobURL(), finding.Attempt != nil)
	for _, e := range finding.Evidence {
		gist += " " + string(e.Verdict)
	}
	return gist
}

// awaitProcessChange returns after limit, or sooner if the process probe stops
// giving the verdict it gave before. It returns false if ctx ends.
func awaitProcessChange(ctx context.Context, subject liveness.Holder, before liveness.Verdict, limit time.Duration) bool {
	for waited := time.Duration(0); waited < limit; waited += processInterval {
		if !background.Sleep(ctx, processInterval) {
			return false
		}
		if e, err := liveness.ProcessProbe().Probe(ctx, subject); err == nil && before != "" && e.Verdict != before {
			break
		}
	}
	return true
}
