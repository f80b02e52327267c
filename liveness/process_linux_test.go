package liveness_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/inspection"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// holderOf returns the holder of an ancient lock, whose run recorded a process.
func holderOf(id proc.ID) liveness.Holder {
	return liveness.Holder{
		Lock: statelock.Lock{ID: "lock-1", Who: proc.Who(), Created: time.Now().AddDate(-1, 0, 0)},
		Run:  &liveness.Run{ID: "run-1", Supervisor: liveness.ProcessID(proc.Self()), Terraform: liveness.ProcessID(id)},
	}
}

// startGroup starts a shell script in a process group. Nothing reaps it before cmd.Wait.
func startGroup(t *testing.T, script string) (*exec.Cmd, proc.ID) {
	t.Helper()
	marker := "MARKER=" + t.Name()
	cmd := exec.Command("sh", "-c", script)
	cmd.Env = append(os.Environ(), marker)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var id proc.ID
	testlab.Eventually(t, "the script to start", func() (ok bool) { id, ok = proc.Child(marker); return ok })
	t.Cleanup(func() { _, _ = id.KillGroup(), cmd.Wait() })
	return cmd, id
}

// signal signals a process, and waits for that to take effect.
func signal(t *testing.T, id proc.ID, sig syscall.Signal, effect proc.Fate) {
	t.Helper()
	if err := syscall.Kill(id.PID, sig); err != nil {
		t.Fatal(err)
	}
	testlab.Eventually(t, sig.String(), func() bool { return id.Fate() == effect })
}

func expectProcess(t *testing.T, h liveness.Holder, verdict liveness.Verdict, summary string) {
	t.Helper()
	e := ask(t, liveness.ProcessProbe(), h)
	if expect(t, e, verdict, summary); e.Probe != "process" || e.Subject != liveness.Process {
		t.Errorf("got %+v", e)
	}
}

func TestProcessIsAliveUntilKilled(t *testing.T) {
	cmd, id := startGroup(t, "exec sleep 300")
	h := holderOf(id)
	expectProcess(t, h, liveness.Alive, "is running")

	signal(t, id, syscall.SIGSTOP, proc.Stopped)
	expectProcess(t, h, liveness.Alive, "is paused")

	signal(t, id, syscall.SIGKILL, proc.Exited)
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id.PID)); !bytes.Contains(stat, []byte(") Z ")) {
		t.Fatalf("not a zombie: %s, %v", stat, err)
	}
	expectProcess(t, h, liveness.Dead, "its process group is empty")

	_ = cmd.Wait()
	expectProcess(t, h, liveness.Dead, "its process group is empty")
}

func TestSurvivingChildIsUnknownAndNamed(t *testing.T) {
	_, id := startGroup(t, "sleep 300 & wait")
	var child proc.Member
	testlab.Eventually(t, "the child", func() bool {
		members, _ := id.Group()
		for _, m := range members {
			if m.Name == "sleep" {
				child = m
			}
		}
		return child.PID != 0
	})
	signal(t, id, syscall.SIGKILL, proc.Exited)
	expectProcess(t, holderOf(id), liveness.Unknown, fmt.Sprintf("may still be at work: sleep (PID %d)", child.PID))

	signal(t, child.ID, syscall.SIGKILL, proc.Exited)
	expectProcess(t, holderOf(id), liveness.Dead, "its process group is empty")
}

func TestReusedPIDProvesNothing(t *testing.T) {
	_, id := startGroup(t, "exec sleep 300")
	id.StartTicks-- // the record of the PID's previous owner
	expectProcess(t, holderOf(id), liveness.Unknown, "belongs to another process")
}

func TestSameHostNameInAnotherPIDNamespaceProvesNothing(t *testing.T) {
	// The shell is PID 1 there, so that the recorded process has an ordinary PID.
	cmd := exec.Command("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", `"$0"; :`, os.Args[0])
	cmd.Env = append(os.Environ(), identifyEnv+"=1")
	out, err := cmd.Output()
	if err != nil {
		testlab.Unavailable(t, "cannot make a PID namespace: "+err.Error())
	}
	var id proc.ID
	if self := proc.Self(); json.Unmarshal(out, &id) != nil || id.Host != self.Host || id.BootID != self.BootID || id.PIDNamespace == self.PIDNamespace {
		t.Fatalf("the process there is %s, and we are %+v", out, self)
	}
	expectProcess(t, holderOf(id), liveness.Unknown, "another machine, boot or PID namespace")
}

func TestSupervisorsWord(t *testing.T) {
	_, id := startGroup(t, "exec sleep 300")
	h := holderOf(id)
	h.Run.Ended = time.Now()
	expectProcess(t, h, liveness.Alive, "is running")

	h.Run.Terraform.Host = "elsewhere"
	expectProcess(t, h, liveness.Dead, "its supervisor saw")
	if e := ask(t, liveness.ProcessProbe(), h); !e.At.Equal(h.Run.Ended) {
		t.Errorf("At = %s, want %s", e.At, h.Run.Ended)
	}
	expectProcess(t, holderOf(proc.ID{}), liveness.Unknown, "did not record its Terraform")
}

func TestHeartbeatDoesNotOutvoteALocalProcess(t *testing.T) {
	_, id := startGroup(t, "exec sleep 300")
	signal(t, id, syscall.SIGKILL, proc.Exited)
	var beats int64
	heartbeat := liveness.HeartbeatProbe(func(context.Context, string) (int64, error) { beats++; return beats, nil })
	if report := liveness.Check(t.Context(), holderOf(id), []liveness.Probe{liveness.ProcessProbe(), heartbeat}, nil); report.Verdict != liveness.Dead {
		t.Errorf("got %+v", report)
	}
}

func TestStrandedInspectionLock(t *testing.T) {
	_, id := startGroup(t, "exec sleep 300")
	self, _ := json.Marshal(proc.Self())
	inspector, _ := json.Marshal(id)
	h := liveness.Holder{Lock: statelock.Lock{ID: "lock-1", Info: strings.Replace(inspection.Info("lock-1"), string(self), string(inspector), 1)}}
	expectProcess(t, h, liveness.Unknown, "may still exist")
	signal(t, id, syscall.SIGKILL, proc.Exited)
	expectProcess(t, h, liveness.Dead, "to inspect it")

	h.Lock.ID = "lock-2" // the server echoed an inspector's Info as the holder's
	expectProcess(t, h, liveness.Unknown, "no run record")
}

func TestBareTerraformIsFoundByWhoAndNeverDead(t *testing.T) {
	stack := testlab.NewStack(t, testlab.Gated("slow")).Init()
	apply := stack.Start("apply", "-auto-approve")
	stack.AwaitStarted("slow")
	backend, err := statelock.ReadBackend(stack.Dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	lock, err := statelock.ParseLock([]byte(stack.Read(".terraform.tfstate.lock.info")))
	if err != nil || lock.Who != proc.Who() {
		t.Fatalf("Terraform wrote the lock %+v (error %v), and we are %s", lock, err, proc.Who())
	}
	h := liveness.Holder{State: backend.State(), Lock: *lock}
	found := fmt.Sprintf("(PID %d) is running here", apply.Cmd.Process.Pid)
	// Other tests' Terraform processes come and go, and may briefly fit the lock too.
	awaitProcess := func(verdict liveness.Verdict, summary string) {
		t.Helper()
		testlab.Eventually(t, summary, func() bool {
			e := ask(t, liveness.ProcessProbe(), h)
			if e.Verdict == liveness.Dead {
				t.Fatalf("got %+v", e)
			}
			return e.Verdict == verdict && strings.Contains(e.Summary, summary)
		})
	}
	awaitProcess(liveness.Alive, found)

	for name, change := range map[string]func(*liveness.Holder){
		"another user":  func(h *liveness.Holder) { h.Lock.Who = "not-" + h.Lock.Who },
		"another host":  func(h *liveness.Holder) { h.Lock.Who += "-2" },
		"no host":       func(h *liveness.Holder) { h.Lock.Who = "" },
		"an older lock": func(h *liveness.Holder) { h.Lock.Created = h.Lock.Created.Add(-time.Hour) },
		"another state": func(h *liveness.Holder) { h.State.Location += ".other" },
	} {
		t.Run(name, func(t *testing.T) {
			other := h
			change(&other)
			if e := ask(t, liveness.ProcessProbe(), other); e.Verdict == liveness.Dead || strings.Contains(e.Summary, found) {
				t.Errorf("got %+v", e)
			}
		})
	}

	if err := apply.Cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	awaitProcess(liveness.Alive, found)
	apply.Kill()
	awaitProcess(liveness.Unknown, "another machine or container may have the name")
}
