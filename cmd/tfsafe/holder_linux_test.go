package main

import (
	"slices"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// awaitOwnLock waits until a run has recorded which lock is its own.
func (p *project) awaitOwnLock() statusDocument {
	p.t.Helper()
	return p.awaitStatus("the run to know its lock", func(s statusDocument) bool { return s.Run != nil })
}

// showsWorkOn reports whether the store has both the run's lock and the start of this resource, which are written apart.
func (s statusDocument) showsWorkOn(address string) bool {
	return s.Run != nil && slices.Contains(s.Progress.Working, struct{ Address string }{address})
}

func (p *project) awaitVerdict(verdict string) statusDocument {
	p.t.Helper()
	return p.awaitStatus("the verdict "+verdict, func(s statusDocument) bool { return s.Verdict == verdict })
}

func TestALiveHolderKeepsItsLock(t *testing.T) {
	t.Parallel()
	p := newProject(t, testlab.Gated("db"))
	p.Env = []string{"TFSAFE_ORIGIN_URL=https://ci.example.com/jobs/81"}
	holder := p.tfsafe("run", "--auto-approve", "--summary")
	p.AwaitStarted("db")
	id := p.awaitOwnLock().Lock.ID

	status := p.tfsafe("status").says("alive    process: Terraform (PID", "Job      https://ci.example.com/jobs/81", "Next: wait.")
	if got := status.headline(); got != "ALIVE" {
		t.Errorf("the first word is %s", got)
	}
	status.omits("tfsafe unlock")
	p.tfsafe("unlock", id, "--by", "on-call", "--attest", "it looks stuck", "--json").exits(6).says(`"reason":"holder_alive"`)
	p.tfsafe("run", "--auto-approve", "--reclaim", "--lock-timeout", "0").exits(3).says("which is alive")
	if got := p.backend.LockID(); got != id {
		t.Fatalf("the lock is now %q", got)
	}

	waiter := p.tfsafe("run", "--auto-approve", "--json").says(`"type":"queued"`)
	p.Release("db")
	holder.exits(0)
	waiter.exits(0).says(`"outcome":"no_changes"`)
}

func TestAKilledApplyIsUnlockedAndLeavesAHold(t *testing.T) {
	t.Parallel()
	p := newProject(t, testlab.Gated("db"))
	holder := p.tfsafe("run", "--auto-approve", "--summary")
	p.AwaitStarted("db")
	id := p.awaitOwnLock().Lock.ID
	holder.signal(syscall.SIGKILL).exits(-1)

	// The provisioner outlives Terraform, and could still be changing things.
	p.awaitVerdict("unknown")
	p.tfsafe("unlock", id, "--by", "on-call").exits(6).says("its process group may still be at work")
	p.Release("db")
	advice := p.awaitVerdict("dead").Next
	if got := p.tfsafe("status").says("Next: " + advice).headline(); got != "DEAD" {
		t.Errorf("the first word is %s", got)
	}

	p.paste(advice).exits(0).says("Removed lock "+id, "Next: tfsafe recover report")
	if status := p.status(); status.Locked || status.Hold == nil || status.Hold.Cause != "unfinished_apply" {
		t.Errorf("got %+v", status)
	}
	p.tfsafe("run", "--auto-approve", "--reclaim").exits(5).says("tfsafe recover report")
	p.tfsafe("audit").exits(0).says("unlock by on-call", id, "verdict  dead", "evidence process, dead:", "detail   removed")
}

func TestReclaimAfterADeadPlanNeedsNobody(t *testing.T) {
	t.Parallel()
	upstream := testlab.HTTPBackend(t)
	upstream.SetState([]byte(`{"version": 4, "serial": 1, "lineage": "upstream", "outputs": {}}`))
	upstream.Intercept(func(string, []byte) int {
		<-t.Context().Done()
		return 0
	})
	p := newProject(t, `
resource "terraform_data" "a" {}
data "terraform_remote_state" "slow" {
  backend = "http"
  config  = { address = "`+upstream.URL()+`" }
}`)
	plan := p.tfsafe("plan", "--out", "p").says("data.terraform_remote_state.slow")
	p.awaitOwnLock()
	plan.signal(syscall.SIGKILL).exits(-1)
	upstream.Intercept(nil)

	p.tfsafe("plan", "--out", "p").exits(3).says("which is dead", "tfsafe unlock "+p.backend.LockID())
	p.tfsafe("run", "--auto-approve", "--summary", "--reclaim", "--json").exits(0).says(`"type":"reclaimed"`, `"outcome":"applied"`)
	p.tfsafe("audit").exits(0).says("reclaim by tfsafe for ")
}
