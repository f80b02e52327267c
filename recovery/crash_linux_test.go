package recovery_test

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// kill -9 of the program that embeds tfsafe, with one object made, one in flight and one to come.
func TestKilledApply(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("network"), object("db", after("network"), gate("db")), object("app", after("db")))
	cmd := exec.Command(must(os.Executable())(t), s.Binary)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), applyVar+"="+s.store.Path())
	job := testlab.Start(t, cmd)
	s.AwaitStarted("db")
	testlab.Eventually(t, "the apply to record its lock and its progress", func() bool {
		runs := must(s.ledger().OpenAttempts(t.Context()))(t)
		return runs[0].LockID != "" && slices.ContainsFunc(must(s.ledger().Journal(t.Context(), runs[0].ID))(t), func(e ledger.Entry) bool {
			return e.Address == "terraform_data.db" && e.Step == ledger.Provisioning
		})
	})
	check(t, cmd.Process.Signal(syscall.SIGKILL))
	job.Wait(t)
	check(t, os.Remove(s.Path("started.db"))) // ends the provisioner, which outlives Terraform
	testlab.Eventually(t, "the holder to be dead", func() bool { return must(s.runner().Status(t.Context()))(t).Verdict == liveness.Dead })

	expectRows(t, s.reconciler(recovery.Options{}), "app may_have_started check", "db orphan adopt", "network orphan adopt")
	r := s.reconciler(recovery.Options{Verifier: s})
	expectRows(t, r, "app removed none", "db orphan adopt", "network orphan adopt")
	_, err := r.Adopt(t.Context(), nil)
	expectError(t, err, safeapply.ErrLocked, "which is dead", "remove its lock")
	expectNext(t, err, recovery.StepUnlock)
	must(s.runner().Unlock(t.Context(), safeapply.UnlockRequest{LockID: s.backend.LockID(), By: "on-call"}))(t)

	expect(t, "the imports", addressesOf(must(r.Adopt(t.Context(), nil))(t)), []string{"network", "db"})
	expectRows(t, s.reconciler(recovery.Options{}), "app may_have_started check", "db managed none", "network managed none")
	expect(t, "the work left", must(r.Verify(t.Context(), nil))(t).Remaining,
		[]safeapply.ResourceChange{{Address: "terraform_data.app", Action: safeapply.ActionCreate}})
	must(s.runner().Run(t.Context(), nil))(t)
	s.expectRecovered(3)
}
