package safeapply_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

// These are about where Terraform or OpenTofu says something other than what it does.

func TestAnEphemeralResourceIsNoChange(t *testing.T) {
	skipOn(t, "it has no ephemeral resources", "terraform-1.5", "terraform-1.9")
	block, env := testlab.Mirrored(t, "local")
	c := newSite(t).localCheckout(block + resources("a") + `ephemeral "local_command" "x" { command = "true" }`)
	for _, want := range []safeapply.Outcome{safeapply.Applied, safeapply.NoChanges} {
		if result := c.run(safeapply.Options{Env: env}); result.Outcome != want {
			t.Errorf("got %s for %+v, want %s", result.Outcome, result.Plan.Summary, want)
		}
	}
}

func TestAnApplyThatLacksAnEphemeralVariableLeavesItsPlanUnspent(t *testing.T) {
	skipOn(t, "it has no ephemeral variables", "terraform-1.5", "terraform-1.9")
	s := newSite(t)
	c := s.checkout("variable \"token\" { ephemeral = true }\n" + resources("a"))
	given := safeapply.Options{Vars: map[string]string{"token": "for-this-run"}}
	plan := c.savedPlan(given)
	result, err := c.plain().Apply(t.Context(), plan)
	if result != nil || err == nil {
		t.Fatalf("got %+v, %v", result, err)
	}
	wantText(t, err.Error(), "No value for required variable")
	_, err = c.runner(given).Apply(t.Context(), plan)
	must(t, err)
	s.wantState("a")
}

// Terraform 1.5 skips the destroy, and drops the old object from state. The others carry it out.
func TestAnApplyThatSkipsAPlannedDestroyIsNotApplied(t *testing.T) {
	const resource = `
resource "terraform_data" "a" {
  triggers_replace = %d
  %s
}`
	c := newSite(t).checkout(fmt.Sprintf(resource, 1, "lifecycle { create_before_destroy = true }"))
	c.run(safeapply.Options{})
	c.Write("main.tf", fmt.Sprintf(resource, 2, ""))
	result, err := c.runner(safeapply.Options{Env: map[string]string{"TF_CLI_ARGS_plan": "-refresh=false"}}).Run(t.Context(), nil)
	if strings.Contains(c.log.String(), "Destruction complete") {
		must(t, err)
		return
	}
	wantError(t, err, safeapply.ErrOutcomeUnknown)
	wantText(t, string(result.Outcome)+err.Error(), "unknown", "skipped the destroy of terraform_data.a")
	c.wantHolds(safeapply.HoldUnfinishedApply)
}

func TestAPlanIsWrittenThroughWhatIsNoRegularFile(t *testing.T) {
	c := newSite(t).checkout(resources("a"))
	pipe := c.Path("pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	read := make(chan []byte, 1)
	go func() {
		data, _ := os.ReadFile(pipe)
		read <- data
	}()
	plan, err := c.plain().Plan(t.Context(), &safeapply.PlanOptions{Out: pipe})
	must(t, err)
	info, err := os.Lstat(pipe)
	must(t, err)
	if info.Mode().IsRegular() || plan.Path != "" || c.Has("pipe.tfsafe.json") {
		t.Fatalf("it is now %s, and the plan is at %q", info.Mode(), plan.Path)
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(<-read)); got != plan.Digest {
		t.Errorf("the pipe's reader got %s, want %s", got, plan.Digest)
	}
}
