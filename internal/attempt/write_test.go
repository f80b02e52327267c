package attempt_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

type write func() (attempt.Report, error)

// forEachWrite runs the test with an apply, and again with an edit.
func forEachWrite(t *testing.T, test func(*testing.T, *lab, write)) {
	t.Parallel()
	inLab(t, "apply", func(t *testing.T, l *lab) { test(t, l, l.apply) })
	inLab(t, "edit", func(t *testing.T, l *lab) { test(t, l, l.edit) })
}

func TestAWriteIsOnRecordWhileItRuns(t *testing.T) {
	forEachWrite(t, func(t *testing.T, l *lab, write write) {
		l.terraform.Work = func() faketf.End {
			time.Sleep(time.Minute)
			blocks, err := holder.ReadBlocks(t.Context(), l.session.Ledger, "")
			if err != nil || len(blocks.Active) != 1 {
				t.Errorf("others see %+v, %v", blocks, err)
			}
			return faketf.Finish
		}
		report, err := write()
		l.wantEnd(report, err, outcome.Applied)
		if open := l.open(); len(open) > 0 || l.backend.Serial() != 1 {
			t.Errorf("it left %+v open, at serial %d", open, l.backend.Serial())
		}
	})
}

func TestAWriteWhoseLockIsTakenAwayPlacesAHold(t *testing.T) {
	forEachWrite(t, func(_ *testing.T, l *lab, write write) {
		l.terraform.Work = func() faketf.End {
			l.backend.SetLock(theirLock())
			l.backend.Write()
			return faketf.Finish
		}
		report, err := write()
		l.wantEnd(report, err, outcome.LockLost, ledger.LockLost)
	})
}

func TestAWriteThatIsKilledPlacesAHoldAndKeepsItsRecord(t *testing.T) {
	forEachWrite(t, func(t *testing.T, l *lab, write write) {
		l.terraform.Work = func() faketf.End {
			time.Sleep(time.Second)
			return faketf.Die
		}
		report, err := write()
		l.wantEnd(report, err, outcome.Unknown, ledger.Unfinished)
		if open := l.open(); len(open) != 1 || holder.Match(l.backend.Lock(), open[0], time.Time{}) == holder.No {
			t.Errorf("nothing accounts for its lock: %+v", open)
		}
	})
}

func TestAWriteThatCannotUnlockSaysSo(t *testing.T) {
	forEachWrite(t, func(_ *testing.T, l *lab, write write) {
		l.terraform.Work = func() faketf.End { return faketf.FailToUnlock }
		report, err := write()
		l.wantEnd(report, err, outcome.AppliedUnlockFailed)
	})
}

func TestAHoldThatComesDuringTheWaitStopsAWrite(t *testing.T) {
	forEachWrite(t, func(t *testing.T, l *lab, write write) {
		l.backend.SetLock(theirLock())
		time.AfterFunc(time.Minute, func() {
			if err := l.session.Ledger.PlaceHold(t.Context(), ledger.Hold{ID: "freeze", Cause: ledger.Manual}); err != nil {
				t.Error(err)
			}
			l.backend.SetLock(nil)
		})
		_, err := write()
		if _, held := errors.AsType[*holder.HeldError](err); !held || l.terraform.Commands > 0 || len(l.open()) > 0 {
			t.Errorf("got %v after %d commands", err, l.terraform.Commands)
		}
	})
}

// On pg a lock can vanish while its holder lives, so the record has to keep a second writer out.
func TestAWriteWaitsForAnotherThatHasNoLock(t *testing.T) {
	forEachWrite(t, func(t *testing.T, l *lab, write write) {
		other := ledger.Attempt{Run: liveness.Run{ID: "other", Started: time.Now()}, Operation: statelock.OperationApply, MayHaveUnsavedWork: true}
		recorder, err := l.session.Ledger.Open(t.Context(), other, l.session.Ledger)
		must(t, err)
		var ended atomic.Bool
		time.AfterFunc(time.Minute, func() {
			ended.Store(true)
			recorder.Stop()
			if err := recorder.Discard(t.Context()); err != nil {
				t.Error(err)
			}
		})
		l.terraform.Starting = func() {
			if !ended.Load() {
				t.Error("it started beside the other writer")
			}
		}
		report, err := write()
		l.wantEnd(report, err, outcome.Applied)
	})
}

func TestAWriteNeedsTheStoreToStartButNotToFinish(t *testing.T) {
	forEachWrite(t, func(t *testing.T, l *lab, write write) {
		l.storeDown.Store(true)
		if _, err := write(); err == nil || l.terraform.Commands > 0 {
			t.Fatalf("got %v after %d commands", err, l.terraform.Commands)
		}

		l.storeDown.Store(false)
		l.terraform.Work = func() faketf.End {
			l.storeDown.Store(true)
			time.Sleep(time.Minute)
			return faketf.Finish
		}
		report, err := write()
		l.storeDown.Store(false)
		l.wantEnd(report, err, outcome.Applied, ledger.Unfinished)
		if !report.RecordLeftOpen {
			t.Error("it does not say that its record is open")
		}
	})
}

func TestAnApplyThatLosesTheRaceWaitsAndSpendsItsPlanOnce(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		l.terraform.Starting = sync.OnceFunc(func() {
			l.backend.SetLock(theirLock())
			time.AfterFunc(time.Minute, func() { l.backend.SetLock(nil) })
		})
		report, err := l.apply()
		l.wantEnd(report, err, outcome.Applied)
		if l.retries.Load() != 1 {
			t.Errorf("it tried again %d times", l.retries.Load())
		}
		if _, err := l.apply(); !errors.Is(err, attempt.ErrPlanUsed) {
			t.Errorf("a second apply gave %v", err)
		}
	})
}

func TestAPlanPassesAHoldAndLeavesNoRecord(t *testing.T) {
	inLab(t, "plan", func(t *testing.T, l *lab) {
		must(t, l.session.Ledger.PlaceHold(t.Context(), ledger.Hold{ID: "freeze", Cause: ledger.Manual}))
		if report, err := l.job().Plan(t.Context(), tfcli.PlanArgs{}, false); err != nil || !report.Planned || len(l.open()) > 0 {
			t.Errorf("got %+v, %v", report, err)
		}
		if _, err := l.job().Plan(t.Context(), tfcli.PlanArgs{}, true); !errors.As(err, new(*holder.HeldError)) {
			t.Errorf("a plan that is to be applied gave %v", err)
		}
	})
}
