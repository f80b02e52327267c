package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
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
// write is called at most once. tf has the runner's backend, workspace, environment
// and variables, always locks, and must not be kept. Return its errors, which say
// how Terraform ended. A lost lock, a Terraform that was killed, a panic, or the
// death of this process puts applies on hold.
//
// The result is nil if write was not called. The error wraps write's, as it is: it may hold secrets.
func (r *Runner) Guard(ctx context.Context, req GuardRequest, write func(ctx context.Context, tf *tfexec.Terraform) error) (*GuardResult, error) {
	if strings.TrimSpace(req.What) == "" || write == nil {
		return nil, errors.New("a guarded write needs a function, and a description for the audit trail")
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // it changes nothing about the write
	c, err := r.openFor(ctx, out, toReadRecords, tfcli.EditCommands...)
	if err != nil {
		return nil, err
	}
	defer c.session.Close()
	report, err := c.Edit(ctx, attempt.Edit{
		Decision: ledger.AuditEntry{Action: "write", By: strings.TrimSpace(req.By), Reason: req.Reason, Detail: req.What},
		Excused:  req.DespiteHolds,
		Do:       func(ctx context.Context, e *tfcli.Editor) error { return e.Lend(ctx, write) },
	})
	if report.RunID == "" {
		return nil, err
	}
	return &GuardResult{Outcome: Outcome(report.Kind), RunID: report.RunID, StateCopy: report.StateCopy}, err
}

// Edit implements [bridge.Call].
func (c *call) Edit(ctx context.Context, e attempt.Edit) (attempt.EditReport, error) {
	report, err := c.edit(ctx, e)
	if report.RunID != "" && !report.RecordLeftOpen {
		c.session.Tidy(ctx, time.Time{})
	}
	if err != nil {
		return attempt.EditReport{}, c.explain(ctx, err)
	}
	var verdict error
	switch {
	case len(report.Holds) > 0:
		verdict = incidentOf(report.Report)
	case report.UnlockFailed:
		verdict = ErrUnlockFailed
	case report.Acquiring != nil && report.Acquiring.Kind != statelock.Other:
		verdict = &LockError{Kind: report.Acquiring.Kind, Lock: report.Acquiring.Lock, detail: "Terraform did not get the lock"}
	}
	if report.Err == nil {
		return report, verdict
	}
	// Formatted here, since the Error method of terraform-exec's error for a cancelled success panics.
	return report, errors.Join(verdict, fmt.Errorf("%w", report.Err))
}

func (c *call) edit(ctx context.Context, e attempt.Edit) (none attempt.EditReport, err error) {
	if err := c.claim(ctx); err != nil {
		return none, err
	}
	job, err := c.newJob(ctx, record.NewID(), c.runner.opts.Change)
	if err != nil {
		return none, err
	}
	if !e.IsRecovery {
		c.introduce(ctx)
		if err := c.checkAllowed(ctx, job.Change, e.Excused); err != nil {
			return none, err
		}
	}
	leave, err := takeTurn(ctx, job)
	if err != nil {
		return none, err
	}
	defer leave()

	e.Decision.By = cmp.Or(e.Decision.By, proc.Who())
	e.Decision.Detail = plain.Line(c.session.Redact(e.Decision.Detail))
	do := e.Do
	e.Do = func(ctx context.Context, editor *tfcli.Editor) error {
		c.out.flush(ctx, briefFlush) // so that its output comes after ours
		return do(ctx, editor)
	}
	return job.Edit(ctx, e)
}
