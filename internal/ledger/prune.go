package ledger

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
)

const (
	// KeptRuns is how many finished applies a state keeps, with their journals, and how many plans.
	KeptRuns = 100
	// abandonedAfter is how long a run on another machine may be silent before pruning takes it to be
	// over.
	abandonedAfter = 24 * time.Hour
)

// Prune tidies up after a successful apply, which started Terraform at lockedAt. That apply got the
// lock, so no attempt that ended earlier still has one, and their records are closed unless work may be
// missing from state. Prune then deletes all but the newest [KeptRuns] finished applies, unless an
// incident is unresolved.
//
// A run may not be allowed to read saved state versions, so those stay.
func (l *Ledger) Prune(ctx context.Context, lockedAt time.Time) error {
	open, err := l.OpenAttempts(ctx)
	if err != nil {
		return err
	}
	for _, a := range open {
		if settled, err := l.tidy(ctx, a, lockedAt); err != nil || !settled {
			return err
		}
	}
	finished, err := l.store.List(ctx, l.key("finished"))
	if err != nil || len(finished) <= KeptRuns {
		return err
	}
	if holds, err := l.Holds(ctx); err != nil || len(holds) > 0 {
		return err
	}
	return forEach(ctx, finished[:len(finished)-KeptRuns], func(ctx context.Context, key string) error {
		if err := deleteAll(ctx, l, journalFormat, l.key("journals", path.Base(key))); err != nil {
			return err
		}
		return attemptFormat.Delete(ctx, l.store, key)
	})
}

// PruneRuns deletes the runs for one purpose that are over and not among the
// newest [KeptRuns], with their logs.
func (l *Ledger) PruneRuns(ctx context.Context, purpose Purpose) error {
	all, err := l.store.List(ctx, l.key("calls", string(purpose)))
	if err != nil {
		return err
	}
	keys := withoutRequests(all)
	return forEach(ctx, keys[:max(len(keys)-KeptRuns, 0)], func(ctx context.Context, key string) error {
		run, version, err := runFormat.Get(ctx, l.store, key)
		if err != nil || run.ID == "" || run.Finished.IsZero() && !run.Process.Gone() && time.Since(run.Beat) < abandonedAfter {
			return nil //nolint:nilerr // one that we cannot read is not ours to delete
		}
		if run.HasLog {
			err = deleteAll(ctx, l, logFormat, l.key("logs", path.Base(key)))
		}
		if err == nil && slices.Contains(all, key+cancelSuffix) {
			err = cancelFormat.Delete(ctx, l.store, key+cancelSuffix)
		}
		if err != nil {
			return err
		}
		return l.store.Delete(ctx, key, version)
	})
}

// IsDueToPrune picks one run in eight to prune. Finding out whether there is anything to delete takes
// three listings, and a few records too many do no harm. The last digit of an ID is random, so going
// by that needs no stored counter.
func IsDueToPrune(runID string) bool {
	return strings.HasSuffix(runID, "0") || strings.HasSuffix(runID, "8")
}

// tidy closes an open attempt if it is over, and reports whether it has nothing unresolved.
func (l *Ledger) tidy(ctx context.Context, a Attempt, lockedAt time.Time) (settled bool, err error) {
	if !a.MayHaveUnsavedWork {
		if overBefore(a, lockedAt) {
			err = l.CloseAttempt(ctx, a)
		}
		return true, err
	}
	// The caller's apply would not have started beside an attempt that was going. If this one is, it opens its record again.
	settled, err = l.LeftNothing(ctx, a)
	if settled && a.Started.Before(lockedAt) {
		err = attemptFormat.Delete(ctx, l.store, l.key("open", a.ID))
	}
	return settled, err
}

// overBefore reports whether a ended before t. A wrong answer costs little: an attempt that is alive
// writes its record again, and a missing record only makes a verdict Unknown.
func overBefore(a Attempt, t time.Time) bool {
	if !a.Finished.IsZero() {
		return a.Finished.Before(t)
	}
	lastBeat := a.LastBeat().Add(liveness.HeartbeatInterval)
	if proc.ID(a.Supervisor).Gone() {
		return lastBeat.Before(t)
	}
	return t.Sub(lastBeat) > abandonedAfter
}

func deleteAll[T any](ctx context.Context, l *Ledger, format record.Format[T], parent string) error {
	keys, err := l.store.List(ctx, parent)
	if err != nil {
		return err
	}
	return forEach(ctx, keys, func(ctx context.Context, key string) error { return format.Delete(ctx, l.store, key) })
}

// forEach works on several keys at a time, and stops at the first error.
func forEach(ctx context.Context, keys []string, do func(ctx context.Context, key string) error) error {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(4)
	for _, key := range keys {
		work.Go(func() error { return do(ctx, key) })
	}
	return work.Wait()
}
