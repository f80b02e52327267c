package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// A runDocument is what scripts may rely on.
type runDocument struct {
	ID, Operation, Actor string
	Outcome              *string
	JobURL               string `json:"job_url"`
	Labels               map[string]string
}

func (p *project) runs() []runDocument {
	p.t.Helper()
	var list struct{ Runs []runDocument }
	p.tfsafe("runs", "--json").exits(0).decode(&list)
	return list.Runs
}

func TestADetachedRunIsListedFollowedAndCancelled(t *testing.T) {
	t.Parallel()
	p := newProject(t, halfDone)
	p.Env = []string{"TFSAFE_ORIGIN_URL=https://ci.example.com/1"}
	p.tfsafe("attach").exits(1).says("no such run")
	// The supervisor must not hold a pipe that the command was given.
	pipe, theirs, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	cmd := p.prepare("tfsafe", "run", "--auto-approve", "--summary", "--detach", "--json", "--actor", "deploy", "--label", "ticket=42")
	cmd.ExtraFiles = []*os.File{nil, nil, theirs}
	var detached struct {
		RunID string `json:"run_id"`
	}
	p.launch(cmd).exits(0).decode(&detached)
	theirs.Close()
	_, _ = io.Copy(io.Discard, pipe)
	p.AwaitStarted("db")

	p.tfsafe("attach").says("db: Creating...").signal(syscall.SIGINT).exits(130).says("does not stop the run")
	if run := p.runs()[0]; run.ID != detached.RunID || run.Operation != "apply" || run.Outcome != nil || run.Actor != "deploy" ||
		run.JobURL != "https://ci.example.com/1" || run.Labels["ticket"] != "42" {
		t.Errorf("run = %+v", run)
	}
	p.tfsafe("cancel", detached.RunID).exits(64)
	p.tfsafe("attach", "").exits(64)
	p.tfsafe("cancel", detached.RunID, "--by", "ops", "--dir", t.TempDir(), "--backend", "http", "--backend-config", "address="+p.backend.URL()).
		exits(0).says("is stopping")
	p.tfsafe("attach", detached.RunID).exits(130).says("network: Creation complete", "at the request of ops", "stopped cleanly")
	p.tfsafe("runs").exits(0).says("apply by deploy: interrupted")
	p.expectCleanStop()
}

func TestSignalsToASupervisingCommandAreOneGracefulStop(t *testing.T) {
	t.Parallel()
	p := newProject(t, halfDone)
	run := p.tfsafe("run", "--auto-approve", "--summary", "--supervise")
	p.AwaitStarted("db")
	// A run that ends first leaves nothing to acknowledge, so this one is held at its state write.
	_, resume := p.pauseStateWrites()
	run.signal(syscall.SIGINT, syscall.SIGTERM)
	testlab.Eventually(t, "the acknowledgement", func() bool {
		return run.Exited() || strings.Contains(p.tfsafe("audit").exits(0).output(), "acknowledged")
	})
	resume()
	run.exits(130).says("Interrupt received", "stopped cleanly").omits("Two interrupts")
	p.expectCleanStop()
	p.tfsafe("audit").exits(0).says("cancel by", "acknowledged")
}

func TestARetriedJobLearnsHowItsPlanWasApplied(t *testing.T) {
	testlab.Once(t, "it is about the command's JSON")
	t.Parallel()
	p := newProject(t, `resource "terraform_data" "a" {}`)
	p.tfsafe("plan", "--summary", "--out", "saved.tfplan").exits(0)
	p.tfsafe("apply", "saved.tfplan", "--supervise").exits(0).says("Applied in")
	again := p.tfsafe("apply", "saved.tfplan", "--supervise", "--json").exits(4).says("succeeded")
	if last := again.stdout.String(); !strings.Contains(last, `"reason":"plan_used"`) || !strings.Contains(last, `"outcome":"applied"`) {
		t.Errorf("got %s", last)
	}
}

// The Job's command runs here as a plain process. Its follower has another directory and home, and no binary.
func TestTheExampleJobIsFollowedAndCancelledThroughTheStore(t *testing.T) {
	testlab.Once(t, "it is about the store")
	t.Parallel()
	var job struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []struct{ Args []string } }
			}
		}
	}
	manifest, err := os.ReadFile("../../examples/deploy-service/job.yaml")
	if err := errors.Join(err, yaml.Unmarshal(bytes.ReplaceAll(manifest, []byte("$(JOB_NAME)"), []byte("deploy-web-1")), &job)); err != nil {
		t.Fatal(err)
	}
	p := newProject(t, halfDone)
	pod := p.tfsafe(append(job.Spec.Template.Spec.Containers[0].Args, "--json")...)
	p.AwaitStarted("db")

	service := &project{testlab.NewStack(t, ""), t, p.backend, p.store}
	service.Env = []string{"TFSAFE_BINARY=none", "XDG_STATE_HOME=" + t.TempDir(), "TFSAFE_BACKEND=http", "TFSAFE_BACKEND_CONFIG=address=" + p.backend.URL()}
	run := service.runs()[0]
	if run.Labels["job"] != "deploy-web-1" {
		t.Fatalf("run = %+v", run)
	}
	follower := service.tfsafe("attach", run.ID, "--json").says("db: Creating...")
	service.tfsafe("cancel", run.ID, "--by", "ops").exits(0)
	if got, want := follower.exits(130).stdout.String(), pod.exits(130).stdout.String(); got != want {
		t.Errorf("followed:\n%s\nprinted:\n%s", got, want)
	}
	p.expectCleanStop()
}
