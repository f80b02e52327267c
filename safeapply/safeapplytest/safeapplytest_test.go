package safeapplytest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/safeapply/safeapplytest"
)

func Example() {
	tf := safeapplytest.New()
	defer tf.Close()
	runner, err := tf.NewRunner("", &safeapply.Options{LockTimeout: safeapply.NoWait})
	if err != nil {
		panic(err)
	}
	deploy := func() { // the code under test
		result, err := runner.Run(context.Background(), nil)
		if err != nil {
			fmt.Printf("%T\n", err)
			return
		}
		fmt.Println(result.Outcome, result.Plan.Summary)
	}

	state := tf.State(runner)
	state.SetResources("aws_s3_bucket.logs")
	state.Lock("dana@laptop")
	deploy()
	state.Unlock()
	state.FailNextApply("quota exceeded")
	deploy()
	deploy()
	state.SetResources("aws_s3_bucket.logs", "aws_db_instance.main")
	state.CrashNextApply()
	deploy()
	deploy()
	// Output:
	// *safeapply.LockError
	// *safeapply.TerraformError
	// applied 1 to add, 0 to change, 0 to destroy
	// *safeapply.IncidentError
	// *safeapply.HoldError
}

const configuration = `
terraform {
  backend "s3" {
    bucket       = "states"
    region       = "us-east-1"
    use_lockfile = true
  }
}
variable "tags" { type = map(string) }
variable "password" { sensitive = true }
`

// A lab makes runners for one configuration.
type lab struct {
	*safeapplytest.Terraform
	t   *testing.T
	dir string
}

func newLab(t *testing.T) lab {
	t.Parallel()
	l := lab{safeapplytest.New(), t, t.TempDir()}
	t.Cleanup(l.Close)
	check(t, os.WriteFile(filepath.Join(l.dir, "main.tf"), []byte(configuration), 0o600))
	return l
}

func (l lab) runner(key string, opts safeapply.Options) *safeapply.Runner {
	opts.BackendConfig = map[string]string{"key": key}
	runner, err := l.NewRunner(l.dir, &opts)
	check(l.t, err)
	return runner
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func tagged(owner string) safeapply.Options {
	return safeapply.Options{VarValues: map[string]any{"tags": map[string]string{"owner": owner}}, Actor: "sam"}
}

func TestASavedPlanIsApprovedAfterARestart(t *testing.T) {
	l := newLab(t)
	ctx := t.Context()
	path := filepath.Join(t.TempDir(), "plan")
	const commit = "0123456789abcdef0123456789abcdef01234567"
	made, err := l.runner("a", tagged("${name}")).Plan(ctx, &safeapply.PlanOptions{Out: path, Commit: commit})
	check(t, err)
	rival, err := l.runner("a", tagged("other")).Plan(ctx, nil)
	check(t, err)

	runner := l.runner("a", tagged("${name}"))
	plan, err := runner.LoadPlan(ctx, path)
	check(t, err)
	if diff, err := plan.Diff(ctx); err != nil || !strings.Contains(diff, "terraform_data.a will be created") {
		t.Errorf("diff = %q, %v", diff, err)
	}
	_, err = l.runner("a", tagged("other")).Apply(ctx, plan)
	wantError(t, err, safeapply.ErrOtherVariables)
	_, err = l.runner("b", tagged("${name}")).Apply(ctx, plan)
	wantError(t, err, safeapply.ErrOtherState)

	plan.SetApprover("dana")
	run, err := runner.Start(ctx, plan)
	check(t, err)
	result, err := run.Wait(ctx)
	check(t, err)
	if got := string(l.State(runner).Variables()["tags"]); result.Outcome != safeapply.Applied || got != `{"owner":"${name}"}` {
		t.Errorf("%s, with tags %s", result.Outcome, got)
	}
	_, err = runner.Apply(ctx, plan)
	wantError(t, err, safeapply.ErrPlanUsed)
	_, err = l.runner("a", tagged("other")).Apply(ctx, rival)
	wantError(t, err, safeapply.ErrPlanStale)

	trail, err := runner.Audit(ctx)
	check(t, err)
	want := safeapply.AuditedApply{RunID: run.ID(), Approver: "dana", PlanID: made.ID, Digest: made.Digest, Commit: commit}
	if len(trail) != 1 || trail[0].By != "sam" || trail[0].Result != "applied" || *trail[0].Apply != want {
		t.Errorf("trail = %+v", trail)
	}
	if entries, _ := os.ReadDir(l.dir); len(entries) != 1 {
		t.Errorf("the directory has %v", entries)
	}
}

func TestAnIncidentIsLoggedListedAndAudited(t *testing.T) {
	l := newLab(t)
	var log bytes.Buffer
	var holds []safeapply.HoldCause
	runner := l.runner("a", safeapply.Options{
		Logger: slog.New(slog.NewTextHandler(&log, nil)), Labels: map[string]string{"tenant": "acme"},
		OnEvent: func(e safeapply.Event) {
			if e.Type == safeapply.EventHoldPlaced {
				holds = append(holds, e.Hold.Cause)
			}
		},
	})
	l.State(runner).CrashNextApply()
	result, err := runner.Run(t.Context(), nil)
	wantError(t, err, safeapply.ErrOutcomeUnknown)
	if !slices.Equal(holds, []safeapply.HoldCause{safeapply.HoldUnfinishedApply}) {
		t.Errorf("holds = %v", holds)
	}
	for _, want := range []string{`level=ERROR msg="Applies are on hold`, "run_id=" + result.RunID, "labels.tenant=acme", "outcome=unknown"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no %q in:\n%s", want, &log)
		}
	}

	status, statusErr := runner.Status(t.Context())
	runs, runsErr := runner.Runs(t.Context())
	trail, trailErr := runner.Audit(t.Context())
	check(t, errors.Join(statusErr, runsErr, trailErr))
	if !status.Locked || len(status.Holds) != 1 || len(runs) != 1 || runs[0].Outcome != safeapply.OutcomeUnknown {
		t.Errorf("status = %+v\nruns = %+v", status, runs)
	}
	if len(trail) != 2 || trail[0].Action != "apply" || trail[0].Result != "unknown" || trail[1].Action != "hold_set" {
		t.Errorf("trail = %+v", trail)
	}
	_, err = l.runner("b", safeapply.Options{}).Run(t.Context(), nil)
	check(t, err)
}

func TestASensitiveValueIsMasked(t *testing.T) {
	l := newLab(t)
	var log bytes.Buffer
	runner := l.runner("a", safeapply.Options{
		VarValues: map[string]any{"password": []string{"hunter22"}}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	l.State(runner).FailNextApply("hunter22 is too short")
	_, err := runner.Run(t.Context(), nil)
	if all := fmt.Sprint(err, &log); strings.Contains(all, "hunter22") || !strings.Contains(fmt.Sprint(err), "is too short") {
		t.Errorf("got %s", all)
	}
}

func TestADestroyMeetsThePolicy(t *testing.T) {
	l := newLab(t)
	runner := l.runner("a", safeapply.Options{Policy: safeapply.Policy{MaxDestroy: new(0)}})
	for _, want := range []safeapply.Outcome{safeapply.Applied, safeapply.NoChanges} {
		if result, err := runner.Run(t.Context(), nil); err != nil || result.Outcome != want {
			t.Fatalf("got %+v, %v; want %s", result, err, want)
		}
	}
	_, err := runner.Run(t.Context(), &safeapply.PlanOptions{Destroy: true})
	wantError(t, err, safeapply.ErrTooManyDestroys)
}

func TestValuesThatCannotBeKeptAreRefused(t *testing.T) {
	l := newLab(t)
	for _, value := range []any{func() {}, []string{"caf\xe9"}} {
		if _, err := l.NewRunner(l.dir, &safeapply.Options{VarValues: map[string]any{"tags": value}}); !strings.Contains(fmt.Sprint(err), `"tags"`) {
			t.Errorf("for a %T, got %v", value, err)
		}
	}
	_, err := l.runner("a", safeapply.Options{VarValues: map[string]any{"tagz": `\ufffd`}}).Plan(t.Context(), nil)
	if !strings.Contains(fmt.Sprint(err), "does not declare") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsMadeByHand(t *testing.T) {
	locked := &safeapply.Status{Locked: true}
	for err, want := range map[error]string{
		&safeapply.LockError{}:                               "the state is locked. Wait longer",
		&safeapply.LockError{Status: locked}:                 "the state is locked: the lock belongs to an operation",
		&safeapply.PlanError{}:                               "plan refused: no reason was given",
		&safeapply.PlanError{Reason: safeapply.ErrPlanStale}: "plan refused: plan_stale",
		&safeapply.HoldError{}:                               "applies are on hold",
		&safeapply.IncidentError{}:                           "the apply ended without saving its work, and its outcome is unknown. Do not",
		&safeapply.TerraformError{}:                          "terraform failed",
		&safeapply.UnlockError{}:                             "unlock refused: no reason was given",
	} {
		if !strings.HasPrefix(err.Error(), want) || errors.Is(err, context.Canceled) || safeapply.CategoryOf(err) == "" {
			t.Errorf("%T says %q, want %q", err, err, want)
		}
	}
}

func TestAPlanWithoutTheLockIsLoggedToItsEnd(t *testing.T) {
	l := newLab(t)
	var log bytes.Buffer
	runner := l.runner("a", safeapply.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	l.State(runner).Lock("dana@laptop")
	_, err := runner.Plan(t.Context(), &safeapply.PlanOptions{NoLock: true})
	if err != nil || !strings.Contains(log.String(), "outcome=planned") {
		t.Errorf("%v, and the log has:\n%s", err, &log)
	}
}
