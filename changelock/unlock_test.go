package changelock_test

import (
	"context"
	"errors"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func (r *repo) authorizeWith(hook func(context.Context, changelock.UnlockRequest, []changelock.Lock) error) {
	var err error
	r.Locks, err = changelock.New(r.store, &changelock.Options{Authorize: hook})
	r.must(err)
}

func (r *repo) trail(dir string) []ledger.AuditEntry {
	entries, err := ledger.New(r.store, target(dir).State).AuditTrail(r.t.Context())
	r.must(err)
	return entries
}

func TestUnlockIsAuditedOnEachState(t *testing.T) {
	r := newRepo(t)
	r.plan("1", "web")
	r.apply("1", "db")
	r.apply("2", "dns")
	r.must(r.unlock("1"))
	r.wantHeld("2:dns")
	for _, dir := range []string{"db", "web"} {
		trail := r.trail(dir)
		if len(trail) != 2 {
			t.Fatalf("%s: %+v", dir, trail)
		}
		decision, result := trail[0], trail[1]
		if decision.Action != "change_unlock" || decision.By != "on-call" || decision.Reason != "abandoned" || decision.Change != "1" ||
			result.Decision != decision.ID || result.Detail != "removed" {
			t.Errorf("%s: %+v", dir, trail)
		}
	}
}

func TestNoLockGoesUnrecorded(t *testing.T) {
	for n, err := 1, errDown; err != nil; n++ {
		r := newRepo(t)
		r.apply("1", "db")
		r.store.failAt(n, false, false)
		err = r.unlock("1")
		r.store.around = nil
		if len(r.held()) == 0 && len(r.trail("db")) == 0 {
			t.Fatalf("a failure at call %d removed the lock and left no record", n)
		}
	}
}

func TestUnlockNeedsANameAndConsent(t *testing.T) {
	r := newRepo(t)
	r.apply("1", "db")
	_, err := r.Unlock(t.Context(), changelock.UnlockRequest{Change: "1", By: " "})
	r.want(err, changelock.ErrUnlockRefused)

	errNotOnCall := errors.New("not on call")
	r.authorizeWith(func(_ context.Context, req changelock.UnlockRequest, locks []changelock.Lock) error {
		if req.By != "on-call" || len(locks) != 1 || locks[0].Target != target("db") {
			t.Errorf("the hook saw %+v and %+v", req, locks)
		}
		return errNotOnCall
	})
	err = r.unlock("1")
	r.want(err, changelock.ErrUnlockRefused)
	r.want(err, errNotOnCall)
	r.wantHeld("1:db")
}

func TestUnlockSparesLocksTakenAfterIt(t *testing.T) {
	r := newRepo(t)
	r.apply("1", "db")
	r.authorizeWith(func(context.Context, changelock.UnlockRequest, []changelock.Lock) error {
		r.start("1", "web") // relies on the lock on db too
		return nil
	})
	r.must(r.unlock("1"))
	r.wantHeld("1:db", "1:web")
	if trail := r.trail("db"); trail[1].Detail == "removed" {
		t.Errorf("the trail says %+v", trail)
	}
}

func TestUnlockRefusesWhileTheApplyIsAlive(t *testing.T) {
	for _, dir := range []string{"db", "none"} {
		t.Run(dir, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t)
			r.plan("1", "db")
			r.start("1", dir)
			book := ledger.New(r.store, target(dir).State)
			run := ledger.Attempt{Run: liveness.Run{ID: record.NewID()}, Operation: statelock.OperationApply, Change: "1"}
			recorder, err := book.Open(t.Context(), run, book)
			r.must(err)
			err = r.unlock("1")
			recorder.Stop()
			r.want(err, changelock.ErrUnlockRefused)
			r.wantHeld("1:db")

			r.must(book.CloseAttempt(t.Context(), run))
			r.must(r.unlock("1"))
			r.wantHeld()
		})
	}
}
