package safeapply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/store"
)

// An Operation is what a run is for.
type Operation string

// The operations.
const (
	// OperationPlan is [Runner.Plan] or [Runner.Drift].
	OperationPlan = Operation(ledger.ToPlan)
	// OperationApply is [Runner.Apply] or [Runner.Run], supervised or not.
	OperationApply = Operation(ledger.ToApply)
)

// A RunInfo is what the store says of a run. It can be a few seconds behind. Its
// times are on the run's own clock, and its text is whatever the run was told.
type RunInfo struct {
	ID        string    `json:"id"`
	Operation Operation `json:"operation"`
	// Outcome is empty while the run is open. Error is the text of its error, if any.
	Outcome Outcome `json:"outcome,omitempty"`
	Error   string  `json:"error,omitempty"`

	Actor string `json:"actor"`
	// From is the user@host that it runs as.
	From       string            `json:"from"`
	Labels     map[string]string `json:"labels,omitempty"`
	Change     string            `json:"change,omitempty"`
	JobURL     string            `json:"job_url,omitempty"`
	Supervised bool              `json:"supervised"`
	// PlanID, Commit and Summary are set once it has a plan.
	PlanID      string   `json:"plan_id,omitempty"`
	Commit      string   `json:"commit,omitempty"`
	Summary     *Summary `json:"summary,omitempty"`
	CancelledBy string   `json:"cancelled_by,omitempty"`

	Started time.Time `json:"started"`
	// Finished is zero unless the run recorded its own end, or a recovery did.
	Finished time.Time `json:"finished,omitzero"`
	// Phases is how long it has spent in each, not counting the one under way.
	Phases map[Phase]time.Duration `json:"phases_ns,omitempty"`

	// The rest is for an open run. Silent means that its heartbeat is over a minute
	// old: it may be dead, paused, cut off from the store, or have a wrong clock.
	Phase         Phase     `json:"phase,omitempty"`
	Progress      *Progress `json:"progress,omitempty"`
	LastHeartbeat time.Time `json:"last_heartbeat,omitzero"`
	Silent        bool      `json:"silent,omitempty"`
	// Due is as in [Event].
	Due time.Time `json:"due,omitzero"`
}

// Runs returns the state's runs, newest first: those that are open, and the last
// 100 applies and 100 plans. It sees every machine that shares the store.
func (r *Runner) Runs(ctx context.Context) ([]RunInfo, error) {
	return using(ctx, r, toReadRecords, func(c *call) ([]RunInfo, error) {
		calls, err := c.session.Ledger.Runs(ctx)
		if err != nil {
			return nil, err
		}
		runs := make([]RunInfo, len(calls))
		for i, rec := range calls {
			runs[i], _, err = c.describe(ctx, rec, false)
			if err != nil {
				return nil, err
			}
		}
		return runs, nil
	})
}

// silence is how long a run may go unheard before nobody waits for it. It covers
// a heartbeat and the longest outage of the store that a run rides out.
const silence = 6 * ledger.RunBeat

// describe also returns the run's ending, or nil while it is open. gone is true if its process is known to have ended.
func (c *call) describe(ctx context.Context, rec ledger.Run, gone bool) (RunInfo, *ending, error) {
	gone = gone || rec.Process.Gone() || !rec.Finished.IsZero() // recovery closes a run that never will
	if gone && rec.Ending == nil {
		// It may have finished since its record was read.
		latest, err := c.session.Ledger.Run(ctx, rec.ID)
		switch {
		case err != nil:
			return RunInfo{}, nil, err
		case latest.ID != "":
			rec = latest
		}
	}
	end, err := c.endOf(ctx, rec, gone)
	if err != nil {
		return RunInfo{}, nil, err
	}
	info := RunInfo{
		ID: rec.ID, Operation: Operation(rec.Purpose), Actor: rec.Actor, From: rec.Who, Labels: rec.Labels, Change: rec.Change, JobURL: rec.JobURL,
		Supervised: rec.Supervised, CancelledBy: rec.CancelledBy, Started: rec.Started, Finished: rec.Finished, Phases: map[Phase]time.Duration{},
	}
	for phase, took := range rec.Phases {
		info.Phases[Phase(phase)] = took
	}
	var plan *Plan
	if json.Unmarshal(rec.Plan, &plan) == nil && plan != nil {
		info.PlanID = plan.ID
		info.Commit = plan.Commit
		info.Summary = &plan.Summary
	}
	if end == nil {
		info.Phase, info.LastHeartbeat, info.Silent = Phase(rec.Phase), rec.Beat, time.Since(rec.Beat) > silence
		info.Due = rec.Due
		if info.Phase == PhaseApplying {
			info.Progress = c.progressOf(ctx, rec.ID)
		}
		return info, nil, nil
	}
	info.Outcome = end.outcome()
	if end.Error != nil {
		info.Error = end.Error.Message
	}
	if end.Result != nil {
		end.Result.Plan = plan
	}
	return info, end, nil
}

// endOf falls back on the record of the apply itself, if the run may never report its end.
func (c *call) endOf(ctx context.Context, rec ledger.Run, gone bool) (*ending, error) {
	if rec.Ending != nil {
		if end, ok := decodeEnding(rec.Ending); ok {
			return end, nil
		}
		return nil, fmt.Errorf("the end of run %s: %w", plain.Line(rec.ID), store.ErrCorrupt)
	}
	if !gone && time.Since(rec.Beat) <= silence {
		return nil, nil
	}
	run, isOpen, err := c.session.Ledger.FindAttempt(ctx, rec.ID)
	switch {
	case err != nil:
		return nil, err
	case run.Outcome != "":
		return endingFor(rec.ID, Outcome(run.Outcome), "Its process did not report the details."), nil
	case !gone && (run.ID == "" || isOpen):
		return nil, nil
	case run.ID != "", Phase(rec.Phase) == PhaseApplying:
		return endingFor(rec.ID, OutcomeUnknown, "Its process ended without a word."), nil
	}
	// An apply writes its record before it starts, so with no record nothing was applied.
	died := fmt.Errorf("run %s died before it applied anything; if it was planning, check the lock", plain.Line(rec.ID))
	return &ending{Error: failureFrom(died)}, nil
}

// endingFor makes the ending of a run of which only the outcome is known.
func endingFor(runID string, outcome Outcome, detail string) *ending {
	var err error
	switch outcome {
	case Applied, NoChanges:
	case AppliedUnlockFailed:
		err = ErrUnlockFailed
	case Interrupted:
		err = fmt.Errorf("the apply was interrupted: %w", context.Canceled)
	case Failed:
		err = errors.New("the apply failed. " + detail)
	default:
		err = &IncidentError{Outcome: outcome, RunID: runID, detail: detail}
	}
	return new(endingOf(&Result{Outcome: outcome, RunID: runID}, err, 0))
}
