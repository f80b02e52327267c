package recovery_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func dismiss(t *testing.T, r *recovery.Reconciler, want recovery.DoubtKind) {
	t.Helper()
	report := must(r.Report(t.Context()))(t)
	expect(t, "the doubts", kindsOf(report), []recovery.DoubtKind{want})
	expectText(t, report.Text(), "dismiss it by its ID, "+report.Doubts[0].ID)
	must(r.Dismiss(t.Context(), recovery.DismissRequest{IDs: []string{report.Doubts[0].ID}, Reason: "I looked"}))(t)
}

func TestOrdinaryHistoryIsNoFork(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("a"), object("b"))
	versions := s.keepVersions()
	applying(s.Stack, "a")()
	applying(s.Stack, "b")()
	s.Terraform("destroy", "-auto-approve", "-target=terraform_data.b")

	r := s.reconciler(versions.options())
	expect(t, "the next step", expectRows(t, r, "a managed none").Next(), recovery.StepNone)
	result := must(r.Verify(t.Context(), nil))(t)
	expect(t, "the work left", len(result.Remaining), 1)
	read := map[string]bool{}
	for _, source := range result.Sources {
		read[source.Name] = source.Read
	}
	expect(t, "what was read", []bool{read["the current state"], read["the backend's past versions"], read["logs of other applies"]}, []bool{true, true, false})
	expectText(t, must(s.reconciler(recovery.Options{}).Report(t.Context()))(t).Text(), "there is no way to list them on the http backend")
}

func TestRollbackIsDismissed(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t, object("a"), object("b"))
	versions := s.keepVersions()
	applying(s.Stack, "a")()
	s.Write("good.tfstate", string(s.backend.State()))
	applying(s.Stack, "b")()
	s.Terraform("state", "push", "-force", "good.tfstate")

	r := s.reconciler(versions.options())
	expectRows(t, r, "a managed none", "b orphan adopt")
	expectError(t, errorOf(r.Dismiss(t.Context(), recovery.DismissRequest{IDs: []string{"fork-typo"}, Reason: "why"})), recovery.ErrWhichDoubt)
	if _, err := s.reconciler(recovery.Options{}).Dismiss(t.Context(),
		recovery.DismissRequest{IDs: []string{"any"}, Reason: "why"}); err == nil || errors.Is(err, recovery.ErrWhichDoubt) {
		t.Fatalf("a dismissal without a name gave %v", err)
	}
	dismiss(t, r, recovery.DoubtFork)
	expect(t, "the fork", expectRows(t, r, "a managed none").Forks[0].Resolution, recovery.ForkDismissed)
	expect(t, "the forks to merge", len(must(r.Merge(t.Context(), nil))(t).Forks), 0)
	must(r.Verify(t.Context(), nil))(t)
	if !slices.Contains(s.audited(), "recover_dismiss") {
		t.Error("the dismissal was not audited")
	}
}

// With no state to begin from, the second writer saves the first one's, and its own work is in no version.
func TestOverlappingFirstAppliesAreNotVerified(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db", gate("db")), object("hotfix"))
	versions := s.keepVersions()
	job := s.Start("apply", "-auto-approve", "-target=terraform_data.db")
	s.AwaitStarted("db")
	s.backend.SetLock(nil)
	applying(s.checkOut(s.Read("main.tf")), "hotfix")()
	s.Release("db")
	job.Wait(t)
	expect(t, "the number of objects in state, and in the cloud", []int{len(s.managed()), len(s.existing())}, []int{1, 2})
	expectError(t, errorOf(s.reconciler(versions.options()).Verify(t.Context(), nil)), recovery.ErrUnreconciled)
}

func TestUnreadVersionsAreADoubt(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t)
	versions := s.keepVersions()
	versions.failure = errors.New("access denied")
	r := s.reconciler(versions.options())
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "past versions: access denied")
	dismiss(t, r, recovery.DoubtUnread)
	result := must(r.Verify(t.Context(), nil))(t)
	if !slices.Contains(result.Sources, recovery.Source{Name: "the backend's past versions", Detail: "access denied"}) {
		t.Errorf("the result does not name what was not read: %v", result.Sources)
	}
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "access denied") // that leave was for one incident
}

func TestUnlockOfABareWriterIsRemembered(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t, object("db"))
	unlock := func(id string, operation statelock.Operation) {
		s.backend.SetLock([]byte(`{"ID": "` + id + `", "Operation": "` + string(operation) + `", "Who": "ci@runner-7"}`))
		must(s.runner().Unlock(t.Context(), safeapply.UnlockRequest{LockID: id, By: "on-call", Attestation: "the job is over", NoHold: true}))(t)
	}
	r := s.reconciler(recovery.Options{By: "on-call"})
	unlock("reader", statelock.OperationPlan)
	unlock("first", statelock.OperationApply)
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "removed the lock of a writer (ci@runner-7)")

	withLog := s.reconciler(recovery.Options{Logs: []string{s.saveLog("No changes. Your infrastructure matches the configuration.\n")}})
	must(withLog.Verify(t.Context(), nil))(t)
	unlock("second", statelock.OperationApply)
	dismiss(t, r, recovery.DoubtUnlock)
	must(r.Verify(t.Context(), nil))(t)
}

// Its lock was taken away, and its heartbeat has stopped. It may only be paused.
func TestSilentRunOnAnotherMachineBlocks(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for a heartbeat")
	}
	s := newSite(t)
	elsewhere := proc.ID{Host: "runner-7", BootID: "another", PID: 7}
	run := ledger.Attempt{
		Run:       liveness.Run{ID: record.NewID(), Started: time.Now(), Supervisor: liveness.ProcessID(elsewhere), Terraform: liveness.ProcessID(elsewhere)},
		Operation: statelock.OperationApply, Who: "ci@runner-7", LockID: "taken-away", MayHaveUnsavedWork: true,
	}
	must(s.ledger().SaveAttempt(t.Context(), run, store.Absent))(t)
	r := s.reconciler(recovery.Options{By: "on-call"})
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "nothing shows that it has ended", "dismiss it by its ID, run-"+run.ID)

	// With its supervisor gone, nothing waits for a heartbeat, and its Terraform is as much in doubt.
	gone := proc.Self()
	gone.StartTicks++
	run.Supervisor = liveness.ProcessID(gone)
	must(s.ledger().SaveAttempt(t.Context(), run, store.Absent))(t)
	probed := recovery.Options{}
	probed.Runner.Probes = []liveness.Probe{liveness.ProbeFunc(func(context.Context, liveness.Holder) (liveness.Evidence, error) {
		return liveness.Evidence{Verdict: liveness.Dead, Summary: "its job has ended"}, nil
	})}
	expect(t, "the doubts, given a probe", len(must(s.reconciler(probed).Report(t.Context()))(t).Doubts), 0)
	must(r.Dismiss(t.Context(), recovery.DismissRequest{IDs: []string{"run-" + run.ID}, Reason: "the machine was deleted"}))(t)
	expect(t, "the holds lifted", len(must(r.Verify(t.Context(), nil))(t).Lifted), 1)
}
