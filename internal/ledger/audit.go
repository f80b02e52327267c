package ledger

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

var auditFormat = record.Format[AuditEntry]{Kind: "audit", Version: 1}

// An AuditEntry records one decision, or its result. It holds no secret.
type AuditEntry struct {
	// ID, Time, From and State are filled in by [Ledger.Audit].
	ID    string          `json:"id"`
	Time  time.Time       `json:"time"`
	From  string          `json:"from"`
	State statelock.State `json:"state"`

	// Action is a snake_case name, such as "unlock" or "unlock_result".
	Action string `json:"action"`
	By     string `json:"by"`
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Result is a code for how a decision ended.
	Result Result `json:"result,omitempty"`
	// Decision is the ID of the entry that this one is the result of.
	Decision string              `json:"decision,omitempty"`
	Change   string              `json:"change,omitempty"`
	Lock     *statelock.Lock     `json:"lock,omitempty"`
	Verdict  liveness.Verdict    `json:"verdict,omitempty"`
	Evidence []liveness.Evidence `json:"evidence,omitempty"`
	// Apply is set if Action is "apply".
	Apply *AuditedApply `json:"apply,omitempty"`
}

// A Result is how a decision ended. A write's is its outcome, and these are a removal's.
type Result string

// What became of a lock that was to be removed.
const (
	LockRemoved     Result = "removed"
	LockAlreadyGone Result = "already_gone"
	LockLeft        Result = "left"
	LockMayRemain   Result = "may_remain"
)

// LeftLock reports whether the entry is the result of a removal that left the lock in place.
func (e AuditEntry) LeftLock() bool {
	// Stored entries may have no code, and then Detail starts with it.
	return e.Result == LockLeft || e.Result == "" && strings.HasPrefix(e.Detail, string(LockLeft))
}

// Audit appends an entry and returns its ID. Entries are never changed or removed.
func (l *Ledger) Audit(ctx context.Context, entry AuditEntry) (string, error) {
	entry.ID = record.NewID()
	entry.Time = time.Now().UTC()
	if err := l.audit(ctx, entry); err != nil {
		return "", err
	}
	return entry.ID, nil
}

// audit writes the entry loose first. That needs no other record to be readable, and a policy that
// forbids deleting under audit/ keeps it so.
func (l *Ledger) audit(ctx context.Context, entry AuditEntry) error {
	entry.From = proc.Who()
	entry.State = l.state
	if mask := l.secrecy.Redact; mask != nil {
		entry.Reason = mask(entry.Reason)
		entry.Detail = mask(entry.Detail)
	}
	loose, err := create(ctx, l, auditFormat, path.Join(auditArea, entry.ID), entry)
	if err != nil {
		return fmt.Errorf("recording %s in the audit trail: %w", entry.Action, err)
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	if archived, _ := l.archiveIfSmall(ctx, records{loose.name: loose.data}); archived {
		l.dropArchived(ctx, []looseRecord{loose})
	} else {
		l.MarkUntidy()
	}
	return nil
}

// AuditTrail returns every entry, oldest first.
func (l *Ledger) AuditTrail(ctx context.Context) ([]AuditEntry, error) {
	return findAll(ctx, l, auditFormat, auditArea)
}
