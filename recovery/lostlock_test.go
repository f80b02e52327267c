package recovery_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// On http, reading a free lock takes it for a moment, and a bare Terraform that asks just then is
// refused. So an apply that is to be evicted reads the lock in the server, and cannot retake it.
func (s *site) onlooker(ctx context.Context, backend *statelock.Backend) (statelock.Inspector, error) {
	overHTTP, err := statelock.Open(ctx, backend)
	if err != nil {
		return nil, err
	}
	inServer, err := s.backend.DefendingInspector(ctx, backend)
	return struct {
		statelock.Inspector
		statelock.StateReader
	}{inServer, overHTTP.(statelock.StateReader)}, err
}

// evict starts a tfsafe apply, and has a bare terraform in laptop force-unlock
// it while db is in flight. finish lets the apply end.
func (s *site) evict(laptop *testlab.Stack, env map[string]string) (finish func()) {
	s.Terraform("apply", "-auto-approve", "-target=terraform_data.base") // on an empty state, the first write would win
	done := make(chan error, 1)
	opts := s.options()
	opts.Env = env
	opts.Inspector = s.onlooker
	runner := must(safeapply.New(s.Dir, &opts))(s.t)
	go func() {
		_, err := runner.Run(s.t.Context(), &safeapply.PlanOptions{Targets: []string{"terraform_data.db"}})
		done <- err
	}()
	s.AwaitStarted("db")
	testlab.Eventually(s.t, "the apply to know its lock", func() bool {
		return slices.ContainsFunc(must(s.ledger().OpenAttempts(s.t.Context()))(s.t), func(run ledger.Attempt) bool { return run.LockID != "" })
	})
	laptop.Terraform("force-unlock", "-force", s.backend.LockID())
	return func() {
		s.Release("db")
		expectError(s.t, <-done, safeapply.ErrLockLost)
	}
}

var collidingConfig = []string{object("base"), object("network"), object("db", after("network"), gate("db")), object("hotfix", gate("hotfix"))}

// The intruder writes last, so state loses all that the evicted apply made.
func TestEvictedApplyIsOverwritten(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, collidingConfig...)
	laptop := s.checkOut(collidingConfig...)
	finish := s.evict(laptop, nil)
	intruder := laptop.Start("apply", "-auto-approve", "-target=terraform_data.hotfix")
	laptop.AwaitStarted("hotfix")
	finish()

	r := s.reconciler(recovery.Options{Verifier: s})
	_, err := r.Adopt(t.Context(), nil)
	expectError(t, err, safeapply.ErrLocked, "Let it finish")
	laptop.Release("hotfix")
	expect(t, "the intruder's exit code", intruder.Wait(t), 0)

	r = s.reconciler(recovery.Options{Verifier: s, Logs: []string{s.saveLog(intruder.Output())}, By: "on-call"})
	report := expectRows(t, r, "base managed none", "db orphan adopt", "hotfix managed none", "network orphan adopt")
	expect(t, "the number of writers", len(report.Writers), 2)
	expectText(t, report.Text(), "Two different versions have serial 2", "(outcome: lock_lost)")
	_, err = r.Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "2 problems")
	s.expectOnHold()

	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), nil))(t)), []string{"network", "db"})
	expect(t, "the holds lifted", len(must(r.Verify(t.Context(), nil))(t).Lifted), 1)
	s.expectRecovered(4)
	expect(t, "the audit trail", strings.Join(s.audited(), " "), "hold_set recover_report recover_verify recover_preserve "+
		"recover_adopt recover_adopt_result recover_verify hold_lift")
}

// The evicted apply writes last. The intruder kept no log, and made a second network.
func TestIntruderIsOverwritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, collidingConfig...)
	laptop := s.checkOut(collidingConfig...)
	laptop.Release("hotfix")
	finish := s.evict(laptop, nil)
	laptop.Terraform("apply", "-auto-approve", "-target=terraform_data.hotfix", "-target=terraform_data.network")

	r := s.reconciler(recovery.Options{Verifier: s})
	_, err := r.Adopt(t.Context(), nil)
	expectError(t, err, recovery.ErrApplyRunning)
	must(r.Preserve(t.Context()))(t)
	finish()

	report := expectRows(t, r, "base managed none", "db managed none", "hotfix orphan adopt", "network duplicate decide", "network managed none")
	adoption := must(r.Adopt(t.Context(), nil))(t)
	expect(t, "the imports", addressesOf(adoption), []string{"hotfix"})
	expect(t, "the number skipped", len(adoption.Skipped), 1)
	_, err = r.Verify(t.Context(), nil)
	expectError(t, err, recovery.ErrUnreconciled, "duplicate")

	spare := report.Objects[slices.IndexFunc(report.Objects, func(o recovery.Object) bool { return o.Condition == recovery.Duplicate })]
	check(t, os.Remove(filepath.Join(s.cloud, spare.ID)))
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(4)
}
