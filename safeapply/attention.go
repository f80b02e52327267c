package safeapply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
)

// An Attention is a reason for someone to look at a state. [Runner.Status] says what to do.
type Attention struct {
	Kind AttentionKind `json:"kind"`
	// Message is one line that is safe to print.
	Message string `json:"message"`
	// Since is when the hold was placed, the run was last heard from, or the timeout passed.
	Since  time.Time `json:"since"`
	RunID  string    `json:"run_id,omitempty"`
	HoldID string    `json:"hold_id,omitempty"`
}

// An AttentionKind says what an [Attention] is about. Later releases may add more.
type AttentionKind string

// The kinds.
const (
	AttentionHold AttentionKind = "hold"
	// AttentionDeadRun is a run that is known to be over, and left work unsaved, a lock, or its apply undone.
	AttentionDeadRun AttentionKind = "dead_run"
	// AttentionSilentRun is one whose heartbeat is over a minute old. It may be dead, paused or cut off from the store.
	AttentionSilentRun AttentionKind = "silent_run"
	// AttentionLongWait is a run that has waited for longer than its lock timeout.
	AttentionLongWait AttentionKind = "long_wait"
)

// recentRuns is how far back runs are read that have no Terraform running. One that died then left nothing to clean up.
const recentRuns = 24 * time.Hour

// A survey finds what needs attention in one state's records.
type survey struct {
	records   *ledger.Ledger
	backend   statelock.BackendType
	lastApply time.Time

	found []Attention
	// moved is the reason of the hold that was left when the records moved.
	moved string
}

func (s *survey) add(a Attention, format string, args ...any) {
	a.Message = plain.Line(fmt.Sprintf(format, args...))
	s.found = append(s.found, a)
}

// run reads attempts before holds, since an attempt places its hold before it closes.
func (s *survey) run(ctx context.Context, listing ledger.Listing) error {
	runs, runsErr := s.records.ListedRuns(ctx, listing, time.Now().Add(-recentRuns))
	open, openErr := s.records.ListedAttempts(ctx, listing)
	holds, holdsErr := s.records.Holds(ctx)
	for _, h := range holds {
		if h.ID == ledger.MovedHoldID {
			s.moved = plain.Line(h.Reason)
		}
		s.add(Attention{Kind: AttentionHold, Since: h.Since, RunID: h.RunID, HoldID: h.ID}, "on hold: %s", holdOf(h))
	}
	err := cmp.Or(runsErr, openErr, holdsErr)
	for _, a := range open {
		if !slices.ContainsFunc(holds, func(h ledger.Hold) bool { return h.RunID == a.ID }) {
			err = cmp.Or(err, s.checkAttempt(ctx, a))
		}
	}
	for _, run := range runs {
		if !slices.ContainsFunc(open, func(a ledger.Attempt) bool { return ledger.RunOf(a.ID) == run.ID }) {
			err = cmp.Or(err, s.checkRun(ctx, run))
		}
	}
	return err
}

func (s *survey) checkAttempt(ctx context.Context, a ledger.Attempt) error {
	if a.Finished.IsZero() && time.Since(a.LastBeat()) <= silence && !proc.ID(a.Supervisor).Gone() {
		return nil
	}
	left, err := s.leftBy(ctx, a)
	if left == "" || err != nil {
		return err
	}
	life, err := holder.LifeOf(ctx, s.records, a) // which does not trust the other machine's clock
	found := Attention{Since: a.LastBeat(), RunID: ledger.RunOf(a.ID)}
	switch {
	case err != nil:
	case life == holder.Over:
		found.Kind = AttentionDeadRun
		s.add(found, "run %s by %s is dead, and %s", found.RunID, a.Who, left)
	case life == holder.Silent, proc.ID(a.Supervisor).Fate() == proc.Stopped:
		found.Kind = AttentionSilentRun
		s.add(found, "run %s by %s has been silent since %s, and %s", found.RunID, a.Who, a.LastBeat().Format(time.RFC3339), left)
	}
	return err
}

// freesItsLock lists the backends whose lock goes with its holder.
var freesItsLock = []statelock.BackendType{statelock.Local, statelock.Postgres, statelock.Consul}

// leftBy says what an attempt leaves to be dealt with if it is over, or returns "".
func (s *survey) leftBy(ctx context.Context, a ledger.Attempt) (string, error) {
	if a.MayHaveUnsavedWork {
		if harmless, err := s.records.LeftNothing(ctx, a); err != nil || !harmless {
			return "its work may be missing from state", err
		}
	}
	// A record stays open until the next apply, even once someone has seen to it.
	if slices.Contains(freesItsLock, s.backend) || s.lastApply.After(a.LastBeat()) {
		return "", nil
	}
	trail, err := s.records.AuditTrail(ctx)
	seenTo := slices.ContainsFunc(trail, func(e ledger.AuditEntry) bool {
		return e.Time.After(a.LastBeat()) && (e.Result == ledger.LockRemoved || e.Result == ledger.LockAlreadyGone || e.Action == "hold_lift")
	})
	if seenTo {
		return "", err
	}
	return "it may have left its lock", err
}

// checkRun judges a run that has no Terraform running.
func (s *survey) checkRun(ctx context.Context, run ledger.Run) error {
	found := Attention{Kind: AttentionSilentRun, Since: run.Beat, RunID: run.ID}
	gone := run.Process.Gone()
	if !gone && time.Since(run.Beat) <= silence {
		if phase := Phase(run.Phase); (phase == PhaseQueued || phase == PhaseWaiting) && !run.Due.IsZero() && time.Now().After(run.Due) {
			s.add(Attention{Kind: AttentionLongWait, Since: run.Due, RunID: run.ID}, "run %s by %s is still %s, past its lock timeout", run.ID, run.Actor, phase)
		}
		return nil
	}
	if run.Purpose != ledger.ToApply || s.lastApply.After(run.Started) {
		return nil
	}
	// It may have ended since it was read, or got as far as an apply whose own record speaks for it.
	latest, err := s.records.Run(ctx, run.ID)
	if err != nil || !latest.Finished.IsZero() || latest.Beat.After(run.Beat) || Phase(latest.Phase) == PhaseApplying {
		return err
	}
	if gone {
		found.Kind = AttentionDeadRun
		s.add(found, "run %s by %s died before it applied anything", run.ID, run.Actor)
	} else {
		s.add(found, "run %s by %s has been silent since %s, and has applied nothing", run.ID, run.Actor, run.Beat.Format(time.RFC3339))
	}
	return nil
}
