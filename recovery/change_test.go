package recovery_test

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestWritesTakeATurnAndLeaveARecord(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	s.applyWithoutSaving()
	line := queue.New(s.store, must(statelock.ReadBackend(s.Dir, nil))(t).State())
	ahead := must(line.Join(t.Context(), "", ""))(t)
	_, err := s.reconciler(recovery.Options{Runner: safeapply.Options{LockTimeout: safeapply.NoWait}}).Merge(t.Context(), nil)
	expectError(t, err, safeapply.ErrLocked, "the run of")
	check(t, ahead.Leave(t.Context()))

	var open []ledger.Attempt
	var once sync.Once
	records := s.ledger()
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == http.MethodPost {
			once.Do(func() { open, _ = records.OpenAttempts(t.Context()) })
		}
		return 0
	})
	must(s.reconciler(recovery.Options{}).Merge(t.Context(), nil))(t)
	once.Do(func() {})
	finished := must(records.FinishedAttempts(t.Context()))(t)
	last := finished[len(finished)-1]
	expect(t, "the last run", []string{last.ID, strconv.FormatBool(last.Edit), last.Outcome}, []string{open[len(open)-1].ID, "true", "applied"})
}

func TestLockThatAnImportLeftIsCleared(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("a"))
	s.crash(created("a", "a1"))
	var refused atomic.Bool
	records := s.ledger()
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "UNLOCK" && bytes.Contains(body, []byte("state-push")) && refused.CompareAndSwap(false, true) {
			// A lock is tied to an edit only if its process was seen, and a push can end between two looks.
			testlab.Eventually(t, "the push to be seen", func() bool {
				open, _ := records.OpenAttempts(t.Context())
				return slices.ContainsFunc(open, func(run ledger.Attempt) bool { return run.Command == "state push" })
			})
			return http.StatusForbidden
		}
		return 0
	})
	var output testlab.Buffer
	r := s.reconciler(recovery.Options{Runner: safeapply.Options{Output: &output, LockTimeout: safeapply.NoWait}})
	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), nil))(t)), []string{"a"})
	expectText(t, output.String(), "could not release its lock")
	must(r.Verify(t.Context(), nil))(t)
}

func TestAWriteThatDoesNotWaitOutlastsAReadOfTheLock(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("a"))
	s.crash(created("a", "a1"))
	var tries atomic.Int32
	s.backend.Intercept(func(method string, body []byte) int {
		if method != "LOCK" || !bytes.Contains(body, []byte("state-push")) {
			return 0
		}
		s.backend.SetLock(nil)
		if tries.Add(1) == 1 {
			s.backend.SetLock([]byte(`{"ID": "a-read", "Operation": "` + statelock.OperationInspect + `"}`))
		}
		return 0
	})
	r := s.reconciler(recovery.Options{Runner: safeapply.Options{LockTimeout: safeapply.NoWait}})
	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), nil))(t)), []string{"a"})
	expect(t, "the tries for the lock", tries.Load(), 2)
}

func TestMistypedWorkspaceIsNotCreated(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Stack = testlab.NewStack(t, "")
	_, err := s.reconciler(recovery.Options{Runner: safeapply.Options{Workspace: "oops"}}).Report(t.Context())
	expectError(t, err, safeapply.ErrNoWorkspace, "oops")
	expect(t, "a new workspace", s.Has("terraform.tfstate.d"), false)
}
