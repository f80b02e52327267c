package dropin

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestBeneathTerraformExec(t *testing.T) {
	l, ctx := newLab(t, oneResource), t.Context()
	tf, err := tfexec.NewTerraform(l.Dir, l.dropIn)
	must(t, err)
	env := map[string]string{}
	for _, entry := range append(os.Environ(), l.env...) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	must(t, tf.SetEnv(env))
	var progress testlab.Buffer
	tf.SetStderr(&progress)
	must(t, tf.Init(ctx))

	// It sends -lock-timeout=0s, with which Terraform would give up at once.
	l.backend.SetLock([]byte(`{"ID":"theirs","Operation":"OperationTypeApply","Who":"ci@runner-7"}`))
	planned := make(chan error, 1)
	go func() {
		changes, err := tf.Plan(ctx, tfexec.Out("p"), tfexec.Var("v=given"))
		if err == nil && !changes {
			err = errors.New("the plan has no changes")
		}
		planned <- err
	}()
	testlab.Eventually(t, "the plan to wait", func() bool { return len(planned) > 0 || strings.Contains(progress.String(), "Waiting") })
	l.backend.SetLock(nil)
	must(t, <-planned)

	plan, err := tf.ShowPlanFile(ctx, "p")
	must(t, err)
	var stream bytes.Buffer
	must(t, tf.ApplyJSON(ctx, &stream, tfexec.DirOrPlan("p")))
	wantText(t, stream.String(), `"type":"apply_complete"`, `"operation":"apply"`)
	outputs, err := tf.Output(ctx)
	if must(t, err); len(plan.ResourceChanges) != 1 || string(outputs["v"].Value) != `"given"` {
		t.Errorf("outputs = %v", outputs)
	}
	must(t, tf.StateMv(ctx, "terraform_data.a", "terraform_data.b"))
	must(t, tf.Destroy(ctx))
	wantNoText(t, string(l.backend.State()), "terraform_data")

	l.freeze(safeapply.Options{})
	err = tf.Apply(ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(err.Error(), "the freeze") {
		t.Errorf("under a freeze: %v", err)
	}
}

func TestBeneathTerragrunt(t *testing.T) {
	testlab.Slow(t, "it runs about fifty commands")
	program := testlab.Tool(t, "terragrunt")
	l := newLocalLab(t, "")
	vpc, app := testlab.HTTPBackend(t), testlab.HTTPBackend(t)
	// The store comes from the top of the repository. Nothing is fetched or reported.
	l.Write(".git/HEAD", "")
	l.Write(".tfsafe.hcl", fmt.Sprintf("store = %q", l.store))
	l = l.withoutStore().with("TG_TF_PATH="+l.dropIn, "TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true", "TG_WORKING_DIR="+l.Path("live"),
		"TG_NO_AUTO_PROVIDER_CACHE_DIR=true", "TG_TELEMETRY_TRACE_EXPORTER=none", "TG_TELEMETRY_METRIC_EXPORTER=none", "HOME="+t.TempDir())
	l.Write("live/vpc/terragrunt.hcl", "")
	l.Write("live/vpc/main.tf", vpc.Block()+`
resource "terraform_data" "vpc" { input = "vpc-real" }
output "id" { value = terraform_data.vpc.output }`)
	l.Write("live/app/terragrunt.hcl", `
dependency "vpc" {
  config_path  = "../vpc"
  mock_outputs = { id = "vpc-mock" }
}
inputs = { vpc = dependency.vpc.outputs.id, sizes = { web = 2, tags = ["a"], none = null }, zone = "overridden", undeclared = 1 }`)
	l.Write("live/app/terraform.tfvars", `zone = "b"`)
	l.Write("live/app/main.tf", app.Block()+`
variable "vpc" { type = string }
variable "zone" { type = string }
variable "sizes" { type = any }
resource "terraform_data" "app" { input = var.vpc }`)
	runAll := func(code int, args ...string) string {
		t.Helper()
		got := l.finish(l.command(program, append([]string{"run", "--all"}, args...)...), code)
		return got.stdout + got.stderr
	}
	plans := "--out-dir=" + l.Path("plans")

	wantText(t, runAll(2, plans, "--", "plan", "-detailed-exitcode"), "Plan: 1 to add", "vpc-mock")
	wantText(t, runAll(1, plans, "apply"), "another value for TF_VAR_vpc, and")
	if vpc.State() == nil || app.State() != nil {
		t.Fatalf("only the vpc should be there, and the app's state is %s", app.State())
	}
	wantText(t, runAll(0, plans, "plan"), "No changes.")
	wantText(t, runAll(0, plans, "apply"), "Apply complete! Resources: 1 added")
	wantText(t, string(app.State()), "vpc-real")

	l.freeze(stateOf(app))
	wantText(t, runAll(1, "destroy"), "the freeze")
	wantText(t, string(vpc.State())+string(app.State()), `"vpc"`, `"app"`)
	_, err := l.runner(stateOf(app)).LiftHolds(t.Context(), safeapply.LiftRequest{By: "ops", Reason: "over"})
	must(t, err)
	wantText(t, runAll(0, "destroy"), "Destroy complete! Resources: 1 destroyed")
	wantNoText(t, string(vpc.State())+string(app.State()), "terraform_data")
}
