package safeapply_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

const (
	planFile     = "saved.tfplan"
	manifestFile = planFile + ".tfsafe.json"
)

func (c *checkout) loadAndApply(opts safeapply.Options) (*safeapply.Result, error) {
	plan, err := safeapply.LoadPlan(c.Path(planFile))
	if err != nil {
		return nil, err
	}
	return c.runner(opts).Apply(c.t.Context(), plan)
}

func TestPlanInOneCheckoutAndApplyInAnother(t *testing.T) {
	s := newSite(t)
	planner, applier := s.checkout(resources("a")), s.checkout(resources("a"))
	plan := planner.savedPlan(safeapply.Options{})
	wantText(t, planner.Terraform("show", "-no-color", planFile), "terraform_data.a will be created")
	for _, name := range []string{planFile, manifestFile} {
		if info, err := os.Stat(planner.Path(name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want mode 0600", name, info, err)
		}
	}
	applier.Write(planFile, planner.Read(planFile))
	applier.Write(manifestFile, strings.ReplaceAll(planner.Read(manifestFile), "\n", "\r\n"))

	_, err := applier.loadAndApply(safeapply.Options{Policy: safeapply.Policy{ExpectDigest: " SHA256:" + strings.ToUpper(plan.Digest) + "\r\n"}})
	must(t, err)
	s.wantState("a")
	_, err = planner.loadAndApply(safeapply.Options{})
	wantError(t, err, safeapply.ErrPlanUsed)
}

func TestRefusedPlans(t *testing.T) {
	t.Parallel()
	edit := func(c *checkout, name, from, to string) { c.Write(name, strings.Replace(c.Read(name), from, to, 1)) }
	for name, test := range map[string]struct {
		spoil func(*checkout, *safeapply.Options)
		want  error
	}{
		"altered plan":    {func(c *checkout, _ *safeapply.Options) { c.Write(planFile, c.Read(planFile)+"x") }, safeapply.ErrPlanAltered},
		"edited manifest": {func(c *checkout, _ *safeapply.Options) { edit(c, manifestFile, `"destroy":1`, `"destroy":0`) }, safeapply.ErrPlanAltered},
		"newer manifest":  {func(c *checkout, _ *safeapply.Options) { edit(c, manifestFile, `"format":`, `"format":9`) }, store.ErrNewerFormat},
		"no manifest":     {func(c *checkout, _ *safeapply.Options) { must(c.t, os.Remove(c.Path(manifestFile))) }, safeapply.ErrNoManifest},
		"a later plan step failed": {func(c *checkout, _ *safeapply.Options) {
			c.Write("broken.tf", "{")
			_, _ = c.plain().Plan(c.t.Context(), &safeapply.PlanOptions{Out: c.Path(planFile)})
		}, safeapply.ErrNoManifest},
		"stale": {func(c *checkout, _ *safeapply.Options) {
			c.Terraform("apply", "-auto-approve", "-target=terraform_data.b")
		}, safeapply.ErrPlanStale},
		"other lineage": {func(c *checkout, _ *safeapply.Options) {
			c.site.backend.SetState(regexp.MustCompile(`"lineage": ?"[^"]*"`).ReplaceAll(c.site.backend.State(), []byte(`"lineage":"another"`)))
		}, safeapply.ErrOtherLineage},
		"other state": {func(c *checkout, _ *safeapply.Options) {
			c.Write("backend.tf", testlab.HTTPBackend(c.t).Block())
			c.Terraform("init", "-reconfigure")
		}, safeapply.ErrOtherState},
		"other version": {func(c *checkout, o *safeapply.Options) {
			o.Binary = c.wrapper(`"$REAL" "$@" | sed 's/"terraform_version": "1\./&9/'`)
		}, safeapply.ErrOtherVersion},
		"other dependencies": {func(c *checkout, _ *safeapply.Options) { c.Write(".terraform.lock.hcl", "# new\n") }, safeapply.ErrOtherDependencies},
		"too old":            {func(_ *checkout, o *safeapply.Options) { o.Policy.MaxAge = time.Nanosecond }, safeapply.ErrPlanTooOld},
		"other digest":       {func(_ *checkout, o *safeapply.Options) { o.Policy.ExpectDigest = "abc" }, safeapply.ErrUnexpectedDigest},
		"destroy limit":      {func(_ *checkout, o *safeapply.Options) { o.Policy.MaxDestroy = new(0) }, safeapply.ErrTooManyDestroys},
		"protected":          {func(_ *checkout, o *safeapply.Options) { o.Policy.Protected = []string{"terraform_data.a"} }, safeapply.ErrProtected},
		"not approved": {func(_ *checkout, o *safeapply.Options) {
			o.Approve = func(context.Context, *safeapply.Plan) error { return errors.New("no") }
		}, safeapply.ErrNotApproved},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.checkout(resources("b"))
			s.backend.SetState(stateWith("a"))
			c.savedPlan(safeapply.Options{})
			var opts safeapply.Options
			test.spoil(c, &opts)
			writes := len(s.backend.Versions())

			result, err := c.loadAndApply(opts)

			wantError(t, err, test.want)
			if _, typed := errors.AsType[*safeapply.PlanError](err); !typed || result != nil {
				t.Errorf("got %+v and a %T", result, err)
			}
			if len(s.backend.Versions()) != writes {
				t.Error("state was written")
			}
			c.wantHolds()
		})
	}
}

func stateWith(name string) []byte {
	return []byte(`{"version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "first", "resources": [{
		"mode": "managed", "type": "terraform_data", "name": "` + name + `", "provider": "provider[\"terraform.io/builtin/terraform\"]",
		"instances": [{"schema_version": 0, "attributes": {"id": "1", "input": null, "output": null, "triggers_replace": null}}]}]}`)
}

func TestOnlyAPlanFromTfsafeIsApplied(t *testing.T) {
	c := newSite(t).checkout(resources("a"))
	for _, plan := range []*safeapply.Plan{nil, {Path: c.Path(planFile)}} {
		_, err := c.plain().Apply(t.Context(), plan)
		wantError(t, err, safeapply.ErrNoManifest)
	}
}

func TestTheVerifiedBytesAreTheOnesApplied(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("reviewed"))
	c.savedPlan(safeapply.Options{})
	_, err := c.loadAndApply(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error {
		c.Write("main.tf", resources("swapped"))
		c.Terraform("plan", "-out="+planFile)
		return nil
	}})
	must(t, err)
	s.wantState("reviewed")
}

func TestUsedGoesByIDNotDigest(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	c := newSite(t).checkout(resources("a"))
	c.run(safeapply.Options{})
	// A wrapper makes the twins certain; Terraform's own differ when the second turns.
	opts := safeapply.Options{Binary: c.wrapper(`"$REAL" "$@"; code=$?
for arg; do case $arg in -out=*) [ -f first ] || cp "${arg#-out=}" first; cp first "${arg#-out=}";; esac; done; exit $code`)}
	first, err := c.runner(opts).Plan(t.Context(), nil)
	must(t, err)
	second, err := c.runner(opts).Plan(t.Context(), nil)
	must(t, err)
	if first.Digest != second.Digest {
		t.Fatal("the plans differ")
	}
	_, err = c.plain().Apply(t.Context(), first)
	must(t, err)
	_, err = c.plain().Apply(t.Context(), first)
	wantError(t, err, safeapply.ErrPlanUsed)
	if _, err = c.plain().Apply(t.Context(), second); err != nil && !errors.Is(err, safeapply.ErrPlanStale) {
		t.Errorf("its twin: %v", err)
	}
}

func TestOnePlanRacedByTwoJobsStartsOnce(t *testing.T) {
	s := newSite(t)
	c := s.checkout(`resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo started >>starts" }
}`)
	plan := c.savedPlan(safeapply.Options{})
	apply := func(ctx context.Context) (*safeapply.Result, error) { return c.plain().Apply(ctx, plan) }
	first, second := background(t, apply), background(t, apply)
	_, firstErr := first.wait()
	_, secondErr := second.wait()
	if (firstErr == nil) == (secondErr == nil) || !errors.Is(errors.Join(firstErr, secondErr), safeapply.ErrPlanUsed) || c.Read("starts") != "started\n" {
		t.Errorf("errors: %v, %v; starts: %q", firstErr, secondErr, c.Read("starts"))
	}
}

func TestProtectionFollowsMovesAndForgets(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"moved": resources("b") + `moved {
  from = terraform_data.a
  to   = terraform_data.b
}`,
		"forgotten": `removed {
  from = terraform_data.a
  lifecycle { destroy = false }
}`,
	} {
		t.Run(name, func(t *testing.T) {
			if name == "forgotten" {
				skipOn(t, "it has no removed block", "terraform-1.5")
			}
			s := newSite(t)
			s.backend.SetState(stateWith("a"))
			c := s.checkout(config)
			c.start(safeapply.Options{Policy: safeapply.Policy{Protected: []string{"terraform_data.a"}}}).ends("", safeapply.ErrProtected)
			c.start(safeapply.Options{Policy: safeapply.Policy{MaxDestroy: new(0)}}).ends(safeapply.Applied, nil)
		})
	}
}

func TestAPlanThatPointsAtARemoteRunIsRefused(t *testing.T) {
	c := newSite(t).checkout(resources("a"))
	// What Terraform saves for a workspace in HCP's remote execution mode.
	c.start(safeapply.Options{Binary: c.wrapper(`[ "$1" = plan ] || exec "$REAL" "$@"
for arg; do case $arg in -out=*) echo '{"remote_plan_format":1,"run_id":"run-1","hostname":"127.0.0.1"}' >"${arg#-out=}";; esac; done; exit 2`),
	}).ends("", safeapply.ErrRemoteExecution)
}
