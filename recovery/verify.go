package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
)

// VerifyOptions adjust [Reconciler.Verify].
type VerifyOptions struct {
	// Checkout is a second copy of the configuration to plan in, such as a new
	// clone. By default the plan uses the reconciler's own files. Either way
	// it gets a new, temporary data directory.
	Checkout string
	// AcceptPlan is the [Verification.PlanID] of a plan that [Options.By] has
	// reviewed. That plan may then destroy, or repeat an update.
	AcceptPlan string
}

// A Verification is what [Reconciler.Verify] found.
type Verification struct {
	// Problems keep the holds in place. There are none if it passed.
	Problems []Problem `json:"problems"`
	// Remaining is the planned work that is left for the next apply.
	Remaining []safeapply.ResourceChange `json:"remaining"`
	// Remade are the addresses of lost objects that live only in state. Nothing is left of them, and the next apply makes new ones.
	Remade []string `json:"remade,omitempty"`
	// Lifted are the holds that were lifted, or in a dry run would be. Kept are
	// the others, which always include the manual ones.
	Lifted []safeapply.Hold `json:"lifted"`
	Kept   []safeapply.Hold `json:"kept"`
	// Notes and Advised are as in a [Report].
	Notes   []string `json:"notes,omitempty"`
	Advised []Step   `json:"advised,omitempty"`
	// PlanID is set if the plan has changes that a person must accept. It identifies exactly
	// those changes to this version of the state.
	PlanID string `json:"plan_id,omitempty"`
	// Sources say what the result rests on, and what was not read.
	Sources []Source `json:"sources"`
}

// A Problem is one reason not to lift a hold.
type Problem struct {
	// Address is empty if the problem is with the evidence.
	Address string `json:"address,omitempty"`
	Message string `json:"message"`
	// Next is the step that resolves it. DoubtID is set if it is a [Doubt], which can also be dismissed.
	Next    Step   `json:"next"`
	DoubtID string `json:"doubt_id,omitempty"`
}

// Verify lifts the incident's holds if every object is accounted for, no [Doubt]
// is left, and a plan from a fresh `terraform init` neither destroys nor repeats an update,
// except to finish the held run's own plan. A state that was lost must be back.
// Otherwise it returns the result with [ErrUnreconciled]. opts may be nil.
func (r *Reconciler) Verify(ctx context.Context, opts *VerifyOptions) (*Verification, error) {
	opts = cmp.Or(opts, &VerifyOptions{})
	acceptance := strings.TrimSpace(opts.AcceptPlan)
	if acceptance != "" && r.opts.By == "" {
		return nil, errors.New("accepting a plan needs the name of whoever has reviewed it")
	}
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	plan, err := in.planAfresh(ctx, opts.Checkout)
	if err != nil {
		return nil, err
	}
	return in.verify(ctx, plan, acceptance)
}

func (in *incident) verify(ctx context.Context, plan safeapply.Summary, acceptance string) (*Verification, error) {
	v := inventory.Of(in.ev)
	v.SuspectCreates(plan)
	report, err := in.report(ctx, v)
	if err != nil {
		return nil, err
	}
	result := &Verification{
		Problems: []Problem{}, Remaining: []safeapply.ResourceChange{}, Lifted: []safeapply.Hold{},
		Kept: report.Holds, Notes: report.Notes, Advised: report.Advised, Sources: report.Sources,
	}
	review := reviewPlan(in.ev, v, plan, acceptance)
	remade := in.remade(ctx, v)
	result.judgeEvidence(report, func(o Object) bool { return review.settles(o) || o.LeavesNothing && slices.Contains(remade, o.Address) })
	result.judgePlan(review)
	result.Problems = in.redacted(result.Problems)
	for i, change := range result.Remaining {
		result.Remaining[i].Address = in.site.Redact(change.Address)
		result.Remaining[i].PreviousAddress = in.site.Redact(change.PreviousAddress)
	}
	for _, address := range remade {
		result.Remade = append(result.Remade, in.site.Redact(address))
	}
	if len(result.Problems) > 0 {
		return result, in.reject(ctx, result.Problems)
	}
	detail := fmt.Sprintf("%s. Plan: %s", report.tally(), review)
	if len(remade) > 0 {
		detail += ". Nothing is left of " + listSome(remade)
	}
	if err := in.lift(ctx, detail); err != nil {
		return nil, err
	}
	result.Lifted = publicHolds(in.ev.Holds)
	result.Kept = publicHolds(in.ev.ManualHolds)
	if _, err := os.Stat(in.site.ErroredPath()); err == nil {
		result.Notes = append(result.Notes, in.site.ErroredPath()+" holds secrets, and is no longer needed. Delete it.")
	}
	return result, nil
}

func (in *incident) redacted(problems []Problem) []Problem {
	for i, problem := range problems {
		problems[i].Address = in.site.Redact(problem.Address)
		problems[i].Message = in.site.Redact(problem.Message)
	}
	return problems
}

func (r *Verification) judgeEvidence(report *Report, isSettled func(Object) bool) {
	var rows []Problem
	for _, o := range report.Objects {
		if !o.needsNothing() && !isSettled(o) {
			if o.LeavesNothing && o.Condition == Orphan {
				o.Advice = "Its value is lost, and something may have been built with it. If the next apply may make a new one, forget it."
			}
			message := fmt.Sprintf("%s (%s): %s", o.label(), conditionWords(o.Condition), o.Advice)
			if o.Mergeable {
				o.Next = StepMerge
			}
			rows = append(rows, Problem{Address: o.Address, Message: message, Next: o.Next})
		}
	}
	for _, d := range report.Doubts {
		if !isToldBy(rows, d, report.Forks) {
			r.Problems = append(r.Problems, Problem{Message: d.advice(), Next: d.Next, DoubtID: d.ID})
		}
	}
	r.Problems = append(r.Problems, rows...)
}

// isToldBy reports whether a doubt is a fork, all of whose missing work is among the problems already.
func isToldBy(problems []Problem, d Doubt, forks []Fork) bool {
	listed := addressesIn(problems)
	i := slices.IndexFunc(forks, func(f Fork) bool { return f.ID == d.ID })
	return i >= 0 && !slices.ContainsFunc(forks[i].Missing, func(address string) bool { return !listed[address] })
}

func addressesIn(problems []Problem) map[string]bool {
	listed := map[string]bool{}
	for _, problem := range problems {
		listed[problem.Address] = true
	}
	return listed
}

func (r *Verification) judgePlan(review *planReview) {
	listed := addressesIn(r.Problems)
	object := func(address string, next Step, objection string) {
		if !listed[address] {
			listed[address] = true
			r.Problems = append(r.Problems, Problem{Address: address, Message: address + ": " + objection, Next: next})
		}
	}
	for _, drift := range review.Drifted {
		if drift.Action == safeapply.ActionDelete && !review.leftover[drift.Address][safeapply.ActionDelete] {
			object(drift.Address, StepForget, "State has it, and its provider says that it is gone. Forget it.")
		}
	}
	for _, change := range review.Changes {
		if objection := review.objections[change.Address]; objection != "" && !review.accepted {
			object(change.Address, StepAcceptPlan, objection+" "+review.wayOut())
		} else if !listed[change.Address] {
			r.Remaining = append(r.Remaining, change)
		}
	}
	r.PlanID = review.id
}

func unreconciled(problems []Problem) error {
	if len(problems) > 1 {
		return ErrUnreconciled.advising(problems[0].Next, "%d problems, of which the first is: %s", len(problems), problems[0].Message)
	}
	return ErrUnreconciled.advising(problems[0].Next, "%s", problems[0].Message)
}

func (in *incident) reject(ctx context.Context, problems []Problem) error {
	refusal := unreconciled(problems)
	if in.opts.DryRun {
		return refusal
	}
	err := in.rememberLogs(ctx)
	if err == nil {
		_, err = in.audit(ctx, ledger.AuditEntry{Action: "recover_verify", Detail: fmt.Sprintf("failed; problems: %d", len(problems))})
	}
	if err != nil {
		return fmt.Errorf("%w (and %w)", refusal, err)
	}
	return refusal
}

// lift removes the holds that were examined, and none placed since.
func (in *incident) lift(ctx context.Context, detail string) error {
	if err := in.refuseIfMoved(ctx, in.site.Terraform); err != nil {
		return err
	}
	holds, active, err := in.site.ReadHolds(ctx)
	if err := cmp.Or(err, refuseIfActive(active)); err != nil {
		return err
	}
	for _, block := range holds {
		if block.Cause != ledger.Manual && !slices.ContainsFunc(in.ev.Holds, func(h ledger.Hold) bool { return h.ID == block.ID }) {
			return StepVerify.errorf("%w: %s. Verify again", errNewHold, plain.Line(block.Reason))
		}
	}
	if in.opts.DryRun {
		return nil
	}
	if _, err := in.audit(ctx, ledger.AuditEntry{Action: "recover_verify", Detail: "passed. " + detail}); err != nil {
		return err
	}
	if err := in.site.CloseIncident(ctx, in.ev, in.by()); err != nil || len(in.ev.Holds) == 0 {
		return err
	}
	for _, hold := range in.ev.Holds {
		if err := in.site.Ledger.CloseRun(ctx, hold.RunID); err != nil {
			return err
		}
	}
	if err := in.site.Ledger.Lift(ctx, in.ev.Holds, in.by(), "recovery verified"); err != nil {
		return err
	}
	_ = in.site.DropLogs(ctx) // a later incident ignores what is left
	in.site.Tidy(ctx, time.Time{})
	return nil
}
