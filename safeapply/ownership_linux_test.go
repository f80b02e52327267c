package safeapply_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// inspectingThrough shows the runner each lock as alter leaves it.
func inspectingThrough(alter func(*statelock.Lock) *statelock.Lock) statelock.OpenFunc {
	return func(ctx context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		inspector, err := statelock.Open(ctx, b)
		return alteredInspector{inspector, alter}, err
	}
}

type alteredInspector struct {
	statelock.Inspector
	alter func(*statelock.Lock) *statelock.Lock
}

func (a alteredInspector) Inspect(ctx context.Context) (*statelock.Lock, error) {
	lock, err := a.Inspector.Inspect(ctx)
	if lock != nil {
		lock = a.alter(lock)
	}
	return lock, err
}

func TestAnInspectorThatLooksElsewhereWarnsAndRaisesNoAlarm(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	opts := safeapply.Options{Inspector: inspectingThrough(func(*statelock.Lock) *statelock.Lock { return nil })}
	run := c.start(opts)
	c.awaitOutput("its lock is not where the inspector looks")
	status, err := c.runner(opts).Status(t.Context())
	if must(t, err); status.Locked || status.Next().Kind != safeapply.StepWait {
		t.Errorf("through that inspector, the next step is %+v", status.Next())
	}
	c.Release("a")
	run.ends(safeapply.Applied, nil)
	c.wantHolds()
}

func TestALockIsTiedEvenIfItsRunDiedBeforeReadingIt(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	run := c.crashApply()
	var lock map[string]string
	must(t, json.Unmarshal(s.backend.Lock(), &lock))
	created, err := time.Parse(time.RFC3339Nano, lock["Created"])
	must(t, err)
	run.LockID, run.LockedBy = "", created.Add(10*time.Millisecond)
	_, err = c.ledger().SaveAttempt(t.Context(), run, store.Absent)
	must(t, err)
	// Another test's Terraform may look for a moment as if it could be the holder.
	testlab.Eventually(t, "proof of death", func() bool { return c.status().Verdict == liveness.Dead })

	// The same, if it died even before its record said so.
	run.LockedBy = time.Time{}
	_, err = c.ledger().SaveAttempt(t.Context(), run, store.Absent)
	witness := filepath.Join(s.storeDir, "witnesses", run.ID)
	must(t, errors.Join(err, os.MkdirAll(filepath.Dir(witness), 0o700), os.WriteFile(witness, nil, 0o600), os.Chtimes(witness, time.Time{},
		created.Add(10*time.Millisecond))))
	ask := func() *safeapply.Status {
		status, err := c.runner(safeapply.Options{Store: s.store.Store}).Status(t.Context())
		must(t, err)
		return status
	}
	testlab.Eventually(t, "proof of death", func() bool { return ask().Verdict == liveness.Dead })

	// A successor has the same name, but began before the run did, or after it had the lock.
	for _, created := range []time.Time{run.Started.Add(-time.Millisecond), created.Add(11 * time.Millisecond)} {
		lock["ID"], lock["Created"] = "successor", created.Format(time.RFC3339Nano)
		successor, err := json.Marshal(lock)
		must(t, err)
		s.backend.SetLock(successor)
		if status := ask(); status.Verdict == liveness.Dead || status.Run != nil {
			t.Errorf("status = %+v", status)
		}
	}
}

func TestASecondWaiterReclaimsWhatTheFirstCannot(t *testing.T) {
	s := newSite(t)
	first, second := s.checkout(resources("a")), s.checkout(resources("a"))
	s.backend.SetLock([]byte(strings.Replace(string(foreignLock("dead", 0)), "Apply", "Plan", 1)))
	blind := first.start(safeapply.Options{Reclaim: true})
	first.awaitEvent(safeapply.EventWaiting)
	sighted := second.start(safeapply.Options{Reclaim: true, Probes: verdictProbe(liveness.Dead)})
	blind.ends(safeapply.Applied, nil)
	sighted.ends(safeapply.NoChanges, nil)
}

func TestWaitingWhileAliveOutlastsTheMeasuredTimeout(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.backend.SetLock(foreignLock("theirs", 0))
	opts := safeapply.Options{WaitWhileAlive: true, Timeouts: locktimeout.Options{Floor: time.Second, Default: time.Second}}
	c.start(opts).ends("", safeapply.ErrLocked) // not known to be alive

	opts.Probes = verdictProbe(liveness.Alive)
	run := c.start(opts)
	c.awaitOutput("still alive, so the wait goes on")
	s.backend.SetLock(nil)
	run.ends(safeapply.Applied, nil)
}

func TestAnUnlockCanPlaceAHoldFirst(t *testing.T) {
	s := newSite(t)
	c := s.checkout("")
	s.backend.SetLock(foreignLock("bare", 0))
	var heldFirst bool
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "UNLOCK" && strings.Contains(string(body), "bare") {
			holds, _ := c.ledger().Holds(t.Context())
			heldFirst = len(holds) == 1
		}
		return 0
	})
	_, err := c.plain().Unlock(t.Context(), safeapply.UnlockRequest{LockID: "bare", By: "oncall", Attestation: "the laptop is off", Hold: true})
	if must(t, err); !heldFirst {
		t.Error("the lock went before the hold came")
	}
	c.wantHolds(safeapply.HoldUnfinishedApply)
}
