package safeapply_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestRunAppliesThenFindsNothingToDo(t *testing.T) {
	s := newSite(t)
	c := s.localCheckout(s.backend.Block() + resources("a", "b") + `output "answer" { value = 42 }`)

	result := c.run(safeapply.Options{}) // initialises the directory too
	if result.Outcome != safeapply.Applied || result.Plan.Summary.Add != 2 || string(result.Outputs["answer"]) != "42" || result.OutputErr != nil {
		t.Errorf("result = %+v", result)
	}
	s.wantState("a", "b")
	if done := c.eventsOf(safeapply.EventResourceDone); len(done) != 2 || done[0].ID == "" || done[0].Action != safeapply.ActionCreate {
		t.Errorf("resource_done events = %+v", done)
	}
	if again := c.run(safeapply.Options{}); again.Outcome != safeapply.NoChanges {
		t.Errorf("second outcome = %s", again.Outcome)
	}
	if status := c.status(); status.Locked || len(status.Holds)+len(status.Queue) > 0 || status.Longest == 0 {
		t.Errorf("status = %+v", status)
	}
	if open, err := c.ledger().OpenAttempts(t.Context()); len(open) > 0 || err != nil {
		t.Errorf("open runs = %+v, %v", open, err)
	}
}

func TestEveryCommandLocksWithTheMeasuredTimeout(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	history, err := locktimeout.New(s.store, nil)
	must(t, err)
	must(t, history.Record(t.Context(), c.state(), locktimeout.Sample{Duration: 83 * time.Minute}))

	c.run(safeapply.Options{Binary: c.wrapper(`echo "$@" >>commands; exec "$REAL" "$@"`)})

	commands := strings.Split(strings.TrimSpace(c.Read("commands")), "\n")
	if len(commands) != 2 {
		t.Fatalf("want only plan and apply; got %q", commands)
	}
	wantText(t, commands[0], "plan ", "-lock=true", "-lock-timeout=7470s", "-out=")
	wantText(t, commands[1], "apply ", "-lock=true", "-lock-timeout=7470s")
	if !regexp.MustCompile(` /\S+\.tfplan$`).MatchString(commands[1]) {
		t.Errorf("the apply names no saved plan: %s", commands[1])
	}
}

func TestPlanningModes(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a", "b"))
	a, b := "terraform_data.a", "terraform_data.b"
	for _, step := range []struct {
		opts safeapply.PlanOptions
		want []safeapply.ResourceChange
	}{
		{safeapply.PlanOptions{Targets: []string{a}}, []safeapply.ResourceChange{{Address: a, Action: safeapply.ActionCreate}}},
		{safeapply.PlanOptions{RefreshOnly: true}, []safeapply.ResourceChange{}},
		{safeapply.PlanOptions{}, []safeapply.ResourceChange{{Address: b, Action: safeapply.ActionCreate}}},
		{safeapply.PlanOptions{Replace: []string{b}}, []safeapply.ResourceChange{{Address: b, Action: safeapply.ActionReplace}}},
		{safeapply.PlanOptions{Destroy: true, Targets: []string{a}}, []safeapply.ResourceChange{{Address: a, Action: safeapply.ActionDelete}}},
	} {
		result, err := c.plain().Run(t.Context(), &step.opts)
		must(t, err)
		if diff := cmp.Diff(step.want, result.Plan.Summary.Changes); diff != "" {
			t.Errorf("%+v:\n%s", step.opts, diff)
		}
	}
	s.wantState("b")
}

func TestAnOutputAloneIsAChange(t *testing.T) {
	c := newSite(t).checkout(`output "answer" { value = 42 }`)
	if result := c.run(safeapply.Options{}); result.Outcome != safeapply.Applied || len(result.Plan.Summary.Changes) > 0 {
		t.Errorf("result = %+v", result)
	}
}

func TestApprovalSeesThePlanAndCanRefuseIt(t *testing.T) {
	s := newSite(t)
	c := s.checkout(`resource "terraform_data" "a" { input = "shown" }`)
	errNo := errors.New("not on a Friday")

	c.start(safeapply.Options{Approve: func(ctx context.Context, plan *safeapply.Plan) error {
		diff, diffErr := plan.Diff(ctx)
		full, jsonErr := plan.JSON(ctx)
		if err := errors.Join(diffErr, jsonErr); err != nil {
			return err
		}
		wantText(t, diff, "terraform_data.a will be created", `"shown"`)
		wantText(t, c.log.String(), "Planned: 1 to add")
		if len(full.ResourceChanges) != 1 {
			t.Errorf("plan JSON = %+v", full)
		}
		return errNo
	}}).ends("", errNo)

	s.wantState()
}

func TestRunReplansAStalePlanAndAsksAgain(t *testing.T) {
	s := newSite(t)
	c, rival := s.checkout(resources("a", "b")), s.checkout(resources("a"))
	var adds []int
	result := c.run(safeapply.Options{Approve: func(_ context.Context, plan *safeapply.Plan) error {
		if adds = append(adds, plan.Summary.Add); len(adds) == 1 {
			rival.Terraform("apply", "-auto-approve")
		}
		return nil
	}})
	if !cmp.Equal(adds, []int{2, 1}) || result.Outcome != safeapply.Applied {
		t.Errorf("approved plans added %v; outcome %s", adds, result.Outcome)
	}
	s.wantState("a", "b")
}

func TestRunGivesUpOnPlansThatKeepGoingStale(t *testing.T) {
	s := newSite(t)
	c, rival := s.checkout(resources("a", "b")), s.checkout(resources("a"))
	var asked int
	_, err := c.runner(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error {
		asked++
		rival.Terraform("apply", "-auto-approve", "-replace=terraform_data.a")
		return nil
	}}).Run(t.Context(), nil)
	wantError(t, err, safeapply.ErrPlanStale)
	if asked != 3 {
		t.Errorf("asked %d times, want 3", asked)
	}
	s.wantState("a")
	c.wantHolds()
}

func TestAFailedApplySavesItsStateAndHoldsNothing(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a") + `resource "terraform_data" "b" {
  depends_on = [terraform_data.a]
  provisioner "local-exec" { command = "echo 'Error acquiring the state lock'; exit 3" }
}`)
	result, err := c.plain().Run(t.Context(), nil)
	failure, ok := errors.AsType[*safeapply.TerraformError](err)
	if !ok || failure.Command != "apply" || failure.Diagnostics[0].Address != "terraform_data.b" {
		t.Fatalf("error = %#v", err)
	}
	if result.Outcome != safeapply.Failed || !cmp.Equal(result.Incomplete, []string{"terraform_data.b"}) {
		t.Errorf("result = %+v", result)
	}
	s.wantState("a", "b")
	c.wantHolds()
}

func TestAFailedUnlockIsToldFromAFailedApply(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{})
	c.awaitBoundRunInFlight("a")
	s.backend.Refuse("UNLOCK", 500)
	c.Release("a")
	run.ends(safeapply.AppliedUnlockFailed, safeapply.ErrUnlockFailed)
	s.backend.Intercept(nil)

	c.run(safeapply.Options{Reclaim: true}) // all was saved, so no hold follows
	s.wantState("a")
}

func TestAStateFormatFromTheFuture(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	s.backend.SetState([]byte(`{"version": 99, "terraform_version": "9.0.0", "serial": 1, "lineage": "x"}`))
	c.start(safeapply.Options{}).ends("", safeapply.ErrStateFormat)
	if len(s.backend.Versions()) != 1 {
		t.Error("the state was overwritten")
	}
}

func TestDriftReportsAndWritesNothing(t *testing.T) {
	s := newSite(t)
	provider, env := testlab.Mirrored(t, "local")
	c := s.localCheckout(s.backend.Block() + provider + `resource "local_file" "page" {
  filename = "page.txt"
  content  = "hello"
}`)
	opts := safeapply.Options{Env: env}
	c.run(opts)
	must(t, os.Remove(c.Path("page.txt")))
	writes := len(s.backend.Versions())

	drifted, err := c.runner(opts).Drift(t.Context())
	must(t, err)
	if diff := cmp.Diff([]safeapply.ResourceChange{{Address: "local_file.page", Action: safeapply.ActionDelete}}, drifted); diff != "" {
		t.Error(diff)
	}
	opts.Policy.RefuseRecreate = true
	c.start(opts).ends("", safeapply.ErrRecreates)
	wantText(t, c.log.String(), "recreates what was deleted outside Terraform: local_file.page")
	if len(s.backend.Versions()) != writes {
		t.Error("state was written")
	}
}
