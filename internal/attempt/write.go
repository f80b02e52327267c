package attempt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// An Edit is a write to state that has no plan, and whose output we do not read.
type Edit struct {
	// What, By and Reason are for the audit trail.
	What, By, Reason string
	// Despite lists the IDs of holds that do not stop it.
	Despite []string
	Do      func(context.Context, *tfexec.Terraform) error
}

// An EditReport is how an edit ended.
type EditReport struct {
	Report
	// StateCopy is the store's key for the state as it was, if one was kept.
	StateCopy string
	// Err is what Do returned.
	Err error
}

// Write runs one edit, on record as an apply. After an error, it has not begun.
func Write(ctx context.Context, job Job, edit Edit) (EditReport, error) {
	earlier, err := setAsideErroredState(job)
	if err != nil {
		return EditReport{}, err
	}
	rec := job.NewRecord(statelock.OperationApply)
	rec.MayHaveUnsavedWork = true
	tf, cleanUp, err := job.Session.Terraform.Lend(ctx, liveness.UserAgent(rec.ID))
	if err != nil {
		return EditReport{}, err
	}
	defer cleanUp()
	r, err := job.start(ctx, rec)
	if err != nil {
		return EditReport{}, err
	}
	report := EditReport{Report: Report{RunID: rec.ID}}
	decision, err := r.prepareEdit(ctx, edit, &report)
	if err != nil {
		r.retire(ctx, outcome.Ending{})
		return EditReport{}, err
	}

	// Deferred, so that a panic in Do leaves a hold, and not a heartbeat that never ends.
	report.Started, report.Apply = time.Now(), unfinishedEdit("It panicked.")
	defer func() { r.closeEdit(context.WithoutCancel(ctx), edit, decision, report.Apply) }()
	report.Err = edit.Do(ctx, tf)

	lasting := context.WithoutCancel(ctx)
	report.Apply = r.judgeEdit(lasting, report.Err, ctx.Err() != nil)
	if unsaved := r.unsavedState(earlier, r.record.Attempt().Base); unsaved.failed {
		report.Kind, report.Holds = outcome.StateNotSaved, []outcome.Hold{{Cause: ledger.StateNotSaved, Reason: "could not save its state"}}
		report.Rescue = r.rescue(lasting, unsaved.data)
	}
	return report, nil
}

// prepareEdit does all that comes before the write, and returns the ID of its audit entry.
func (r *run) prepareEdit(ctx context.Context, edit Edit, report *EditReport) (decision string, err error) {
	passed, err := r.checkAloneDespite(ctx, edit.Despite)
	if err != nil {
		return "", err
	}
	if report.StateCopy, err = r.copyState(ctx); err != nil {
		return "", fmt.Errorf("nothing was changed, since no copy of the state could be kept first: %w", err)
	}
	// A run with neither a process nor a journal is taken never to have started.
	if err := r.record.Intend(ctx, []ledger.Entry{}); err != nil {
		return "", err
	}
	detail := fmt.Sprintf("%s (run %s); no copy of the state was kept", edit.What, report.RunID)
	if report.StateCopy != "" {
		detail = fmt.Sprintf("%s (run %s); the state before it is at %s", edit.What, report.RunID, report.StateCopy)
	}
	if len(passed) > 0 {
		detail += "; despite hold " + strings.Join(passed, ", ")
	}
	return r.Session.Ledger.Audit(ctx, ledger.AuditEntry{Action: "write", By: edit.By, Reason: edit.Reason, Change: r.Change, Detail: detail})
}

// checkAloneDespite is [Job.CheckAlone] with some holds excused. It returns those that it passed.
func (r *run) checkAloneDespite(ctx context.Context, excused []string) (passed []string, err error) {
	runID := r.record.Attempt().ID
	err = r.CheckAlone(ctx, runID)
	if _, isHeld := errors.AsType[*holder.HeldError](err); !isHeld {
		return nil, err
	}
	// A hold hides any apply that is still going.
	blocks, err := holder.ReadBlocks(ctx, r.Session.Ledger, runID)
	if err != nil {
		return nil, err
	}
	var standing []ledger.Hold
	for _, hold := range blocks.Holds {
		if slices.Contains(excused, hold.ID) {
			passed = append(passed, hold.ID)
		} else {
			standing = append(standing, hold)
		}
	}
	switch {
	case len(standing) > 0:
		return nil, &holder.HeldError{Holds: standing}
	case len(blocks.Going) > 0:
		return nil, &wait.LostRaceError{Obstacle: wait.RunObstacle(blocks.Going[0])}
	}
	return passed, nil
}

// copyState returns the copy's key, or "" if there is no state or it may not be stored.
func (r *run) copyState(ctx context.Context) (key string, err error) {
	if r.Session.Terraform.MayEncryptState() {
		r.Listener.Warn("No copy of the state is kept, since it may be encrypted and could only be read decrypted. Rely on the backend's own versions.")
		return "", nil
	}
	// Reading a workspace that does not exist would create it.
	if errors.Is(r.Session.CheckWorkspace(ctx), session.ErrNoWorkspace) {
		return "", nil
	}
	state, err := r.pullState(ctx)
	if err != nil || state == nil {
		return "", err
	}
	if base := new(ledger.Revision); json.Unmarshal(state, base) == nil {
		r.record.Update(func(rec *ledger.Attempt) { rec.Base = base })
	}
	return r.Session.Ledger.SaveSnapshot(ctx, ledger.Snapshot{RunID: r.record.Attempt().ID, Data: state})
}

func unfinishedEdit(doubt string) outcome.Apply {
	return outcome.Apply{
		Kind: outcome.Unknown, Doubt: doubt, Ending: outcome.Ending{Abrupt: true},
		Holds: []outcome.Hold{{Cause: ledger.Unfinished, Reason: "was cut short while it edited the state"}},
	}
}

func (r *run) judgeEdit(ctx context.Context, err error, cancelled bool) outcome.Apply {
	text := fmt.Sprint(err) // unlike Error, it survives terraform-exec's error for a cancelled success
	if how := abruptEnd(err, text); how != "" {
		return unfinishedEdit("Terraform ended abruptly (" + how + ").")
	}
	a := outcome.Apply{Kind: outcome.Applied}
	d := statelock.Diagnose(text)
	switch {
	case d.Found && d.Releasing && d.Lost:
		return outcome.Apply{Kind: outcome.LockLost, Holds: []outcome.Hold{outcome.LostLock}}
	case d.Found && !d.Releasing:
		a.Kind, a.Acquiring = outcome.Failed, &d
		return a
	case err != nil && cancelled:
		a.Kind = outcome.Interrupted
	case err != nil:
		a.Kind = outcome.Failed
	}
	// An import or a push exits 0 even if it could not unlock.
	if a.UnlockFailed = d.Found || r.leftItsLock(ctx); a.UnlockFailed && err == nil {
		a.Kind = outcome.AppliedUnlockFailed
	}
	return a
}

// exitText finds an exit status in an error that was passed on as text.
var exitText = regexp.MustCompile(`\bsignal: [a-z ]+|\bexit status \d+`)

// abruptEnd says how Terraform ended, unless that was by its own choice. It exits
// 1 for every failure that it can report, and dies of an interrupt only while it starts.
func abruptEnd(err error, text string) string {
	firstLine, _, _ := strings.Cut(text, "\n")
	how := exitText.FindString(firstLine)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		how = exit.Error()
	}
	switch {
	case strings.Contains(text, "Two interrupts received"):
		return "it was interrupted twice"
	case how == "exit status 1" || how == "signal: interrupt":
		return ""
	}
	return how
}

// leftItsLock looks for a writer's lock that was taken in our name since the run began. We are first
// in the queue, so it is taken to be the edit's.
func (r *run) leftItsLock(ctx context.Context) bool {
	if r.Session.Inspector == nil {
		return false
	}
	lock, err := r.Session.Inspect(ctx)
	if err != nil {
		r.Listener.Warn("Could not check that Terraform released the lock: %v", err)
	}
	rec := r.record.Attempt()
	return lock != nil && holder.MayWrite(lock) && lock.Who == rec.Who && lock.Created.After(rec.Started)
}

func (r *run) closeEdit(ctx context.Context, edit Edit, decision string, a outcome.Apply) {
	if !r.closeRecord(ctx, a) {
		r.Listener.Warn("The run record is still open, and blocks applies. Once the store is back, check the state's status.")
	}
	r.Session.Persist(ctx, "record the result in the audit trail", func(ctx context.Context) error {
		// Not the error, which may quote a secret.
		_, err := r.Session.Ledger.Audit(ctx, ledger.AuditEntry{Action: "write_result", By: edit.By, Decision: decision, Detail: string(a.Kind)})
		return err
	})
}
