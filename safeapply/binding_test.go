package safeapply_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

const upstreamConfig = `
variable "vpc" { default = "vpc-1" }
variable "pin" { default = "0000" }
output "vpc" { value = var.vpc }
output "pin" {
  value     = var.pin
  sensitive = true
}
`

// dependentStacks returns an upstream that is not applied, and a downstream that reads it.
func dependentStacks(t *testing.T) (up, down *checkout, after *safeapply.PlanOptions) {
	s := newSite(t)
	up = s.localCheckout(upstreamConfig)
	down = s.localCheckout(fmt.Sprintf(`
locals { state = %q }
resource "terraform_data" "app" { input = try(jsondecode(file(local.state)).outputs.vpc.value, "mock") }
`, up.Path("terraform.tfstate")))
	return up, down, &safeapply.PlanOptions{Out: down.Path(planFile), After: []safeapply.Upstream{{Dir: filepath.Join("..", filepath.Base(up.Dir))}}}
}

func withVar(name, value string) safeapply.Options {
	return safeapply.Options{Vars: map[string]string{name: value}}
}

func TestAnEmptyPlanIsRefusedOnceItsUpstreamChanges(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	up, down, after := dependentStacks(t)
	up.run(safeapply.Options{})
	down.run(safeapply.Options{})
	plan, err := down.plain().Plan(t.Context(), after)
	if must(t, err); plan.Summary.HasChanges {
		t.Fatalf("the plan is %s", plan.Summary)
	}
	wantText(t, down.Read(manifestFile), `"format":3`)
	wantNoText(t, down.Read(manifestFile), "vpc-1", `"0000"`)

	up.run(withVar("pin", "1111"))
	_, err = down.loadAndApply(safeapply.Options{})
	wantError(t, err, safeapply.ErrUpstreamChanged)
	wantText(t, err.Error(), "(pin)")

	// It is the values that count, and not how often the state was written.
	up.run(safeapply.Options{})
	result, err := down.loadAndApply(safeapply.Options{})
	if must(t, err); result.Outcome != safeapply.NoChanges {
		t.Errorf("outcome = %s", result.Outcome)
	}
}

func TestARunPlansAgainIfItsUpstreamChangesBeforeTheApply(t *testing.T) {
	testlab.Slow(t, "plans twice, and reads the upstream six times")
	up, down, after := dependentStacks(t)
	up.run(safeapply.Options{})
	var asked int
	_, err := down.runner(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error {
		if asked++; asked == 1 {
			up.run(withVar("vpc", "vpc-2"))
		}
		return nil
	}}).Run(t.Context(), after)
	if must(t, err); asked != 2 {
		t.Errorf("asked %d times, want 2", asked)
	}
	wantText(t, down.Read("terraform.tfstate"), "vpc-2")
}

func TestAnUpstreamThatCannotBeSeenIsNoAllClear(t *testing.T) {
	up, down, after := dependentStacks(t)
	_, err := down.plain().Run(t.Context(), after)
	wantError(t, err, safeapply.ErrUpstreamEmpty)
	_, err = down.plain().Plan(t.Context(), after)
	must(t, err)
	_, err = down.loadAndApply(safeapply.Options{})
	wantError(t, err, safeapply.ErrUpstreamEmpty)

	for upstream, want := range map[safeapply.Upstream]string{
		{Dir: "."}:                       "the very state",
		{Dir: ".."}:                      "no Terraform configuration",
		{Dir: " "}:                       "is empty",
		{Dir: up.Dir, Workspace: "typo"}: "no such workspace",
	} {
		_, err := down.plain().Plan(t.Context(), &safeapply.PlanOptions{After: []safeapply.Upstream{upstream}})
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestOutputsHideSensitiveValuesUnlessAsked(t *testing.T) {
	c := newSite(t).checkout(upstreamConfig + `output "copy" { value = "uses a-deploy-token" }`)
	r := c.runner(safeapply.Options{Env: map[string]string{"DEPLOY_TOKEN": "a-deploy-token"}})
	values := func(opts *safeapply.OutputsOptions) string {
		outputs, err := r.Outputs(t.Context(), opts)
		must(t, err)
		return fmt.Sprintf("%d %s,%s,%s", len(outputs), outputs["vpc"].Value, outputs["pin"].Value, outputs["copy"].Value)
	}
	got := []string{values(nil)}
	c.run(safeapply.Options{})
	c.site.backend.SetLock(foreignLock("held", 0))
	got = append(got, values(nil), values(&safeapply.OutputsOptions{Sensitive: true}))
	if got, want := strings.Join(got, " | "), `0 ,, | 3 "vpc-1",, | 3 "vpc-1","0000","uses a-deploy-token"`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAPlanIsRefusedWithoutItsSideFiles(t *testing.T) {
	s := newSite(t)
	planner, applier := s.checkout(resources("a")), s.checkout(resources("a"))
	planner.Write("build/code.zip", "new")
	planner.Write(planFile, "an earlier plan")
	_, err := planner.plain().Plan(t.Context(), &safeapply.PlanOptions{Out: planner.Path(planFile), Bind: []string{planner.Path("build/code.zip"), "."}})
	must(t, err)
	applier.Write(planFile, planner.Read(planFile))
	applier.Write(manifestFile, planner.Read(manifestFile))
	refused := func(opts safeapply.Options, text string) {
		t.Helper()
		_, err := applier.loadAndApply(opts)
		wantError(t, err, safeapply.ErrFileChanged)
		wantText(t, err.Error(), text)
	}

	refused(safeapply.Options{}, "build/code.zip, which is missing")
	applier.Write("build/code.zip", "old")
	refused(safeapply.Options{}, "build/code.zip is not")
	applier.Write("build/code.zip", "new")
	refused(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error {
		applier.Write("build/late", "")
		return nil
	}}, ". is not")

	must(t, os.Remove(applier.Path("build/late")))
	_, err = applier.loadAndApply(safeapply.Options{})
	must(t, err)
	s.wantState("a")
}
