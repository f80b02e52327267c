package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/statelock"
)

// A GuardRequest describes a write for the audit trail.
type GuardRequest struct {
	// What says what is done, such as "state mv a.b a.c". It is required.
	What string
	// By is who decided it. The default is this process's user@host.
	By     string
	Reason string
	// DespiteHolds lists the IDs of holds that shall not stop it, for whoever is
	// doing the recovery that they wait for. They stay in force, and this is audited.
	DespiteHolds []string
}

// A GuardResult is how a guarded write ended.
type GuardResult struct {
	// Outcome is never [NoChanges].
	Outcome Outcome `json:"outcome"`
	RunID   string  `json:"run_id"`
	// StateCopy is the store's key for the state as it was before. It is empty if
	// there was no state, or if it may be encrypted.
	StateCopy string `json:"state_copy,omitempty"`
}

// Guard runs write, which edits the state with commands such as import or
// `state mv`, as an apply would run. It waits its turn, respects holds and change
// locks, keeps a copy of the state, and audits the start and the end.
//
// write is called at most once. tf has the runner's backend, workspace,
// environment and variables, and must not be kept. Guard cannot see what it runs:
// keep Terraform's locking on, which for StatePush takes tfexec.Lock(true), and
// return tf's errors, which say how Terraform ended. A Terraform that was
// killed, a panic, or the death of this process puts applies on hold.
//
// The result is nil if write was not called. The error wraps write's, as it is: it may hold secrets.
func (r *Runner) Guard(ctx context.Context, req GuardRequest, write func(ctx context.Context, tf *tfexec.Terraform) error) (*GuardResult, error) {
	if strings.TrimSpace(req.What) == "" || write == nil {
		return nil, errors.New("a guarded write needs a function, and a description for the audit trail")
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // it changes nothing about the write
	c, err := r.begin(ctx, out, r.opts.Change, tfcli.Editors...)
	if err != nil {
		return nil, err
	}
	defer c.site.Close()
	report, err := c.guard(ctx, req, write)
	if err = c.explain(ctx, err); errors.Is(err, ErrOnHold) {
		return nil, fmt.Errorf("%w. If this write is part of that work, name the hold as one to pass (%s)", err, passingHolds(err))
	}
	if err != nil {
		return nil, err
	}
	return guardResultOf(report)
}

func (c *call) guard(ctx context.Context, req GuardRequest, write func(context.Context, *tfexec.Terraform) error) (report attempt.EditReport, err error) {
	if err := c.checkWritable(ctx, req.DespiteHolds); err != nil {
		return report, err
	}
	leave, err := c.waiter.Turn(ctx, c.job.Change, c.job.Origin)
	if err != nil {
		return report, err
	}
	defer leave()
	edit := attempt.Edit{
		What: plain.Line(c.site.Terraform.Redactor(tfcli.Variables{Files: c.runner.opts.VarFiles, Values: c.runner.opts.Vars}).Redact(req.What)),
		By:   cmp.Or(strings.TrimSpace(req.By), proc.Who()), Reason: req.Reason, Despite: req.DespiteHolds,
		Do: func(ctx context.Context, tf *tfexec.Terraform) error {
			c.flush(ctx, briefFlush) // so that its output comes after ours
			return write(ctx, tf)
		},
	}
	err = c.waiter.WhenFree(ctx, len(req.DespiteHolds) == 0, func(time.Duration) error {
		if err := c.checkWritable(ctx, req.DespiteHolds); err != nil {
			return err
		}
		report, err = attempt.Write(ctx, c.job, edit)
		return err
	})
	return report, err
}

// checkWritable is [call.checkAllowed] for a write, which may touch any resource.
func (c *call) checkWritable(ctx context.Context, excused []string) error {
	holds, err := c.site.Ledger.Holds(ctx)
	if err != nil {
		return err
	}
	if holds = slices.DeleteFunc(holds, func(h ledger.Hold) bool { return slices.Contains(excused, h.ID) }); len(holds) > 0 {
		return &HoldError{Holds: holdsOf(holds)}
	}
	return c.changeLocks.Check(ctx, c.job.Change, c.target, "") // the empty address means every resource
}

func passingHolds(err error) string {
	var ids []string
	if held, ok := errors.AsType[*HoldError](err); ok {
		for _, hold := range held.Holds {
			ids = append(ids, plain.Line(hold.ID))
		}
	}
	return "`TFSAFE_DESPITE_HOLD=" + plain.Word(strings.Join(ids, ",")) + "`"
}

func guardResultOf(report attempt.EditReport) (*GuardResult, error) {
	result := &GuardResult{Outcome: Outcome(report.Kind), RunID: report.RunID, StateCopy: report.StateCopy}
	var verdict error
	switch d := report.Acquiring; {
	case len(report.Holds) > 0:
		verdict = &IncidentError{Outcome: result.Outcome, RunID: result.RunID, SavedState: report.Rescue.Path, detail: report.Doubt + report.Rescue.Report}
	case report.UnlockFailed:
		verdict = ErrUnlockFailed
	case d != nil && d.Kind != statelock.Other:
		verdict = &LockError{Kind: d.Kind, Lock: d.Lock, detail: "Terraform did not get the lock"}
	}
	if report.Err == nil {
		return result, verdict
	}
	// Formatted here, since the Error method of terraform-exec's error for a cancelled success panics.
	return result, errors.Join(verdict, fmt.Errorf("%w", report.Err))
}
