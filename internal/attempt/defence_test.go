package attempt_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// applyAnd applies, and calls meddle once the lock is signed. The apply then works for another minute.
func (l *lab) applyAnd(meddle func()) (attempt.Report, error) {
	l.terraform.Work = func() faketf.End {
		time.Sleep(10*time.Second + time.Millisecond)
		meddle()
		time.Sleep(time.Minute)
		return faketf.Finish
	}
	return l.apply()
}

func TestALockIsRetaken(t *testing.T) {
	t.Parallel()
	inLab(t, "before anyone writes", func(t *testing.T, l *lab) {
		report, err := l.applyAnd(func() { l.backend.SetLock(nil) })
		l.wantEnd(report, err, outcome.Applied)
		if !slices.Contains(l.audited(), "lock_retaken") {
			t.Errorf("the trail has %q", l.audited())
		}
	})
	inLab(t, "after someone has written", func(_ *testing.T, l *lab) {
		report, err := l.applyAnd(func() {
			l.backend.SetLock(nil)
			l.backend.Write()
		})
		l.wantEnd(report, err, outcome.LockLost, ledger.LockLost)
	})
}

func TestAnUnlockIsNotUndoneByAHolderThatMissedItsNotice(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		onCall := l.session.Judge
		onCall.Inspector = l.backend
		var blind atomic.Bool
		l.backend.Intercept = func(_ context.Context, method string) error {
			if method == "Retake" {
				t.Error("the lock was retaken")
			}
			if method == "Inspect" && blind.Load() {
				return errors.New("no answer")
			}
			return nil
		}
		report, err := l.applyAnd(func() {
			blind.Store(true)
			finding := &holder.Finding{Lock: l.backend.Lock(), Report: liveness.Report{Verdict: liveness.Unknown}}
			if _, err := onCall.Unlock(t.Context(), finding, holder.Removal{By: "on-call", Attestation: "it looked dead"}); err != nil {
				t.Error(err)
			}
			blind.Store(false)
		})
		l.wantEnd(report, err, outcome.LockLost, ledger.LockLost)
	})
}

func TestARetakeThatLandsLateStillHasARun(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		l.backend.Intercept = func(ctx context.Context, method string) error {
			if method == "Retake" {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		var late *statelock.Lock
		report, err := l.applyAnd(func() {
			late = l.backend.Lock()
			l.backend.SetLock(nil)
		})
		l.wantEnd(report, err, outcome.LockLost, ledger.LockLost)
		l.backend.SetLock(late)
		if finding, err := l.session.Current(t.Context()); err != nil || finding.Attempt == nil || finding.Attempt.ID != report.RunID {
			t.Errorf("got %+v, %v", finding, err)
		}
	})
}

func TestRemovingItsOwnSignedLockIsAudited(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		l.terraform.Work = func() faketf.End {
			time.Sleep(time.Minute)
			return faketf.FailToUnlock
		}
		report, err := l.apply()
		l.wantEnd(report, err, outcome.Applied)
		actions := l.audited()
		if l.backend.Lock() != nil || !slices.Contains(actions, "release") || !slices.Contains(actions, "release_result") {
			t.Errorf("the lock is %+v, and the trail has %q", l.backend.Lock(), actions)
		}
	})
}
