package safeapply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/detach"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// track makes a run of some steps, which start these Terraform commands. The steps' context also
// ends when the run is cancelled from elsewhere. They give up their turn before they return,
// so that nobody waits for the tidying or for our output.
func (r *Runner) track(ctx context.Context, change string, commands []string,
	steps func(context.Context, *run) (*Result, error),
) (result *Result, err error) {
	out := r.newRunReporter(commands)
	defer func() {
		out.logEnd(result, err)
		out.conclude(result)
		missed := out.drain(ctx)
		if result != nil {
			result.OutputErr = missed
		}
		r.handover.end(endingOf(result, err, out.count()))
	}()
	toApply := slices.Contains(commands, "apply")
	c, err := r.openFor(ctx, out, needOf(toApply, change), commands...)
	if toApply && commands[0] == "plan" && r.mayRecover(err) {
		if err := r.recoverFrom(ctx, out, err); err != nil {
			return nil, err
		}
		c, err = r.openFor(ctx, out, toWriteRecords, commands...)
	}
	if err != nil {
		return nil, err
	}
	defer c.session.Close()
	job, err := c.newJob(ctx, out.runID, change)
	if err != nil {
		return nil, err
	}
	c.introduce(ctx)
	tracker, err := c.list(ctx, change, toApply)
	if err != nil {
		return nil, err
	}
	rn := &run{call: c, job: job, tracker: tracker}
	defer rn.plans.close()

	cancellable, cancel := context.WithCancel(ctx)
	defer cancel()
	tracker.Start(cancellable, func(by string) {
		out.Notice("Stopping, at the request of %s.", by)
		cancel()
	})
	result, err = steps(cancellable, rn)
	out.enter("")
	err = c.explain(ctx, err)
	tracker.Stop()
	if by := tracker.Run().CancelledBy; by != "" && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("cancelled by %s: %w", plain.Line(by), err)
	}

	if bridge.To(r).Unlisted {
		c.session.Persist(ctx, "take the run off the list", tracker.Discard)
		return result, err
	}
	rn.recordEnd(ctx, result, err)
	switch {
	case result != nil && result.RecordLeftOpen: // the store is down
	case result != nil && result.Outcome == Applied:
		c.session.Tidy(ctx, result.started)
	default:
		c.session.Tidy(ctx, time.Time{})
	}
	return result, err
}

func needOf(toApply bool, change string) need {
	switch {
	case toApply:
		return toWriteRecords
	case change != "":
		return toReadRecords // its change lock is there
	}
	return recordsIfAny
}

// newRunReporter returns a reporter whose events say which run they belong to.
func (r *Runner) newRunReporter(commands []string) *reporter {
	out := r.newReporter()
	out.runID = record.NewID()
	out.keepsLog = r.opts.StoreLog
	if h := r.handover; h != nil {
		out.runID = h.id
		out.log = h.feed()
	}
	if commands[0] == "plan" {
		r.opening.Store(out.opening)
	} else if ofPlan := r.opening.Swap(nil); ofPlan != nil {
		out.opening = ofPlan
	}
	if _, backend, err := r.identify(); err == nil { // otherwise, once the directory is initialised
		out.state = backend.State()
	}
	return out
}

// list returns the tracker that lists the run. Nothing that guards the state depends on
// that, so only a supervised run, which nobody could find otherwise, is refused without it.
func (c *call) list(ctx context.Context, change string, toApply bool) (*ledger.Tracker, error) {
	r := c.runner
	entry := ledger.Run{
		ID: c.out.runID, Purpose: ledger.ToPlan, Actor: r.actor(), Who: proc.Who(), Labels: r.opts.Labels, Change: change,
		Process: proc.Self(), Supervised: r.handover != nil, HasLog: r.opts.StoreLog, Started: time.Now().UTC(), Phases: map[string]time.Duration{},
	}
	if job := r.origin.Job; job != nil {
		entry.JobURL = job.URL
	}
	if toApply {
		entry.Purpose = ledger.ToApply
		r.noteLatest(c.session.State, entry.ID)
	}
	tracker := c.session.LedgerWithoutRetries(func(error) {}).NewTracker(entry) // the run's other writes report an outage
	c.out.reportTo(tracker)
	if r.handover == nil {
		return tracker, nil // it writes the record once it starts
	}

	lasting, cancel := background.WithGrace(ctx, briefFlush) // a write that is cancelled might still land
	defer cancel()
	err := tracker.Open(lasting, c.session.Ledger)
	if err == nil {
		err = r.handover.confirm(c.session.State)
	}
	if err != nil {
		_ = tracker.Discard(lasting)
	}
	return tracker, err
}

// notePlan tells those who list runs what this one is about to do.
func (rn *run) notePlan(plan *Plan) {
	rn.out.expect(new(summaryOf(plan.manifest.Summary)))
	if data, err := json.Marshal(plan); err == nil {
		rn.tracker.Update(func(entry *ledger.Run) { entry.Plan = data })
	}
}

// recordEnd records how the run ended. Only an apply is worth holding up a stop for.
func (rn *run) recordEnd(ctx context.Context, result *Result, failure error) {
	lasting, cancel := background.WithGrace(ctx, briefFlush)
	defer cancel()
	end := endingOf(result, failure, rn.out.count())
	if result != nil {
		lasting = context.WithoutCancel(ctx)
		end.Result.Plan = nil // the record has it already
	}
	if !rn.runner.opts.StoreLog {
		end.withholdOutput()
	}
	data, err := json.Marshal(end)
	if err == nil {
		err = rn.tracker.Close(lasting, rn.session.Ledger, data)
	}
	if err != nil && rn.tracker.Run().Manifest != nil {
		rn.out.Warn("The plan's manifest could not be kept in the store, so its %s file must travel with the plan.", manifest.Suffix)
	}
	if err != nil && !wraps[*store.DeniedError](err) { // then it was never listed
		rn.out.Warn("Could not record the end of run %s, so other machines may take it to be still going: %v", rn.job.RunID, err)
	}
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

// localLog returns where this machine would keep a supervised run's events, or "" if it has no such place.
func localLog(s *session.Session, runID string) detach.Log {
	if s.LocalDir == "" {
		return ""
	}
	return detach.Log(filepath.Join(s.LocalDir, "output", s.State.Key(), runID))
}
