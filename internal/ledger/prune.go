package ledger

import (
	"context"
	"strings"
	"time"
)

// Prune is [Ledger.Tidy], which replaces it, after a successful apply.
func (l *Ledger) Prune(ctx context.Context, lockedAt time.Time) error {
	l.sawOpenAttempt.Store(true)
	return l.Tidy(ctx, lockedAt)
}

// PruneRuns is [Ledger.Tidy], which replaces it, after any other run.
func (l *Ledger) PruneRuns(ctx context.Context, _ Purpose) error { return l.Tidy(ctx, time.Time{}) }

// IsDueToPrune picks one run in eight. [Ledger.Tidy] replaces it, and knows when there is work to do.
func IsDueToPrune(runID string) bool {
	return strings.HasSuffix(runID, "0") || strings.HasSuffix(runID, "8")
}
