package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// AutoOptions adjust [Reconciler.Auto].
type AutoOptions struct {
	// OnStep, if set, is told of each step once it is taken.
	OnStep func(AutoStep)
}

// An AutoResult is what [Reconciler.Auto] did, and what it left.
type AutoResult struct {
	// Verified is true if there was an incident, and it is over.
	Verified bool `json:"verified"`
	// Steps are in order. There are none if there was no incident.
	Steps []AutoStep `json:"steps"`
	// Remaining is all that a person must look at.
	Remaining []Problem `json:"remaining"`
	// PlanID, Lifted and Kept are as in a [Verification].
	PlanID string           `json:"plan_id,omitempty"`
	Lifted []safeapply.Hold `json:"lifted"`
	Kept   []safeapply.Hold `json:"kept"`
}

// An AutoStep is one thing that [Reconciler.Auto] did, or in a dry run would do next.
type AutoStep struct {
	Step Step `json:"step"`
	// Detail says what, as an order: "adopt aws_instance.web".
	Detail string `json:"detail"`
}

// StepMendDigest is to make DynamoDB's digest fit the state that a dead run saved. Every step that changes state takes it first.
const StepMendDigest Step = "mend_digest"

// Another job may be recovering the same state. Auto then starts again at this interval, for this long.
const (
	rivalInterval = time.Second
	rivalTimeout  = 2 * time.Minute
)

// longestInspection is how long it can take to lock and unlock an http backend.
const longestInspection = 30 * time.Second

// errDryRun ends a dry run at its first change, since what follows depends on that.
var errDryRun = errors.New("a dry run goes no further")

// Auto does all of a recovery that needs no judgement. It removes a dead holder's lock, mends DynamoDB's
// digest, pushes or merges what was saved elsewhere, adopts what is known to have been made, verifies, and
// lifts the incident's holds. With no incident, it writes nothing.
//
// It never attests, chooses a side, accepts a destroy that the dead run had not planned, lifts a person's
// hold, or assumes that a create did not start. If any of that is needed, the result comes with
// [ErrUnreconciled]. If a writer is not proven dead, the error is [ErrNotProvenDead].
//
// It can be killed and called again, and two callers can run it at once. A dry run stops at the first step
// that would change something. The result is never nil. opts may be.
func (r *Reconciler) Auto(ctx context.Context, opts *AutoOptions) (*AutoResult, error) {
	a := &auto{
		reconciler: r, opts: *cmp.Or(opts, &AutoOptions{}),
		result: &AutoResult{Steps: []AutoStep{}, Remaining: []Problem{}, Lifted: []safeapply.Hold{}, Kept: []safeapply.Hold{}},
	}
	deadline := time.Now().Add(rivalTimeout)
	for {
		err := a.try(ctx)
		switch {
		case errors.Is(err, errDryRun):
			return a.result, nil
		case !isRace(err) || time.Now().After(deadline):
			return a.result, err
		case !background.Sleep(ctx, rivalInterval):
			return a.result, ctx.Err()
		}
	}
}

// Auto is [Reconciler.Auto] in the form of [safeapply.Options.Recover].
func Auto(ctx context.Context, dir string, opts *safeapply.Options) (steps []string, err error) {
	r, err := New(dir, &Options{Runner: *opts})
	if err != nil {
		return nil, err
	}
	result, err := r.Auto(ctx, nil)
	for _, step := range result.Steps {
		steps = append(steps, step.Detail)
	}
	return steps, err
}

// isRace reports whether someone else acted during a step, so that what it read is out of date.
func isRace(err error) bool {
	races := []error{ErrStateMoved, ErrApplyRunning, errNewHold, errWriterHasLock, statelock.ErrReplaced}
	return slices.ContainsFunc(races, func(race error) bool { return errors.Is(err, race) })
}

type auto struct {
	reconciler *Reconciler
	opts       AutoOptions
	result     *AutoResult
	// skipped are the objects that could not be adopted.
	skipped []Skip
}

// took records a step, and returns errDryRun if it was only tried.
func (a *auto) took(in *incident, step Step, detail string) error {
	taken := AutoStep{Step: step, Detail: in.site.Redact(detail)}
	a.result.Steps = append(a.result.Steps, taken)
	if a.opts.OnStep != nil {
		a.opts.OnStep(taken)
	}
	if in.opts.DryRun && step != StepForget && step != StepVerify {
		return errDryRun
	}
	return nil
}

func (a *auto) try(ctx context.Context) error {
	in, err := a.reconciler.openReady(ctx, a.clearTheWay)
	if err != nil {
		return err
	}
	defer in.done(ctx)
	if err := in.load(ctx); err != nil {
		return err
	}
	a.result.Kept = publicHolds(slices.Concat(in.ev.Holds, in.ev.ManualHolds))
	if err := refuseUnlessDead(in.ev); err != nil {
		return err
	}
	if len(in.ev.Holds) == 0 {
		return a.listWithoutAHold(ctx, in)
	}
	for _, repair := range []func(context.Context, *incident) (changed bool, err error){a.push, a.merge, a.adopt} {
		changed, err := repair(ctx, in)
		if changed && err == nil {
			err = in.loadAtRest(ctx)
		}
		if err != nil {
			return err
		}
	}
	return a.verify(ctx, in)
}

// clearTheWay does what must come before Terraform can read the state.
func (a *auto) clearTheWay(ctx context.Context, in *incident) error {
	if err := a.unlock(ctx, in); err != nil {
		return err
	}
	mended, err := in.clearTheWay(ctx)
	if mended {
		return cmp.Or(a.took(in, StepMendDigest, "mend the state's digest in DynamoDB"), err)
	}
	return err
}

func (a *auto) unlock(ctx context.Context, in *incident) error {
	judge, found, err := in.judgeLock(ctx)
	switch {
	case err != nil || found.Lock == nil:
		return err
	case found.Verdict == liveness.Alive && !holder.MayWrite(found.Lock):
		return nil
	case found.Verdict == liveness.Alive && slices.ContainsFunc(found.Suspects, isEdit):
		return errWriterHasLock
	case found.Verdict == liveness.Alive:
		return ErrNotProvenDead.advising(StepStatus, "the lock belongs to %s, which is alive. Let it finish", holder.Describe(found.Lock))
	case found.Verdict != liveness.Dead && isPassing(ctx, judge, found.Lock):
		return errWriterHasLock
	case found.Verdict != liveness.Dead:
		return ErrNotProvenDead.advising(StepUnlock, "the lock belongs to %s, which may be alive. "+
			"Give a probe that knows its machine or, if it has ended, remove its lock and attest how you know", holder.Describe(found.Lock))
	}
	if !in.opts.DryRun {
		removed, err := judge.Unlock(ctx, found, holder.Removal{By: in.by(), Hold: found.Attempt == nil && holder.MayWrite(found.Lock)})
		if err != nil || !removed.ByUs {
			return err
		}
	}
	return a.took(in, StepUnlock, "remove the lock of "+holder.Describe(found.Lock)+", which is dead")
}

// isPassing reports whether a lock that nothing accounts for is about to go, or has. A holder that ends
// while it is judged takes its record with it, and another job that reads an http lock has it for a moment.
func isPassing(ctx context.Context, judge holder.Judge, lock *statelock.Lock) bool {
	if lock.Operation == statelock.OperationInspect && time.Since(lock.Created).Abs() < longestInspection {
		return true
	}
	return errors.Is(judge.Confirm(ctx, lock), holder.ErrLockMoved)
}

// isEdit is true of a write that takes seconds, such as another job's step of recovery.
func isEdit(run ledger.Attempt) bool { return run.Edit }

// refuseUnlessDead is for the writers that have no lock.
func refuseUnlessDead(ev *evidence.Evidence) error {
	switch {
	case slices.ContainsFunc(ev.Active, isEdit):
		return refuseIfActive(ev.Active)
	case len(ev.Active) > 0:
		return ErrNotProvenDead.advising(StepStatus, "run %s by %s is alive. Let it finish", ev.Active[0].ID, ev.Active[0].Who)
	case len(ev.Silent) > 0:
		return ErrNotProvenDead.advising(StepReport, "run %s by %s is silent, and may only be paused or cut off. Give a probe that knows its "+
			"machine or, if it has ended, dismiss that doubt by its ID, %s", ev.Silent[0].ID, ev.Silent[0].Who, evidence.SilentID(ev.Silent[0]))
	}
	return nil
}

// listWithoutAHold changes nothing. With no hold to say that something went wrong, a lost version may be a deliberate rollback.
func (a *auto) listWithoutAHold(ctx context.Context, in *incident) error {
	report, err := in.report(ctx, inventory.Of(in.ev))
	if err != nil {
		return err
	}
	var found Verification
	// An ordinary failed apply leaves such objects, and Terraform's next plan sees to them.
	found.judgeEvidence(report, func(o Object) bool { return awaitsDestroy(o.InState, o.Condition) })
	return a.leave(in, found.Problems)
}

// leave hands problems to a person.
func (a *auto) leave(in *incident, problems []Problem) error {
	if len(problems) == 0 {
		return nil
	}
	for i, problem := range problems {
		// A trial knows better than the report what would work.
		if at := slices.IndexFunc(a.skipped, func(s Skip) bool { return s.Address == problem.Address }); at >= 0 {
			problems[i].Message = problem.Address + ": " + a.skipped[at].Reason
			problems[i].Next = a.skipped[at].Next
		}
	}
	a.result.Remaining = in.redacted(problems)
	return unreconciled(a.result.Remaining)
}

func (a *auto) push(ctx context.Context, in *incident) (changed bool, err error) {
	if _, err := pushableState(in.ev); err != nil || hasLostState(in.ev) {
		return false, nil //nolint:nilerr // there is nothing to push, or a merge will see to it
	}
	pushed, err := in.Push(ctx)
	switch {
	case errors.Is(err, ErrNothingToPush): // another job has just verified
		return true, nil
	case err != nil || pushed.Already:
		return true, err
	}
	return true, a.took(in, StepPush, "push "+pushed.Source)
}

// hasLostState is true if the state itself was swapped or rolled back. Only a person knows which version is right.
func hasLostState(ev *evidence.Evidence) bool {
	return slices.ContainsFunc(ev.Holds, func(h ledger.Hold) bool { return h.Cause == ledger.StateLost })
}

func (a *auto) merge(ctx context.Context, in *incident) (changed bool, err error) {
	open := openForks(in.ev)
	// A fork from before the incident may be a deliberate rollback.
	isOlder := func(f *evidence.Fork) bool {
		return f.Lost.Run == nil && f.Time.Before(in.ev.Held.Truncate(time.Second))
	}
	if len(open) == 0 || slices.ContainsFunc(open, isOlder) || hasLostState(in.ev) {
		return false, nil
	}
	merged, err := in.Merge(ctx, nil)
	if errors.Is(err, ErrConflict) {
		var problems []Problem
		for _, conflict := range merged.Conflicts {
			for _, address := range conflict.Addresses {
				problems = append(problems, Problem{Address: address, Message: address + ": " + conflict.Reason, Next: StepChooseSide})
			}
		}
		return false, cmp.Or(a.leave(in, problems), err)
	}
	if err != nil || len(merged.Forks) == 0 {
		return true, err
	}
	var addresses []string
	for _, change := range merged.Changes {
		addresses = append(addresses, change.Address)
	}
	return true, a.took(in, StepMerge, "merge a lost version's work on "+listSome(addresses))
}

func openForks(ev *evidence.Evidence) []*evidence.Fork {
	v := inventory.Of(ev)
	return slices.DeleteFunc(slices.Clone(ev.Forks), func(f *evidence.Fork) bool { return len(v.Missing(f)) == 0 })
}

func (a *auto) adopt(ctx context.Context, in *incident) (changed bool, err error) {
	// A merge keeps every attribute, so an import must not get there first.
	if len(openForks(in.ev)) > 0 || hasLostState(in.ev) {
		return false, nil
	}
	isWholeOrphan := func(o *inventory.Object) bool {
		return o.Condition == Orphan && o.ID != "" && !o.MayBeHalfMade() && !o.LeavesNothing()
	}
	adoption, err := (&adopter{incident: in, only: isWholeOrphan}).adopt(ctx)
	if adoption == nil {
		return false, err
	}
	a.skipped = adoption.Skipped
	var addresses []string
	for _, imported := range adoption.Imported {
		addresses = append(addresses, imported.Address)
	}
	if len(addresses) == 0 {
		return false, nil
	}
	return true, a.took(in, StepAdopt, "adopt "+listSome(addresses))
}

// verify plans in the directory as it is initialised, since that is where the next apply will plan.
func (a *auto) verify(ctx context.Context, in *incident) error {
	plan, err := in.runner.Plan(ctx, nil)
	if err != nil {
		return err
	}
	result, err := in.verify(ctx, plan.Summary, "")
	if result == nil {
		return err
	}
	if len(result.Problems) > 0 {
		if err := in.refuseIfMoved(ctx, in.site.Terraform); err != nil {
			return err
		}
		a.result.PlanID = result.PlanID
		return a.leave(in, result.Problems)
	}
	a.result.Verified = true
	a.result.Lifted = result.Lifted
	a.result.Kept = result.Kept
	if len(result.Remade) > 0 {
		_ = a.took(in, StepForget, "let the next apply make anew what lives only in state: "+listSome(result.Remade))
	}
	return a.took(in, StepVerify, fmt.Sprintf("verify, with %d changes left for the next apply", len(result.Remaining)))
}
