package safeapply_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func verdictProbe(verdict liveness.Verdict) []liveness.Probe {
	return []liveness.Probe{liveness.ProbeFunc(func(context.Context, liveness.Holder) (liveness.Evidence, error) {
		return liveness.Evidence{Probe: "fleet", Verdict: verdict, Subject: liveness.Container, Summary: "the fleet says so"}, nil
	})}
}

func (c *checkout) unlock(opts safeapply.Options, id, attestation string) (*safeapply.UnlockResult, error) {
	return c.runner(opts).Unlock(c.t.Context(), safeapply.UnlockRequest{LockID: id, By: "oncall", Attestation: attestation})
}

func (c *checkout) wantAudit(actions ...string) []safeapply.AuditEntry {
	c.t.Helper()
	entries := c.decisions()
	var got []string
	for _, e := range entries {
		got = append(got, e.Action)
	}
	if !slices.Equal(got, actions) {
		c.t.Fatalf("audit trail = %q, want %q", got, actions)
	}
	return entries
}

func awaitEmptyGroup(t *testing.T, run ledger.Attempt) {
	testlab.Eventually(t, "the process group to empty", func() bool {
		members, err := proc.ID(run.Terraform).Group()
		return err == nil && len(members) == 0
	})
}

// crashApply kills a job, and with it all of Terraform, while slow is in flight.
func (c *checkout) crashApply() ledger.Attempt {
	job := c.job().start(c.t)
	run := c.awaitBoundRunInFlight("slow")
	job.Kill()
	must(c.t, os.Remove(c.Path("started.slow"))) // which ends the provisioner
	awaitEmptyGroup(c.t, run)
	return run
}

func TestALiveSilentHolderIsNeverUnlocked(t *testing.T) {
	s := newSite(t)
	c, other := s.checkout(twoSteps), s.checkout(twoSteps)
	job := c.job().start(t)
	run := c.awaitBoundRunInFlight("slow")
	s.backend.SetLock(regexp.MustCompile(`"Created":"\d{4}`).ReplaceAll(s.backend.Lock(), []byte(`"Created":"1999`)))
	// Not even a probe that wrongly calls its machine dead.
	opts := safeapply.Options{Probes: verdictProbe(liveness.Dead), Reclaim: true, LockTimeout: safeapply.NoWait}

	for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGSTOP} {
		must(t, errors.Join(job.Cmd.Process.Signal(signal), syscall.Kill(-run.Terraform.PID, signal)))
		_, err := other.unlock(opts, run.LockID, "it is ancient")
		wantError(t, err, safeapply.ErrHolderAlive)
		_, err = other.runner(opts).Plan(t.Context(), nil)
		wantError(t, err, safeapply.ErrLocked)
	}

	must(t, errors.Join(job.Cmd.Process.Signal(syscall.SIGCONT), syscall.Kill(-run.Terraform.PID, syscall.SIGCONT)))
	c.Release("slow")
	if job.Wait(t) != 0 {
		t.Error(job.Output())
	}
	s.wantState("done", "slow")
	c.wantAudit()
}

func TestAKilledApplyIsDeadOnceItsGroupEmpties(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	job := c.job().start(t)
	run := c.awaitBoundRunInFlight("slow")
	job.Kill()
	testlab.Eventually(t, "Terraform to die", func() bool { return proc.ID(run.Terraform).Fate() == proc.Exited })
	if status := c.status(); status.Verdict == liveness.Dead {
		t.Errorf("dead while its provisioner runs: %+v", status.Evidence)
	}

	c.Release("slow")
	awaitEmptyGroup(t, run)
	if status := c.status(); status.Verdict != liveness.Dead || status.Run.ID != run.ID {
		t.Fatalf("status = %+v", status)
	}
	_, err := c.plain().Plan(t.Context(), nil) // it would otherwise wait two hours
	wantError(t, err, safeapply.ErrHolderDead)
	wantText(t, err.Error(), run.LockID, "Remove the lock")
}

func TestUnlockingADeadApplyRecordsAndHoldsFirst(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	run := c.crashApply()
	var before []safeapply.AuditEntry
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == "UNLOCK" && before == nil {
			before = c.decisions()
		}
		return 0
	})

	result, err := c.unlock(safeapply.Options{}, run.LockID, "")
	must(t, err)

	entries := c.wantAudit("unlock", "hold_set", "unlock_result")
	if decision := entries[0]; len(before) != 2 || decision.By != "oncall" || decision.Lock.ID != run.LockID || decision.Verdict != liveness.Dead ||
		len(decision.Evidence) == 0 {
		t.Errorf("%d entries came before the removal; the decision is %+v", len(before), decision)
	}
	if !result.Removed || s.backend.LockID() != "" {
		t.Error("the lock is still there")
	}
	c.start(safeapply.Options{}).ends("", safeapply.ErrOnHold)
	if again, err := c.unlock(safeapply.Options{}, run.LockID, ""); err != nil || again.Removed {
		t.Errorf("a second unlock: %+v, %v", again, err)
	}
}

func TestAnUnknownHolderNeedsAnAttestation(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.backend.SetLock(foreignLock("theirs", 30*24*time.Hour))

	_, err := c.unlock(safeapply.Options{}, "theirs", " \n")
	wantError(t, err, safeapply.ErrNeedsAttestation)
	_, err = c.unlock(safeapply.Options{}, "another", "I checked")
	wantError(t, err, safeapply.ErrOtherLock)
	_, err = c.unlock(safeapply.Options{Probes: verdictProbe(liveness.Alive)}, "theirs", "I checked")
	wantError(t, err, safeapply.ErrHolderAlive)
	if _, err = c.plain().Unlock(t.Context(), safeapply.UnlockRequest{LockID: "theirs", Attestation: "I checked"}); err == nil {
		t.Error("an unlock without a name")
	}
	s.store.Tap = func(_ context.Context, method, _ string) error {
		return map[string]error{"Put": testlab.ErrStoreDown}[method]
	}
	hasty := c.plain()
	safeapply.SetStorePatience(hasty, time.Second)
	_, err = hasty.Unlock(t.Context(), safeapply.UnlockRequest{LockID: "theirs", By: "oncall", Attestation: "I checked"})
	wantError(t, err, testlab.ErrStoreDown)
	if s.store.Tap = nil; s.backend.LockID() != "theirs" {
		t.Fatal("the lock was removed")
	}

	_, err = c.unlock(safeapply.Options{}, "theirs", "the runner was deleted")
	must(t, err)
	if entries := c.wantAudit("unlock", "hold_set", "unlock_result"); entries[0].Reason != "the runner was deleted" {
		t.Errorf("decision = %+v", entries[0])
	}
	s.wantState()
}

func TestReclaimAfterADeadPlanNeedsNoHuman(t *testing.T) {
	s := newSite(t)
	upstream := &site{t: t, backend: testlab.HTTPBackend(t)}
	upstream.backend.SetState(stateWith("network"))
	c := s.checkout(resources("a") + fmt.Sprintf(`data "terraform_remote_state" "upstream" {
  backend = "http"
  config  = { address = %q }
}`, upstream.backend.URL()))
	_, release := upstream.stall(http.MethodGet)
	job := c.job().start(t)
	c.awaitBoundRun()
	job.Kill()
	release()

	c.start(safeapply.Options{Reclaim: true}).ends(safeapply.Applied, nil)
	c.wantAudit("reclaim", "reclaim_result")
	s.wantState("a", "upstream")
}

func TestReclaimAfterADeadApplyEndsInAHold(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	c.crashApply()
	c.start(safeapply.Options{Reclaim: true}).ends("", safeapply.ErrOnHold)

	_, err := c.runner(safeapply.Options{Reclaim: true}).Plan(t.Context(), nil)
	must(t, err)
	c.wantAudit("reclaim", "hold_set", "reclaim_result")
	c.wantHolds(safeapply.HoldUnfinishedApply)
}

func TestTwoReclaimersLeaveANewHolderItsLock(t *testing.T) {
	s := newSite(t)
	first, second := s.checkout(twoSteps), s.checkout(twoSteps)
	dead := first.crashApply()
	// Both have judged the dead lock before either removes it. A new holder follows the first removal.
	var bothJudged sync.WaitGroup
	bothJudged.Add(2)
	replace := sync.OnceFunc(func() { s.backend.SetLock(foreignLock("newcomer", 0)) })
	s.backend.Intercept(func(method string, body []byte) (status int) {
		if method != "UNLOCK" || !strings.Contains(string(body), dead.LockID) {
			return 0
		}
		bothJudged.Done()
		bothJudged.Wait()
		replace()
		return 0
	})

	var calls []*call
	for _, c := range []*checkout{first, second} {
		r := c.runner(safeapply.Options{Reclaim: true, LockTimeout: safeapply.NoWait})
		calls = append(calls, background(t, func(ctx context.Context) (*safeapply.Result, error) {
			_, err := r.Plan(ctx, nil)
			return nil, err
		}))
	}
	for _, call := range calls {
		call.ends("", safeapply.ErrLocked)
	}
	if s.backend.LockID() != "newcomer" {
		t.Error("the new holder lost its lock")
	}
}

func TestAFinishedRunProvesNothingAboutItsSuccessor(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	s.backend.SetLock([]byte(strings.Replace(string(foreignLock("successor", 0)), "ci@runner-7", proc.Who(), 1)))
	if status := c.status(); status.Verdict == liveness.Dead || status.Run != nil {
		t.Errorf("status = %+v", status)
	}
}

func TestStatusLinksTheJobAndSaysHowLongAppliesTake(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	c.Write("more.tf", testlab.Gated("b"))
	run := c.start(safeapply.Options{Env: map[string]string{"GITLAB_CI": "true", "CI_JOB_URL": "http://127.0.0.1/infra/-/jobs/7", "CI_JOB_ID": "7"}})
	c.awaitBoundRunInFlight("b")
	status := c.status()
	if status.JobURL != "http://127.0.0.1/infra/-/jobs/7" || status.Verdict != liveness.Alive || status.Lock.Operation != statelock.OperationApply ||
		status.Typical == 0 {
		t.Errorf("status = %+v", status)
	}
	c.Release("b")
	run.ends(safeapply.Applied, nil)
}

func TestACrashOnTheLocalBackendBlocksThoughNoLockIsLeft(t *testing.T) {
	s := newSite(t)
	c := s.localCheckout(twoSteps)
	job := c.job().start(t)
	c.AwaitStarted("slow")
	job.Kill()
	c.Release("slow")
	c.start(safeapply.Options{}).ends("", safeapply.ErrOnHold)

	lifted, err := c.plain().LiftHolds(t.Context(), safeapply.LiftRequest{HoldID: c.status().Holds[0].ID, By: "oncall", Reason: "checked by hand"})
	if err != nil || len(lifted) != 1 || lifted[0].Cause != safeapply.HoldUnfinishedApply {
		t.Fatalf("lifted %+v, %v", lifted, err)
	}
	c.run(safeapply.Options{})
}

func TestAPlanMadeBeforeSomeoneElsesCrashIsBlocked(t *testing.T) {
	s := newSite(t)
	waiter, crasher := s.checkout(twoSteps), s.checkout(twoSteps)
	waiter.savedPlan(safeapply.Options{})
	crasher.crashApply()
	s.backend.SetLock(nil) // as a bare force-unlock would
	_, err := waiter.loadAndApply(safeapply.Options{})
	wantError(t, err, safeapply.ErrOnHold)
}

func TestKillingOnlyTerraformIsAnUnknownOutcome(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	run := c.start(safeapply.Options{})
	bound := c.awaitBoundRunInFlight("slow")
	must(t, syscall.Kill(-bound.Terraform.PID, syscall.SIGKILL))
	if result := run.ends(safeapply.OutcomeUnknown, safeapply.ErrOutcomeUnknown); !slices.Equal(result.Incomplete, []string{"terraform_data.slow"}) {
		t.Errorf("incomplete = %q", result.Incomplete)
	}
	awaitEmptyGroup(t, bound) // the run gives a killed provisioner only two seconds to go
	// This process lives on, as a service would.
	if status := c.status(); status.Verdict != liveness.Dead {
		t.Errorf("status = %+v", status)
	}
	journal, err := c.ledger().Journal(t.Context(), bound.ID)
	if err != nil || !slices.ContainsFunc(journal, func(e ledger.Entry) bool { return e.Address == "terraform_data.done" && e.ID != "" }) {
		t.Errorf("journal = %+v, %v", journal, err)
	}
}
