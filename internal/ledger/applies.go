package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

// An apply's audit entry costs no request. Its open record has all that the entry needs from before
// Terraform starts, and whoever closes that record stores the entry. Until then, readers work it out.

// Provenance is where an apply came from.
type Provenance struct {
	Actor       string `json:"actor"`
	Approver    string `json:"approver,omitempty"`
	Digest      string `json:"digest"`
	Summary     string `json:"summary"`
	Commit      string `json:"commit,omitempty"`
	Uncommitted bool   `json:"uncommitted,omitempty"`
}

// An AuditedApply is the part of an [AuditEntry] that only an apply has.
type AuditedApply struct {
	RunID       string `json:"run_id"`
	Approver    string `json:"approver,omitempty"`
	PlanID      string `json:"plan_id"`
	Digest      string `json:"digest"`
	Commit      string `json:"commit,omitempty"`
	Uncommitted bool   `json:"uncommitted,omitempty"`
}

// isAudited is false for a plan, for an edit, which has entries of its own, and for an apply that said it never started.
func (a Attempt) isAudited() bool {
	return a.Provenance != Provenance{} && (a.Outcome != "" || a.Finished.IsZero())
}

// applyEntry gives every writer the same ID. An apply that was given up for dead can still report its
// end, and that entry then follows the first.
func (l *Ledger) applyEntry(a Attempt) AuditEntry {
	digest := sha256.Sum256([]byte(a.ID))
	suffix := [6]byte(digest[:6])
	suffix[5] = byte(min(len(a.Outcome), 1))
	p := a.Provenance
	return AuditEntry{
		ID: record.IDAt(a.Started, suffix), Time: a.Started, From: a.Who, State: l.state,
		Action: "apply", By: p.Actor, Detail: p.Summary, Result: Result(a.Outcome), Change: a.Change,
		Apply: &AuditedApply{
			RunID: RunOf(a.ID), Approver: p.Approver, PlanID: a.PlanID, Digest: p.Digest, Commit: p.Commit, Uncommitted: p.Uncommitted,
		},
	}
}

// closingEntry is the entry of an attempt that is being closed. One that never reported its end has crashed.
func (l *Ledger) closingEntry(a Attempt) AuditEntry {
	entry := l.applyEntry(a)
	entry.Result = cmp.Or(entry.Result, "unknown")
	return entry
}

// applyRecords returns that entry, if there is one, for the archive.
func (l *Ledger) applyRecords(a Attempt) ([]looseRecord, error) {
	if !a.isAudited() {
		return nil, nil
	}
	entry := l.closingEntry(a)
	data, err := auditFormat.Encode(entry)
	return []looseRecord{{name: path.Join(auditArea, entry.ID), data: data}}, err
}

// auditApply stores that entry loose, for the next sweep to archive.
func (l *Ledger) auditApply(ctx context.Context, a Attempt) error {
	if !a.isAudited() {
		return nil
	}
	entry := l.closingEntry(a)
	return putOnce(ctx, l.store, auditFormat, l.key(auditArea, entry.ID), entry)
}

// TrailWithOpenApplies is [Ledger.AuditTrail] with the applies whose records are still open.
func (l *Ledger) TrailWithOpenApplies(ctx context.Context) ([]AuditEntry, error) {
	open, err := l.OpenAttempts(ctx) // first, so that one which closes meanwhile is not missed
	if err != nil {
		return nil, err
	}
	trail, err := l.AuditTrail(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range open {
		entry := l.applyEntry(a)
		supersedes := func(e AuditEntry) bool {
			return e.ID == entry.ID || a.Outcome == "" && e.Apply != nil && e.Apply.RunID == entry.Apply.RunID
		}
		if a.isAudited() && !slices.ContainsFunc(trail, supersedes) {
			trail = append(trail, entry)
		}
	}
	slices.SortFunc(trail, func(a, b AuditEntry) int { return strings.Compare(a.ID, b.ID) })
	return trail, nil
}
