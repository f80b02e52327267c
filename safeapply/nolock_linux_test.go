package safeapply_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// unlockedPlan plans with credentials that may not write the store.
func (c *checkout) unlockedPlan(duringApply bool) *safeapply.Plan {
	c.t.Helper()
	readOnly := &testlab.TappedStore{Store: c.site.store.Store, Tap: func(_ context.Context, method, key string) error {
		if method == "Get" || method == "List" {
			return nil
		}
		c.t.Errorf("a plan with no lock tried to %s %s", method, key)
		return &store.DeniedError{Err: errors.New("read-only")}
	}}
	plan, err := c.runner(safeapply.Options{Store: readOnly}).Plan(c.t.Context(), &safeapply.PlanOptions{NoLock: true})
	must(c.t, err)
	if plan.DuringApply != duringApply || plan.StateLost != nil {
		c.t.Fatalf("DuringApply = %t, want %t; StateLost = %v, want none", plan.DuringApply, duringApply, plan.StateLost)
	}
	return plan
}

func (c *checkout) applying(plan *safeapply.Plan) *call {
	r := c.plain()
	return background(c.t, func(ctx context.Context) (*safeapply.Result, error) { return r.Apply(ctx, plan) })
}

func TestNoLockPlansAroundAnotherApply(t *testing.T) {
	s := newSite(t)
	config := testlab.Gated("first")
	c, pr := s.checkout(config), s.checkout(config)

	// The plans around a first apply have no lineage, so only the serial tells Terraform that they are stale.
	for _, name := range []string{"first", "second"} {
		before := pr.unlockedPlan(false)
		other := c.start(safeapply.Options{})
		c.AwaitStarted(name)
		during := pr.unlockedPlan(true)
		c.Release(name)
		other.ends(safeapply.Applied, nil)
		pr.Release(name) // so that a wrong apply ends
		pr.applying(before).ends("", safeapply.ErrPlanStale)
		pr.applying(during).ends("", safeapply.ErrPlanStale)
		c.Write("second.tf", testlab.Gated("second"))
		pr.Write("second.tf", testlab.Gated("second"))
	}

	pr.Write("third.tf", resources("third"))
	s.backend.Intercept(func(method string, _ []byte) int {
		if method != http.MethodGet {
			t.Errorf("a plan with no lock sent %s", method)
		}
		return 0
	})
	after := pr.unlockedPlan(false)
	s.backend.Intercept(nil)
	pr.applying(after).ends(safeapply.Applied, nil)
	s.wantState("first", "second", "third")
}

func TestNoLockPlanDuringAnApplyThatDies(t *testing.T) {
	s := newSite(t)
	c, pr := s.checkout(testlab.Gated("slow")), s.checkout(testlab.Gated("slow"))
	c.crashApply()
	// The serial is what it was while that apply ran, so Terraform would accept the plan.
	plan := pr.unlockedPlan(true)
	s.backend.SetLock(nil)
	pr.Release("slow")
	_, err := pr.applying(plan).wait()
	if _, held := errors.AsType[*safeapply.HoldError](err); !held || pr.Has("started.slow") {
		t.Fatalf("error = %v, want a hold before any work", err)
	}
}

func TestNoLockPlanFromTheLastStateThatAnApplySaves(t *testing.T) {
	s := newSite(t)
	c, pr := s.checkout(resources("a")), s.checkout(resources("a", "b"))
	saved, planned := make(chan struct{}), make(chan struct{})
	var stalled atomic.Bool
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == "UNLOCK" && s.backend.State() != nil && !stalled.Swap(true) {
			close(saved)
			select {
			case <-planned:
			case <-t.Context().Done():
			}
		}
		return 0
	})
	other := c.start(safeapply.Options{})
	select {
	case <-saved:
	case <-other.done:
		t.Fatalf("the apply ended early: %v", other.err)
	}
	plan := pr.unlockedPlan(true)
	close(planned)
	other.ends(safeapply.Applied, nil)
	if plan.Summary.Add != 1 {
		t.Errorf("the plan is %s, want only b added", plan.Summary)
	}
	pr.applying(plan).ends(safeapply.Applied, nil)
	s.wantState("a", "b")
}

func TestNoLockDriftTellsALostStateFromOneBeingWritten(t *testing.T) {
	s := newSite(t)
	c, pr := s.checkout(resources("a")), s.checkout(resources("a"))
	c.run(safeapply.Options{})
	c.Write("slow.tf", testlab.Gated("slow"))
	other := c.start(safeapply.Options{})
	c.AwaitStarted("slow")
	s.backend.SetState(nil) // as a file is while it is rewritten
	_, err := pr.plain().Drift(t.Context(), safeapply.NoLock())
	must(t, err)
	wantText(t, pr.log.String(), "Another write was under way")
	c.Release("slow")
	other.ends(safeapply.Applied, nil)

	s.backend.SetState(nil)
	_, err = pr.plain().Drift(t.Context(), safeapply.NoLock())
	if _, held := errors.AsType[*safeapply.HoldError](err); !held {
		t.Fatalf("error = %v, want the hold for a lost state", err)
	}
}

type missingState struct{ statelock.Inspector }

func (missingState) ReadState(context.Context) ([]byte, error) { return nil, nil }

func TestNoLockPlanCreatesNoState(t *testing.T) {
	c := newSite(t).localCheckout("terraform {\n  backend \"gcs\" { bucket = \"states\" }\n}")
	r := c.runner(safeapply.Options{
		Binary:    testlab.Script(t, "touch ran; exit 1"),
		Inspector: func(context.Context, *statelock.Backend) (statelock.Inspector, error) { return missingState{}, nil },
	})
	if _, err := r.Plan(t.Context(), &safeapply.PlanOptions{NoLock: true}); err == nil || c.Has("ran") {
		t.Fatalf("error = %v, want a refusal before Terraform runs", err)
	}
	if _, err := r.Run(t.Context(), &safeapply.PlanOptions{NoLock: true, CreateWorkspace: true}); err == nil || c.Has("ran") {
		t.Fatalf("error = %v, want a run to refuse NoLock", err)
	}
}

func TestNoLockInTheEnvironmentIsOverridden(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	var writes atomic.Int32
	s.backend.Intercept(func(method string, _ []byte) int {
		if method == http.MethodPost && writes.Add(1) > 0 && s.backend.LockID() == "" {
			t.Error("the state was written without its lock")
		}
		return 0
	})
	c.run(safeapply.Options{Env: map[string]string{"TF_CLI_ARGS": "-lock=false", "TF_CLI_ARGS_apply": `-no-color "--lock=0"`}})
	if writes.Load() == 0 {
		t.Error("no write was seen")
	}
	s.wantState("a")
}
