// Package holder ties locks to attempts, judges whether those are alive, and
// is the only code that removes a lock.
package holder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

const inspectTimeout = 30 * time.Second

// ErrLockMoved means that a finding is out of date before it is made.
var ErrLockMoved = errors.New("the lock changed hands while its holder was judged")

// A Judge asks about the holders of one state's lock.
type Judge struct {
	State  statelock.State
	Ledger *ledger.Ledger
	// Inspector is nil if the lock cannot be read.
	Inspector statelock.Inspector
	// Probes are asked besides the process and heartbeat probes.
	Probes       []liveness.Probe
	ProbeTimeout time.Duration
	// StoreName is what a signature calls the ledger's store.
	StoreName string
	// LocalDir is where this machine keeps files for that store. It may be empty.
	LocalDir string
	Warn     func(format string, args ...any)
}

// A Finding is what is known of a lock's holder.
type Finding struct {
	// Lock is nil if the state is not locked.
	Lock *statelock.Lock
	// Attempt is known to have taken the lock. Suspects are that attempt, or else those that might have.
	Attempt  *ledger.Attempt
	Suspects []ledger.Attempt
	// The process probe's evidence comes first.
	liveness.Report
}

// JobURL returns a page about the holder, or "".
func (f *Finding) JobURL() (url string) {
	if f.Attempt != nil && f.Attempt.Job != nil {
		url = f.Attempt.Job.URL
	}
	for _, e := range f.Evidence {
		url = cmp.Or(url, e.URL)
	}
	return url
}

// Holder returns what probes are told.
func (f *Finding) Holder(state statelock.State) liveness.Holder {
	h := liveness.Holder{State: state, Lock: *f.Lock}
	if f.Attempt != nil {
		h.Run = &f.Attempt.Run
	}
	return h
}

// Inspect reads the lock, within a deadline. There must be an inspector.
func (j Judge) Inspect(ctx context.Context) (*statelock.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	lock, err := j.Inspector.Inspect(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the lock of %s: %w", j.State, err)
	}
	return lock, nil
}

// Current reads the lock and judges its holder.
func (j Judge) Current(ctx context.Context) (*Finding, error) {
	for {
		lock, err := j.Inspect(ctx)
		if err != nil {
			return nil, err
		}
		finding, err := j.Holder(ctx, lock)
		if !errors.Is(err, ErrLockMoved) {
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
	records, suspects, err := j.suspects(ctx, lock)
	if err != nil {
		return nil, err
	}
	f.Suspects = suspects
	probes := append([]liveness.Probe{liveness.ProcessProbe(), records.HeartbeatProbe()}, j.Probes...)
	if len(suspects) == 1 && j.isProven(ctx, lock, suspects[0]) {
		f.Attempt = &suspects[0]
	} else {
		for _, suspect := range suspects {
			probes = append(probes, j.suspectProbe(suspect))
		}
	}

	f.Report = liveness.Check(ctx, f.Holder(j.State), probes, &liveness.CheckOptions{Timeout: j.ProbeTimeout})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if f.Verdict != liveness.Dead || j.Inspector == nil {
		return f, nil
	}
	// A holder that unlocked and exited since we read its lock looks dead too.
	if err := j.Confirm(ctx, lock); err != nil {
		return nil, err
	}
	return f, nil
}

// Confirm reads the lock again, and returns [ErrLockMoved] if it has gone or is another. There must be an inspector.
func (j Judge) Confirm(ctx context.Context, lock *statelock.Lock) error {
	now, err := j.Inspect(ctx)
	if err == nil && (now == nil || now.ID != lock.ID) {
		return ErrLockMoved
	}
	return err
}

// suspects returns the open attempt whose record has the lock's ID, even under the
// state's former identity, or else all that might have taken the lock.
func (j Judge) suspects(ctx context.Context, lock *statelock.Lock) (records *ledger.Ledger, open []ledger.Attempt, err error) {
	for _, records = range slices.Backward(j.Ledger.Identities()) {
		open, err = records.OpenAttempts(ctx)
		if err != nil {
			return nil, nil, err
		}
		for i, a := range open {
			if a.LockedBy.IsZero() {
				open[i].LockedBy = j.Witness(a.ID).noted()
			}
		}
		open = slices.DeleteFunc(open, func(a ledger.Attempt) bool { return Match(lock, a, time.Time{}) == No })
		if i := slices.IndexFunc(open, func(a ledger.Attempt) bool { return a.LockID != "" }); i >= 0 {
			return records, open[i : i+1], nil
		}
	}
	return records, open, nil
}

// isProven reports whether the lock's only suspect is its holder.
func (j Judge) isProven(ctx context.Context, lock *statelock.Lock, a ledger.Attempt) bool {
	terraform := proc.ID(a.Terraform)
	switch {
	case Match(lock, a, time.Time{}) != Yes:
		return false
	case a.LockID == "":
		return terraform.Fate() == proc.Exited && !j.AnotherMayHold(ctx, lock, proc.ID{})
	// A stored record without Beat may name a wrapper's process as Terraform's. So the end
	// of that process proves nothing while a Terraform that fits the lock is alive.
	case a.Beat.IsZero() && terraform.Gone():
		return !j.AnotherMayHold(ctx, lock, proc.ID{})
	}
	return true
}

// AnotherMayHold looks on this machine for a live Terraform that fits the lock, other than the one given.
func (j Judge) AnotherMayHold(ctx context.Context, lock *statelock.Lock, than proc.ID) bool {
	other, err := lockers.Find(ctx, j.State, lock, than.PID)
	return err != nil || other != nil
}

// suspectProbe asks about an attempt that is not proven to have the lock. Such an
// attempt can show that the holder may be alive, but never that it is dead.
func (j Judge) suspectProbe(a ledger.Attempt) liveness.Probe {
	return liveness.ProbeFunc(func(ctx context.Context, _ liveness.Holder) (liveness.Evidence, error) {
		e := liveness.Evidence{Probe: "run record", Subject: liveness.Process}
		e.Summary = fmt.Sprintf("run %s by %s may have taken this lock, and shows no sign of life", a.ID, a.Who)
		if a.Job != nil {
			e.URL = a.Job.URL
		}
		life, err := LifeOf(ctx, j.Ledger, a)
		if life == Active && err == nil {
			e.Verdict = liveness.Alive
			e.Summary = fmt.Sprintf("run %s by %s is under way, and may hold this lock", a.ID, a.Who)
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
