package safeapply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/detach"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// steps are what one kind of run does. Their context also ends when the run is cancelled from elsewhere.
type steps func(context.Context, *call) (*Result, error)

// perform makes a run of some steps: it is listed, and can be followed and cancelled.
// The steps give up the turn, so that nobody waits for the tidying or for our output.
func (r *Runner) perform(ctx context.Context, purpose ledger.Purpose, change string, commands []string, do steps) (result *Result, err error) {
	out := r.newRunReporter()
	defer func() {
		if missed := out.drain(ctx); result != nil {
			result.OutputErr = missed
		}
		r.handover.end(endingOf(result, err, out.count()))
	}()
	c, err := r.begin(ctx, out, change, commands...)
	if err != nil {
		return nil, err
	}
	defer c.site.Close()
	if err := c.open(ctx, purpose); err != nil {
		return nil, err
	}
	cancellable, cancel := context.WithCancel(ctx)
	defer cancel()
	c.tracker.Start(cancellable, func(by string) {
		c.Notice("Stopping, at the request of %s.", by)
		cancel()
	})

	result, err = do(cancellable, c)
	out.enter("")
	err = c.explain(ctx, err)
	c.tracker.Stop()
	if by := c.tracker.Run().CancelledBy; by != "" && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("cancelled by %s: %w", plain.Line(by), err)
	}
	if ledger.IsInPassing(ctx) {
		c.site.Persist(ctx, "take the run off the list", c.tracker.Discard)
		return result, err
	}
	c.close(ctx, result, err)
	c.prune(ctx, result)
	return result, err
}

// newRunReporter returns a reporter whose events say which run they belong to.
func (r *Runner) newRunReporter() *reporter {
	out := r.newReporter()
	out.runID, out.keepsLog = record.NewID(), r.opts.StoreLog
	if h := r.handover; h != nil {
		out.runID, out.log = h.id, h.feed()
	}
	if _, backend, err := r.identify(); err == nil { // otherwise, once the directory is initialised
		out.state = backend.State()
	}
	return out
}

// open lists the run. Nothing that guards the state depends on that, so only a
// supervised run, which nobody could find otherwise, is refused without it.
func (c *call) open(ctx context.Context, purpose ledger.Purpose) error {
	r := c.runner
	entry := ledger.Run{
		ID: c.runID, Purpose: purpose, Actor: r.actor(), Who: proc.Who(), Labels: r.opts.Labels, Change: c.job.Change,
		Process: proc.Self(), Supervised: r.handover != nil, HasLog: r.opts.StoreLog, Started: time.Now().UTC(), Phases: map[string]time.Duration{},
	}
	if job := r.origin.Job; job != nil {
		entry.JobURL = job.URL
	}
	c.tracker = c.site.HastyLedger(func(error) {}).NewTracker(entry) // the run's other writes report an outage
	c.reportTo(c.tracker)
	c.job.Call = &attempt.Call{ID: c.runID, Attempting: c.attempting, Beaten: func() { c.enter(PhaseWaiting) }}
	if purpose == ledger.ToApply {
		r.noteLatest(c.site.State, c.runID)
	}
	if r.handover == nil {
		return nil // the tracker writes the record once it starts
	}
	lasting, cancel := background.WithGrace(ctx, briefFlush) // a write that is cancelled might still land
	defer cancel()
	err := c.tracker.Open(lasting, c.site.Ledger)
	if err == nil {
		err = r.handover.confirm(c.site.State)
	}
	if err != nil {
		_ = c.tracker.Discard(lasting)
	}
	return err
}

func (c *call) attempting(operation statelock.Operation) {
	if operation == statelock.OperationApply {
		c.enter(PhaseApplying)
	} else {
		c.enter(PhasePlanning)
	}
}

// notePlan tells those who list runs what this one is about to do.
func (c *call) notePlan(plan *Plan) {
	if data, err := json.Marshal(plan); err == nil {
		c.tracker.Update(func(entry *ledger.Run) { entry.Plan = data })
	}
}

// close records how the run ended. Only an apply is worth holding up a stop for.
func (c *call) close(ctx context.Context, result *Result, failure error) {
	lasting, cancel := background.WithGrace(ctx, briefFlush)
	defer cancel()
	end := endingOf(result, failure, c.count())
	if result != nil {
		lasting = context.WithoutCancel(ctx)
		end.Result.Plan = nil // the record has it already
	}
	if !c.runner.opts.StoreLog {
		end.withholdOutput()
	}
	data, err := json.Marshal(end)
	if err == nil {
		err = c.tracker.Close(lasting, c.site.Ledger, data)
	}
	if err != nil {
		c.Warn("Could not record the end of run %s, so other machines may take it to be still going: %v", c.runID, err)
	}
}

// pruneBudget bounds the tidying after a run. What is left waits for the next.
const pruneBudget = 2 * time.Second

func (c *call) prune(ctx context.Context, result *Result) {
	if result != nil && result.RecordLeftOpen || !ledger.IsDueToPrune(c.runID) && !c.job.Call.SawOpenRuns {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pruneBudget)
	defer cancel()
	records := c.site.HastyLedger(func(error) {})
	if result != nil && result.Outcome == Applied {
		_ = records.Prune(ctx, result.started)
	}
	_ = records.PruneRuns(ctx, c.tracker.Run().Purpose)
}

func (r *Runner) actor() string {
	return cmp.Or(r.opts.Actor, r.getenv("GITHUB_TRIGGERING_ACTOR"), r.getenv("GITHUB_ACTOR"), r.getenv("GITLAB_USER_LOGIN"), proc.Who())
}

// The directory itself says which run was its latest. The store could not, since
// CI jobs on different machines have the same paths.
func (r *Runner) latestFile(state statelock.State) string {
	return filepath.Join(tfconfig.DataDir(r.terraform.Dir(), r.terraform.Getenv), "tfsafe", state.Key()+".latest")
}

func (r *Runner) noteLatest(state statelock.State, runID string) {
	path := r.latestFile(state)
	if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path+runID, []byte(runID), 0o644) != nil || os.Rename(path+runID, path) != nil {
		_ = os.Remove(path) // none is better than an earlier one
		_ = os.Remove(path + runID)
	}
}

// localLog returns where this machine would keep a supervised run's events.
func localLog(s *session.Session, runID string) (detach.Log, error) {
	dir, err := s.LocalDir()
	if err != nil {
		return "", err
	}
	return detach.Log(filepath.Join(dir, "output", s.State.Key(), runID)), nil
}
