package holder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// ErrLockMoved means that a finding is out of date before it is made.
var ErrLockMoved = errors.New("the lock changed hands while its holder was judged")

// A Judge asks about the holders of one state's lock.
type Judge struct {
	Session *session.Session
	// Probes are asked besides the process and heartbeat probes.
	Probes       []liveness.Probe
	ProbeTimeout time.Duration
}

// A Finding is what is known of a lock's holder.
type Finding struct {
	// Lock is nil if the state is not locked.
	Lock *statelock.Lock
	// Run is known to have taken the lock. Suspects are that run, or else those that might have.
	Run      *ledger.Attempt
	Suspects []ledger.Attempt
	// The process probe's evidence comes first.
	liveness.Report
}

// JobURL returns a page about the holder, or "".
func (f *Finding) JobURL() (url string) {
	if f.Run != nil && f.Run.Job != nil {
		url = f.Run.Job.URL
	}
	for _, e := range f.Evidence {
		url = cmp.Or(url, e.URL)
	}
	return url
}

// Holder returns what probes are told.
func (f *Finding) Holder(state statelock.State) liveness.Holder {
	h := liveness.Holder{State: state, Lock: *f.Lock}
	if f.Run != nil {
		h.Run = &f.Run.Run
	}
	return h
}

// Current reads the lock and judges its holder.
func (j Judge) Current(ctx context.Context) (*Finding, error) {
	for {
		lock, err := j.Session.Inspect(ctx)
		if err != nil {
			return nil, err
		}
		if finding, err := j.Holder(ctx, lock); !errors.Is(err, ErrLockMoved) {
			return finding, err
		}
	}
}

// Holder judges the holder of lock, which may be nil.
func (j Judge) Holder(ctx context.Context, lock *statelock.Lock) (*Finding, error) {
	f := &Finding{Lock: lock, Report: liveness.Report{Verdict: liveness.Unknown, Evidence: []liveness.Evidence{}}}
	if lock == nil {
		return f, nil
	}
	records, open, err := j.runsAround(ctx, lock)
	if err != nil {
		return nil, err
	}
	probes := append([]liveness.Probe{liveness.ProcessProbe(), liveness.HeartbeatProbe(records.Heartbeat)}, j.Probes...)
	if i := slices.IndexFunc(open, took(lock)); i >= 0 {
		f.Run, f.Suspects = &open[i], open[i:i+1]
		// A record without Beat comes from an earlier release, which took a wrapper's process for Terraform's.
		// So the end of that process proves nothing while a Terraform that fits the lock is alive.
		if f.Run.Beat.IsZero() && proc.ID(f.Run.Terraform).Gone() && j.anotherMayHold(ctx, lock) {
			f.Run = nil
		}
	} else {
		f.Suspects = slices.DeleteFunc(open, func(run ledger.Attempt) bool { return run.LockID != "" || RulesOut(lock, run) })
		if len(f.Suspects) == 1 && j.fitsExactly(lock, f.Suspects[0]) && !j.anotherMayHold(ctx, lock) {
			f.Run = &f.Suspects[0]
		} else {
			for _, run := range f.Suspects {
				probes = append(probes, j.suspectProbe(run))
			}
		}
	}
	f.Report = liveness.Check(ctx, f.Holder(j.Session.State), probes, &liveness.CheckOptions{Timeout: j.ProbeTimeout})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if f.Verdict == liveness.Dead && j.Session.Inspector != nil {
		// A holder that unlocked and exited since we read its lock looks dead too.
		now, err := j.Session.Inspect(ctx)
		if err != nil {
			return nil, err
		}
		if now == nil || now.ID != lock.ID {
			return nil, ErrLockMoved
		}
	}
	return f, nil
}

func took(lock *statelock.Lock) func(ledger.Attempt) bool {
	return func(run ledger.Attempt) bool { return run.LockID != "" && run.LockID == lock.ID }
}

// runsAround returns the state's open runs, or those under its former identity if one of them took the lock.
func (j Judge) runsAround(ctx context.Context, lock *statelock.Lock) (records *ledger.Ledger, open []ledger.Attempt, err error) {
	for _, records = range slices.Backward(j.Session.Ledger.Identities()) {
		if open, err = records.OpenAttempts(ctx); err != nil || slices.ContainsFunc(open, took(lock)) {
			break
		}
	}
	return records, open, err
}

// fitsExactly reports whether lock belongs to a run that died before it could read the lock's ID. Such
// a run has noted a time by which its Terraform had the lock, without having waited for it, and never
// saw Terraform near its end. So a lock that was created just before that time, under the run's name
// and for its operation, is the run's.
func (j Judge) fitsExactly(lock *statelock.Lock, run ledger.Attempt) bool {
	const window = 2 * time.Second
	if run.LockedBy.IsZero() {
		run.LockedBy = WitnessOf(j.Session, run.ID).noted()
	}
	return lock.Who == run.Who && lock.Operation == run.Operation && proc.ID(run.Terraform).Fate() == proc.Exited &&
		lock.Created.After(run.Started) && lock.Created.After(run.LockedBy.Add(-window)) && !lock.Created.Truncate(time.Microsecond).After(run.LockedBy)
}

// anotherMayHold looks on this machine for a live Terraform that fits the lock.
func (j Judge) anotherMayHold(ctx context.Context, lock *statelock.Lock) bool {
	e, err := liveness.ProcessProbe().Probe(ctx, liveness.Holder{State: j.Session.State, Lock: *lock})
	return err != nil || e.Verdict == liveness.Alive
}

// suspectProbe asks about a run that never learned its lock's ID. Such a run can
// show that the holder may be alive, but never that it is dead.
func (j Judge) suspectProbe(run ledger.Attempt) liveness.Probe {
	return liveness.ProbeFunc(func(ctx context.Context, _ liveness.Holder) (liveness.Evidence, error) {
		e := liveness.Evidence{Probe: "run record", Subject: liveness.Process}
		e.Summary = fmt.Sprintf("run %s by %s may have taken this lock, and shows no sign of life", run.ID, run.Who)
		if run.Job != nil {
			e.URL = run.Job.URL
		}
		life, err := LifeOf(ctx, j.Session.Ledger, run)
		if life == Going && err == nil {
			e.Verdict, e.Summary = liveness.Alive, fmt.Sprintf("run %s by %s is under way, and may hold this lock", run.ID, run.Who)
		}
		return e, err
	})
}

// Describe names a lock's holder, on one line that is safe to print.
func Describe(lock *statelock.Lock) string {
	var text string
	switch lock.Operation {
	case statelock.OperationApply:
		text = "an apply"
	case statelock.OperationPlan:
		text = "a plan"
	case "":
		text = "an operation"
	default:
		text = fmt.Sprintf("the operation %.100q", lock.Operation)
	}
	if lock.Who != "" {
		text += fmt.Sprintf(" by %.200s", lock.Who)
	}
	if lock.ID != "" {
		text += fmt.Sprintf(" (ID %.200s)", lock.ID)
	}
	return plain.Line(text)
}
