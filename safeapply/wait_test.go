package safeapply_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func noInspector(context.Context, *statelock.Backend) (statelock.Inspector, error) {
	return nil, errors.New("no credentials")
}

// isTerraformLocking tells Terraform's LOCK request from an inspection's.
func isTerraformLocking(method string, body []byte) bool {
	return method == "LOCK" && !strings.Contains(string(body), string(statelock.OperationInspect))
}

func TestAWaitNamesTheHolderAndStartsOnRelease(t *testing.T) {
	s := newSite(t)
	holder, waiter := s.checkout(testlab.Gated("a")), s.checkout(testlab.Gated("a")+resources("b"))
	bare := holder.Start("apply", "-auto-approve")
	holder.AwaitStarted("a")

	run := waiter.start(safeapply.Options{})
	status := waiter.awaitEvent(safeapply.EventWaiting).Status
	if status.Lock.ID != s.backend.LockID() || status.Lock.Operation != statelock.OperationApply || status.Verdict != liveness.Alive {
		t.Errorf("status = %+v", status)
	}
	holder.Release("a")
	bare.Wait(t)
	run.ends(safeapply.Applied, nil)
	s.wantState("a", "b")
}

func TestContentionIsTypedAndNamesTheTrueHolder(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.backend.SetLock(foreignLock("theirs", 45*time.Minute))
	for _, timeout := range []time.Duration{safeapply.NoWait, 300 * time.Millisecond} {
		_, err := c.runner(safeapply.Options{LockTimeout: timeout, Reclaim: true}).Run(t.Context(), nil)
		wantError(t, err, safeapply.ErrLocked)
		if failure, _ := errors.AsType[*safeapply.LockError](err); failure.Lock.ID != "theirs" || failure.Lock.Who != "ci@runner-7" {
			t.Errorf("holder = %+v", failure.Lock)
		}
	}
	if s.backend.LockID() != "theirs" {
		t.Error("the lock was removed")
	}
}

func TestARefusedLockIsNotContentionAndIsNotRetried(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	var tries atomic.Int32
	s.backend.Intercept(func(method string, body []byte) int {
		if isTerraformLocking(method, body) {
			tries.Add(1)
		}
		return map[string]int{"LOCK": http.StatusForbidden}[method]
	})
	_, err := c.plain().Run(t.Context(), nil)
	wantError(t, err, safeapply.ErrLockDenied)
	if errors.Is(err, safeapply.ErrLocked) || tries.Load() != 1 {
		t.Errorf("%d tries; %v", tries.Load(), err)
	}
}

func TestWithoutAnInspectorTerraformWaits(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.backend.SetLock(foreignLock("theirs", time.Minute))
	c.start(safeapply.Options{Inspector: noInspector, LockTimeout: time.Second}).ends("", safeapply.ErrLocked)

	var tries atomic.Int32
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == "LOCK" && tries.Add(1) == 2 {
			s.backend.SetLock(nil)
		}
		return 0
	})
	c.start(safeapply.Options{Inspector: noInspector}).ends(safeapply.Applied, nil)
	wantText(t, c.log.String(), "without reading the lock (no credentials)")
}

// stealBeforeApply gives the lock to someone else just as Terraform's apply asks for it.
func (s *site) stealBeforeApply() (stolen <-chan struct{}) {
	done := make(chan struct{})
	steal := sync.OnceFunc(func() {
		s.backend.SetLock(foreignLock("quicker", 0))
		close(done)
	})
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "LOCK" && strings.Contains(string(body), string(statelock.OperationApply)) {
			steal()
		}
		return 0
	})
	return done
}

func TestALostRaceIsRetriedAndItsWaitIsNotApplyTime(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.stealBeforeApply()
	run := c.start(safeapply.Options{})
	c.awaitEvent(safeapply.EventWaiting) // tfsafe's own wait, so Terraform's was cut short
	released := time.Now()
	s.backend.SetLock(nil)
	if result := run.ends(safeapply.Applied, nil); result.LockHeld > time.Since(released) {
		t.Errorf("LockHeld = %s, which includes waiting", result.LockHeld)
	}
	s.wantState("a")
}

// loseLockReplies gives Terraform a free lock, and answers as if that had failed.
func (s *site) loseLockReplies() {
	s.backend.Intercept(func(method string, body []byte) int {
		if isTerraformLocking(method, body) && s.backend.Lock() == nil {
			s.backend.SetLock(body)
			return http.StatusBadGateway
		}
		return 0
	})
}

func TestTerraformWaitingForItsOwnLockIsNotASilentHang(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.loseLockReplies()
	run := c.start(safeapply.Options{})
	c.awaitOutput("it is waiting for itself")
	run.cancel()
	run.ends("", context.Canceled)
}

func TestAPlanThatNeverGotTheLockCanBeTriedAgain(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.savedPlan(safeapply.Options{})
	s.stealBeforeApply()
	_, err := c.loadAndApply(safeapply.Options{LockTimeout: safeapply.NoWait})
	wantError(t, err, safeapply.ErrLocked)
	s.backend.SetLock(nil)
	_, err = c.loadAndApply(safeapply.Options{})
	must(t, err)
}

func TestAHoldPlacedWhileTerraformWaitsStopsTheApply(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	stolen := s.stealBeforeApply()
	run := c.start(safeapply.Options{Inspector: noInspector})
	<-stolen
	_, err := c.plain().SetHold(t.Context(), safeapply.HoldRequest{By: "oncall", Reason: "incident", For: time.Hour})
	must(t, err)
	run.ends("", safeapply.ErrOnHold)
	if s.backend.State() != nil {
		t.Error("state was written")
	}
}

func TestEachHolderGetsTheMeasuredTimeoutUnderAnOverallLimit(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	var holders atomic.Int32
	s.backend.Intercept(func(string, []byte) int {
		s.backend.SetLock(foreignLock(strings.Repeat("x", int(holders.Add(1))), 0))
		return 0
	})
	began := time.Now()
	c.start(safeapply.Options{MaxWait: 3 * time.Second, Timeouts: locktimeout.Options{Floor: time.Second, Default: time.Second}}).ends("", safeapply.ErrLocked)
	if waited := time.Since(began); waited < 3*time.Second {
		t.Errorf("gave up after %s, though no holder outstayed its timeout", waited)
	}
}

func TestRunsInOneDirectoryTakeTurnsButStatusDoesNot(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{})
	c.AwaitStarted("a")
	_, err := c.runner(safeapply.Options{LockTimeout: safeapply.NoWait}).Plan(t.Context(), nil)
	wantError(t, err, safeapply.ErrLocked)
	wantText(t, err.Error(), "another run in "+c.Dir)
	if status := c.status(); !status.Locked || len(status.Queue) != 1 {
		t.Errorf("status = %+v", status)
	}
	c.Release("a")
	run.ends(safeapply.Applied, nil)
}
