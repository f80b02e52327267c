package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

const inspectTimeout = 30 * time.Second

var errLockMoved = errors.New("the lock changed hands while its holder was judged")

func (s *session) inspect(ctx context.Context) (*statelock.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	lock, err := s.inspector.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	return lock, nil
}

// judge asks the probes about the holder of lock, which may be nil. The process
// probe's evidence comes first.
func (s *session) judge(ctx context.Context, lock *statelock.Lock) (*Status, error) {
	status := &Status{
		State: s.state, Locked: lock != nil, Lock: lock, Verdict: liveness.Unknown, Typical: s.usual.Typical, Longest: s.usual.Longest,
		Evidence: []liveness.Evidence{}, Holds: []Hold{}, Queue: []QueueEntry{},
	}
	if lock == nil {
		return status, nil
	}
	open, err := s.ledger.OpenRuns(ctx)
	if err != nil {
		return nil, err
	}
	probes := append([]liveness.Probe{liveness.ProcessProbe(), liveness.HeartbeatProbe(s.ledger.Heartbeat)}, s.opts.Probes...)
	if i := slices.IndexFunc(open, func(run ledger.Run) bool { return run.LockID != "" && run.LockID == lock.ID }); i >= 0 {
		status.Run, status.suspects = &open[i].Run, open[i:i+1]
	} else {
		status.suspects = slices.DeleteFunc(open, func(run ledger.Run) bool { return run.LockID != "" || rulesOut(lock, run) })
		for _, run := range status.suspects {
			probes = append(probes, s.suspectProbe(run))
		}
	}
	holder := liveness.Holder{State: s.state, Lock: *lock, Run: status.Run}
	report := liveness.Check(ctx, holder, probes, &liveness.CheckOptions{Timeout: s.opts.ProbeTimeout})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	status.Verdict, status.Evidence = report.Verdict, report.Evidence
	s.describe(status)
	if status.Verdict == liveness.Dead && s.inspector != nil {
		// A holder that unlocked and exited since we read its lock looks dead too.
		now, err := s.inspect(ctx)
		if err != nil {
			return nil, err
		}
		if now == nil || now.ID != lock.ID {
			return nil, errLockMoved
		}
	}
	return status, nil
}

func (s *session) describe(status *Status) {
	if status.Run != nil && status.Run.Job != nil {
		status.JobURL = status.Run.Job.URL
	}
	for _, e := range status.Evidence {
		status.JobURL = cmp.Or(status.JobURL, e.URL)
	}
	if lock := status.Lock; lock.Operation == statelock.OperationApply && !lock.Created.IsZero() && status.Verdict != liveness.Dead {
		status.Remaining, _ = s.usual.Remaining(time.Since(lock.Created))
	}
}

// rulesOut is true if the record shows that run did not take lock.
func rulesOut(lock *statelock.Lock, run ledger.Run) bool {
	switch {
	case lock.Operation == "":
		return false // not Terraform's own record, so its other fields may mean anything
	case lock.Operation != run.Operation:
		return true
	case lock.Who == run.Who:
		return !lock.Created.IsZero() && lock.Created.Before(run.Started.Truncate(time.Second)) // one machine, one clock
	}
	return strings.Contains(lock.Who, "@")
}

// suspectProbe asks about a run that never learned its lock's ID. Such a run can
// show that the holder may be alive, but never that it is dead.
func (s *session) suspectProbe(run ledger.Run) liveness.Probe {
	return liveness.ProbeFunc(func(ctx context.Context, _ liveness.Holder) (liveness.Evidence, error) {
		e := liveness.Evidence{Probe: "run record", Subject: liveness.Process}
		e.Summary = fmt.Sprintf("run %s by %s may have taken this lock, and shows no sign of life", run.ID, run.Who)
		if run.Job != nil {
			e.URL = run.Job.URL
		}
		active, err := s.ledger.Active(ctx, run)
		if active {
			e.Verdict, e.Summary = liveness.Alive, fmt.Sprintf("run %s by %s is under way, and may hold this lock", run.ID, run.Who)
		}
		return e, err
	})
}
