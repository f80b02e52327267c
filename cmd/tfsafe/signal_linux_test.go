package main

import (
	"bytes"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// halfDone finishes one resource, and then stays in flight on terraform_data.db.
var halfDone = `resource "terraform_data" "network" {}` +
	strings.Replace(testlab.Gated("db"), "{", "{\n  depends_on = [terraform_data.network]", 1)

// expectCleanStop checks that what [halfDone] finished is in state, and that nothing is in the way.
func (p *project) expectCleanStop() {
	p.t.Helper()
	if state := p.backend.State(); !bytes.Contains(state, []byte(`"name": "network"`)) && !bytes.Contains(state, []byte(`"name":"network"`)) {
		p.t.Errorf("the finished resource is not in state:\n%s", state)
	}
	if status := p.status(); status.Locked || status.Hold != nil || len(status.Queue) > 0 {
		p.t.Errorf("something was left in the way: %+v", status)
	}
}

// pauseStateWrites holds Terraform in the middle of saving its state, which is
// when a second interrupt would do harm.
func (p *project) pauseStateWrites() (awaitWrite, resume func()) {
	writing, resumed := make(chan struct{}, 10), make(chan struct{})
	p.backend.Intercept(func(method string, _ []byte) int {
		if method == "POST" {
			writing <- struct{}{}
			select {
			case <-resumed:
			case <-p.t.Context().Done():
			}
		}
		return 0
	})
	return func() { testlab.Eventually(p.t, "a state write", func() bool { return len(writing) > 0 }) }, func() { close(resumed) }
}

// signal sends to the command's whole process group, as terminals and CI runners do.
func (i *invocation) signal(signals ...syscall.Signal) *invocation {
	i.t.Helper()
	for _, signal := range signals {
		if err := syscall.Kill(-i.Cmd.Process.Pid, signal); err != nil {
			i.t.Fatalf("%v: %v\n%s", signal, err, i.output())
		}
	}
	return i
}

func TestAnyNumberOfSignalsIsOneGracefulStop(t *testing.T) {
	t.Parallel()
	signals := []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
	for _, first := range signals {
		t.Run(first.String(), func(t *testing.T) {
			t.Parallel()
			p := newProject(t, halfDone)
			run := p.tfsafe("run", "--auto-approve", "--summary", "--json")
			p.AwaitStarted("db")
			awaitWrite, resume := p.pauseStateWrites()
			run.signal(first).says("Interrupt received")
			awaitWrite()
			run.signal(signals...).signal(signals...)
			resume()

			run.exits(130).says(`"outcome":"interrupted"`, `"exit_code":130`).omits("Two interrupts")
			p.expectCleanStop()
		})
	}
}

func TestASignalEndsAWait(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.backend.SetLock([]byte(`{"ID": "theirs", "Who": "ci@runner-7"}`))
	run := p.tfsafe("run", "--auto-approve").says("ci@runner-7")
	run.signal(syscall.SIGTERM).exits(130)
	if status := p.status(); status.Lock.ID != "theirs" || len(status.Queue) > 0 {
		t.Errorf("got %+v", status)
	}
}

func TestAClosedStdoutDoesNotStopTheApply(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"--json=false", "--json"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, halfDone)
			reader, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer writer.Close()
			cmd := p.prepare("tfsafe", "run", "--auto-approve", "--summary", format)
			cmd.Stdout = writer
			run := p.launch(cmd)
			p.AwaitStarted("db")
			reader.Close()
			p.Release("db")

			run.exits(0).says("stdout did not take all the output", "Applied in")
			p.expectCleanStop()
		})
	}
}

func TestAKilledPlanIsNotACleanStop(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	unlocking := make(chan struct{}, 1)
	p.backend.Intercept(func(method string, lock []byte) int {
		if method == "UNLOCK" && bytes.Contains(lock, []byte("OperationTypePlan")) {
			unlocking <- struct{}{}
			<-t.Context().Done()
		}
		return 0
	})
	plan := p.tfsafe("plan", "--out", "p", "--kill-after", "100ms")
	testlab.Eventually(t, "the unlock", func() bool { return len(unlocking) > 0 })
	plan.signal(syscall.SIGINT).exits(1).says("the state lock was not released").omits("cleanly")
}
