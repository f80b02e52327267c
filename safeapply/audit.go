package safeapply

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// An AuditEntry records one apply, or one decision about a state, or its result.
type AuditEntry struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// From is the user@host that wrote the entry.
	From  string          `json:"from"`
	State statelock.State `json:"state"`

	// Action is a name such as "apply", "unlock", "unlock_result" or "hold_set".
	Action string `json:"action"`
	// By is the name given for whoever decided, or an apply's actor. tfsafe does not authenticate it.
	By     string `json:"by"`
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Result is a code for how a decision ended: a write's [Outcome] or, for a lock,
	// "removed", "already_gone", "left" or "may_remain". It is empty for an apply that has not
	// reported its end, because it is running or has crashed.
	Result string `json:"result,omitempty"`
	// Decision is the ID of the entry that this one is the result of.
	Decision string              `json:"decision,omitempty"`
	Change   string              `json:"change,omitempty"`
	Lock     *statelock.Lock     `json:"lock,omitempty"`
	Verdict  liveness.Verdict    `json:"verdict,omitempty"`
	Evidence []liveness.Evidence `json:"evidence,omitempty"`
	// Apply is set if Action is "apply". Time is then its start, and Detail its plan's summary.
	Apply *AuditedApply `json:"apply,omitempty"`
}

// An AuditedApply says what an apply applied, and on whose word.
type AuditedApply struct {
	RunID string `json:"run_id"`
	// Approver is the name given to [Plan.SetApprover], if any.
	Approver string `json:"approver,omitempty"`
	// These are as in [Plan].
	PlanID      string `json:"plan_id"`
	Digest      string `json:"digest"`
	Commit      string `json:"commit,omitempty"`
	Uncommitted bool   `json:"uncommitted,omitempty"`
}

// Audit returns the state's audit trail, oldest first. It has every apply that started, however it
// ended. tfsafe never changes or removes an entry, except that an open apply's gives way to its final one.
func (r *Runner) Audit(ctx context.Context) ([]AuditEntry, error) {
	stored, err := using(ctx, r, toReadRecords, func(c *call) ([]ledger.AuditEntry, error) { return c.session.Ledger.TrailWithOpenApplies(ctx) })
	if err != nil {
		return nil, err
	}
	entries := make([]AuditEntry, len(stored))
	for i, e := range stored {
		entries[i] = AuditEntry{
			ID: e.ID, Time: e.Time, From: e.From, State: e.State, Action: e.Action, By: e.By, Reason: e.Reason, Detail: e.Detail,
			Result: string(e.Result), Decision: e.Decision, Change: e.Change, Lock: e.Lock, Verdict: e.Verdict, Evidence: e.Evidence,
			Apply: (*AuditedApply)(e.Apply),
		}
	}
	return entries, nil
}

func (c *call) provenanceOf(plan *Plan) ledger.Provenance {
	m := &plan.manifest
	return ledger.Provenance{
		Actor: c.runner.actor(), Approver: plan.approver, Digest: m.Digest, Summary: summaryOf(m.Summary).String(),
		Commit: m.Commit, Uncommitted: m.Uncommitted != "",
	}
}
