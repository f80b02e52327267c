package safeapply_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// The test binary is its own supervisor. Its data, if any, names its store.
func init() {
	safeapply.Supervise(func(_ context.Context, _ string, opts *safeapply.Options) (err error) {
		if dir := string(opts.Supervisor.Data); dir != "" {
			opts.Store, err = store.NewDir(dir)
		}
		return err
	})
}

func (c *checkout) supervising(opts safeapply.Options) *safeapply.Runner {
	opts.Store = c.site.store.Store
	return c.runner(opts)
}

func (c *checkout) startSupervised(opts safeapply.Options) *safeapply.Handle {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel() // which must not reach the run
	h, err := c.supervising(opts).StartRun(ctx, nil)
	must(c.t, err)
	c.t.Cleanup(func() {
		_ = h.Cancel(context.WithoutCancel(ctx), safeapply.CancelRequest{By: "the test"}) // it has usually ended
		_, _ = h.Wait(context.WithoutCancel(ctx))
	})
	return h
}

func TestASupervisedRunIsFoundAgainAndLeavesNothingBehind(t *testing.T) {
	s := newSite(t)
	const secret = "hunter2-correct-horse"
	c := s.checkout(testlab.Gated("a") + `
variable "password" { sensitive = true }
resource "terraform_data" "b" {
  provisioner "local-exec" { command = "echo ${nonsensitive(var.password)}" }
}
output "answer" { value = 42 }`)
	started := c.startSupervised(safeapply.Options{Vars: map[string]string{"password": secret}, Env: map[string]string{
		"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "1", "RUNNER_ENVIRONMENT": "self-hosted",
	}})
	head := followUntil(t, started, "terraform_data.a: Creating...")
	run := c.awaitBoundRunInFlight("a")
	if run.ID != started.ID() || run.Supervisor.PID == os.Getpid() || run.Job.System != "" || run.Job.URL == "" {
		t.Errorf("run = %+v, in the job %+v", run, run.Job)
	}
	planCopy := proc.Member{ID: proc.ID(run.Terraform)}.Args()

	h, err := c.supervising(safeapply.Options{}).Attach(t.Context(), "")
	must(t, err)
	c.Release("a")
	whole := append(head, eventsAfter(t, h, head[len(head)-1].Seq)...) //nolint:gocritic // head is not used again
	wantNumbered(t, whole, started.ID(), c.state())
	if diff := cmp.Diff(eventsAfter(t, h, 0), whole); diff != "" {
		t.Errorf("(-replayed +followed):\n%s", diff)
	}
	for _, e := range whole {
		wantNoText(t, e.Message, secret)
	}
	if result, err := started.Wait(t.Context()); err != nil || result.Outcome != safeapply.Applied || result.RunID != h.ID() ||
		string(result.Outputs["answer"]) != "42" {
		t.Errorf("Wait = %+v, %v", result, err)
	}
	s.wantState("a", "b")
	if _, err := os.Stat(planCopy[len(planCopy)-1]); !os.IsNotExist(err) || !proc.ID(run.Supervisor).Gone() {
		t.Errorf("the supervisor or its copy of the plan is left: %v", err)
	}
}

func TestApprovalComesBeforeTheHandOverAndPolicyAfterIt(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	errNo := errors.New("not today")
	_, err := c.supervising(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error { return errNo }}).StartRun(t.Context(), nil)
	wantError(t, err, errNo)
	s.wantState()

	var approved string
	result, err := c.startSupervised(safeapply.Options{Approve: func(_ context.Context, plan *safeapply.Plan) error {
		approved = plan.ID
		return nil
	}}).Wait(t.Context())
	if must(t, err); result.Plan.ID != approved {
		t.Errorf("applied plan %s, and approved %s", result.Plan.ID, approved)
	}

	c.Write("main.tf", "")
	_, err = c.startSupervised(safeapply.Options{Policy: safeapply.Policy{MaxDestroy: new(0)}}).Wait(t.Context())
	wantError(t, err, safeapply.ErrTooManyDestroys)
	s.wantState("a")
}

func TestASupervisorThatDiffersFromItsCallerStartsNothing(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	otherStore := t.TempDir()
	for says, opts := range map[string]safeapply.Options{
		"another store":       {Supervisor: safeapply.Supervisor{Data: []byte(otherStore)}},
		"inspector or probes": {Probes: []liveness.Probe{liveness.CommandProbe("true")}},
		"lacks":               {Inspector: statelock.Open},
		"exit status 1":       {Supervisor: safeapply.Supervisor{Program: "false"}},
		"not found":           {Supervisor: safeapply.Supervisor{Program: "no-such-program"}},
		"UTF-8":               {Vars: map[string]string{"v": "\xff"}},
	} {
		_, err := c.supervising(opts).StartRun(t.Context(), nil)
		wantError(t, err, safeapply.ErrNoSupervisor)
		wantText(t, err.Error(), says)
	}
	s.wantState()
	for _, pattern := range []string{otherStore + "/calls/*/*/*.json", s.storeDir + "/calls/*/*/*.json", s.storeDir + "/output/*/*"} {
		if left, _ := filepath.Glob(pattern); len(left) > 0 {
			t.Errorf("left behind: %s", left)
		}
	}
}

func TestTheDeathOfASupervisorIsAnIncident(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	h := c.startSupervised(safeapply.Options{})
	must(t, proc.ID(c.awaitBoundRunInFlight("a").Supervisor).Signal(syscall.SIGKILL))

	events := eventsAfter(t, h, 0)
	if len(events) == 0 || strings.Contains(events[len(events)-1].Message, "complete") {
		t.Errorf("events = %+v", events)
	}
	for _, h := range []*safeapply.Handle{h, s.attach(h.ID())} {
		result, err := h.Wait(t.Context())
		if wantError(t, err, safeapply.ErrOutcomeUnknown); result.Outcome != safeapply.OutcomeUnknown {
			t.Errorf("result = %+v", result)
		}
	}
	c.Release("a")
}

func TestItsOwnCallerStopsASupervisorThoughTheStoreFails(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	h := c.startSupervised(safeapply.Options{})
	c.AwaitStarted("a")
	must(t, os.WriteFile(filepath.Join(s.storeDir, "audit"), nil, 0o600)) // where a folder belongs
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go h.Cancel(ctx, safeapply.CancelRequest{By: "ops"}) //nolint:errcheck // it cannot be audited

	result, err := h.Wait(t.Context())
	if wantError(t, err, context.Canceled); result.Outcome != safeapply.Interrupted {
		t.Errorf("result = %+v", result)
	}
	s.wantState("a")
}
