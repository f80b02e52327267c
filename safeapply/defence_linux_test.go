package safeapply_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// These test a run's side of the defence. Package field tests it on S3.

// A sharedStore passes for one that other machines can reach.
type sharedStore struct {
	store.Store
	name string
}

func (s sharedStore) String() string { return s.name }

func (s *site) awaitLockSaying(text string) {
	s.t.Helper()
	testlab.Eventually(s.t, "the lock to say "+text, func() bool { return strings.Contains(string(s.backend.Lock()), text) })
}

// startDefended returns once the apply has signed its lock.
func (s *site) startDefended(opts safeapply.Options) (*checkout, *call) {
	c := s.checkout(testlab.Gated("a"))
	if opts.Inspector == nil {
		opts.Inspector = s.backend.DefendingInspector
	}
	run := c.start(opts)
	c.AwaitStarted("a")
	s.awaitLockSaying("Do NOT force-unlock")
	return c, run
}

func TestALockThatIsRemovedIsPutBack(t *testing.T) {
	s := newSite(t)
	c, run := s.startDefended(safeapply.Options{Env: map[string]string{"TFSAFE_ORIGIN_URL": "http://127.0.0.1/jobs/7"}})
	wantText(t, string(s.backend.Lock()), "http://127.0.0.1/jobs/7")
	wantNoText(t, string(s.backend.Lock()), s.storeDir)
	s.backend.SetLock(nil)
	s.awaitLockSaying("RETAKEN")
	// Until the run has checked the gap for writes, it would take Terraform's own for another writer's.
	c.awaitOutput("WARNING: Someone removed this apply's lock")
	c.Release("a")
	run.ends(safeapply.Applied, nil)
	c.wantAudit("lock_retaken", "hold_set", "hold_lift")
	c.wantHolds()
	s.wantState("a")
}

type writingFirst struct {
	statelock.Inspector
	statelock.Defender
	write func()
}

func (w writingFirst) Retake(ctx context.Context, lock statelock.Lock) error {
	w.write()
	return w.Defender.Retake(ctx, lock)
}

func TestAWriteInTheGapIsStillAnIncident(t *testing.T) {
	s := newSite(t)
	s.backend.SetState(stateWith("old"))
	c, run := s.startDefended(safeapply.Options{Inspector: func(ctx context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		inspector, err := s.backend.DefendingInspector(ctx, b)
		defender, _ := inspector.(statelock.Defender)
		return writingFirst{inspector, defender, func() { s.backend.SetState(stateWith("hotfix")) }}, err
	}})
	s.backend.SetLock(nil)
	c.awaitEvent(safeapply.EventLockLost)
	s.awaitLockSaying("RETAKEN")
	testlab.Eventually(t, "word of the writer", func() bool {
		return strings.Contains(fmt.Sprint(c.status().Notes), "lost its lock and is still running")
	})
	c.Release("a")
	run.ends(safeapply.LockLost, safeapply.ErrLockLost) // though Terraform's own unlock succeeded
	c.wantHolds(safeapply.HoldLockLost)
	s.wantState("a")
}

func TestASuccessorsLockIsLeftAlone(t *testing.T) {
	s := newSite(t)
	c, run := s.startDefended(safeapply.Options{})
	s.backend.SetLock(foreignLock("quicker", 0))
	c.awaitEvent(safeapply.EventLockLost)
	c.Release("a")
	if run.ends(safeapply.LockLost, safeapply.ErrLockLost); s.backend.LockID() != "quicker" {
		t.Errorf("the lock is now %s", s.backend.Lock())
	}
}

func TestTheDefenceHasOneSwitch(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{Inspector: s.backend.DefendingInspector, NoLockDefence: true})
	c.awaitBoundRunInFlight("a")
	s.backend.SetLock(nil)
	c.awaitEvent(safeapply.EventLockLost)
	c.Release("a")
	run.ends(safeapply.LockLost, safeapply.ErrLockLost)
	c.wantAudit("hold_set")
}

func TestAnAttestationFromAnotherStoreIsRefusedAndThenNotUndone(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	s := newSite(t)
	c, run := s.startDefended(safeapply.Options{Store: sharedStore{s.store, "s3://team/tfsafe"}})
	elsewhere, err := store.NewDir(t.TempDir())
	must(t, err)
	// The on-call is on another machine, where the holder's name means nothing.
	onCall := c.runner(safeapply.Options{Store: elsewhere, Inspector: func(ctx context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		inspector, err := s.backend.DefendingInspector(ctx, b)
		defender, _ := inspector.(statelock.Defender)
		return struct {
			statelock.Inspector
			statelock.Defender
		}{alteredInspector{inspector, func(lock *statelock.Lock) *statelock.Lock { lock.Who = "ci@runner-7"; return lock }}, defender}, err
	}})
	if status, err := onCall.Status(t.Context()); err != nil || status.OtherStore != "s3://team/tfsafe" {
		t.Errorf("status = %+v, %v", status, err)
	}
	request := safeapply.UnlockRequest{LockID: s.backend.LockID(), By: "oncall", Attestation: "it looks stuck"}
	_, err = onCall.Unlock(t.Context(), request)
	wantError(t, err, safeapply.ErrOtherStore)
	wantText(t, err.Error(), "s3://team/tfsafe")

	request.StoreUnreachable = true
	_, err = onCall.Unlock(t.Context(), request)
	must(t, err)
	trail, err := onCall.Audit(t.Context())
	must(t, err)
	wantText(t, withoutApplies(trail)[0].Detail, "declared unreachable")
	c.awaitEvent(safeapply.EventLockLost)
	c.Release("a")
	run.ends(safeapply.LockLost, safeapply.ErrLockLost)
	c.wantAudit("hold_set")
}
