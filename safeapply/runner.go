package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Runner plans and applies in one directory. It is cheap to create, holds
// nothing open between calls and is safe for concurrent use. Calls that run
// Terraform on one state take turns, also with other processes. Those that only
// read never wait for them, and nor do runners with another backend or workspace.
type Runner struct {
	opts         Options
	terraform    *tfcli.CLI
	settings     atomic.Pointer[tfcli.BackendSettings]
	origin       liveness.Origin
	defaultStore bool
	// storePatience is how long a store outage is ridden out.
	storePatience time.Duration
	// environ is what a supervisor starts with, and handover is set only inside one.
	environ  []string
	handover *handover

	// opening is how the latest plan's output began, until an apply follows it.
	opening atomic.Pointer[sync.Map]
	// These keep concurrent calls from entering a consumer together.
	writing, notifying sync.Mutex
}

// New returns a runner for the configuration in dir. It finds the binary and
// copies the environment, but runs nothing. opts may be nil.
func New(dir string, opts *Options) (r *Runner, err error) {
	o := *cmp.Or(opts, &Options{})
	if min(o.MaxWait, o.OutputTimeout, o.ProbeTimeout, o.KillAfter) < 0 || o.Parallelism < 0 {
		return nil, errors.New("safeapply: only LockTimeout can be negative")
	}
	o.MaxWait = cmp.Or(o.MaxWait, 12*time.Hour)
	o.OutputTimeout = cmp.Or(o.OutputTimeout, 10*time.Second)
	o.Env, o.Labels, o.Vars, o.VarFiles = maps.Clone(o.Env), maps.Clone(o.Labels), maps.Clone(o.Vars), slices.Clone(o.VarFiles)
	r = &Runner{defaultStore: o.Store == nil, storePatience: retry.Patience, environ: os.Environ()}
	if r.defaultStore {
		if o.Store, err = store.Default(); err != nil {
			return nil, err
		}
	}
	_, timeoutsErr := locktimeout.New(o.Store, &o.Timeouts)
	_, rulesErr := changelock.New(o.Store, &o.ChangeLocks)
	if err := cmp.Or(o.Policy.validate(), o.checkLabels(), timeoutsErr, rulesErr); err != nil {
		return nil, err
	}
	r.terraform, err = tfcli.New(tfcli.Config{
		Dir: dir, Binary: o.Binary, Workspace: o.Workspace, Env: o.Env, CleanEnv: o.CleanEnv, KillAfter: o.KillAfter,
		Variables: tfcli.Variables{Files: o.VarFiles, Values: o.Vars},
	})
	if err != nil && (o.Backend == "" || !errors.Is(err, ErrBinary)) {
		return nil, err
	}
	r.settings.Store(&tfcli.BackendSettings{Values: maps.Clone(o.BackendConfig), Files: slices.Clone(o.BackendConfigFiles)})
	r.opts = o
	if r.origin = liveness.DetectOrigin(r.getenv); o.Origin != nil {
		r.origin = *o.Origin
	}
	return r, nil
}

// getenv reads the environment that the runner is in, even if Terraform starts from a clean one.
func (r *Runner) getenv(name string) string {
	if value, given := r.opts.Env[name]; given {
		return value
	}
	return os.Getenv(name)
}

// State returns the identity of the state that the runner uses.
func (r *Runner) State(ctx context.Context) (statelock.State, error) {
	return reading(ctx, r, func(v *view) (statelock.State, error) { return v.site.State, nil })
}

// Plan waits for the lock and saves a plan. Holds and change locks never block
// it, and [Options.Policy] is checked only with [PlanOptions.CheckPolicy]. opts may be nil.
func (r *Runner) Plan(ctx context.Context, opts *PlanOptions) (*Plan, error) {
	return r.planning(ctx, r.opts.Change, cmp.Or(opts, &PlanOptions{}), func(ctx context.Context, c *call) error {
		c.announceNewWorkspace(ctx)
		return nil
	})
}

// Drift returns the resources that were changed or deleted outside Terraform.
// It takes the lock as any plan does, and writes no state.
func (r *Runner) Drift(ctx context.Context) ([]ResourceChange, error) {
	// A check for drift must not take a pull request's change lock, so it names no change.
	plan, err := r.planning(ctx, "", &PlanOptions{RefreshOnly: true}, func(ctx context.Context, c *call) error { return c.site.CheckWorkspace(ctx) })
	if err != nil {
		return nil, err
	}
	return plan.Summary.Drifted, nil
}

// planning is a run that only plans. It calls checkWorkspace once no other run is using the directory.
func (r *Runner) planning(ctx context.Context, change string, opts *PlanOptions, checkWorkspace func(context.Context, *call) error) (*Plan, error) {
	var plan *Plan // which can come with an error
	_, err := r.perform(ctx, ledger.ToPlan, change, []string{"plan"}, func(ctx context.Context, c *call) (*Result, error) {
		c.enter(PhaseWaiting)
		release, err := c.waiter.Claim(ctx, c.site.Terraform.StateClaim(c.site.State))
		if err != nil {
			return nil, err
		}
		defer release()
		if err := checkWorkspace(ctx, c); err != nil {
			return nil, err
		}
		if plan, err = c.plan(ctx, opts, false); plan != nil {
			c.notePlan(plan)
		}
		if err != nil {
			return nil, err
		}
		return &Result{Outcome: Planned, Plan: plan}, nil
	})
	return plan, err
}

// Apply checks a plan, asks for approval, waits for earlier runs on the state, and applies it.
//
// The result is nil if nothing can have changed, and the plan can then be tried
// again. Otherwise it says what happened, with or without an error.
func (r *Runner) Apply(ctx context.Context, plan *Plan) (*Result, error) {
	plan, err := plan.reload()
	if err != nil {
		return nil, err
	}
	return r.applyLoaded(ctx, plan)
}

func (r *Runner) applyLoaded(ctx context.Context, plan *Plan) (*Result, error) {
	return r.perform(ctx, ledger.ToApply, cmp.Or(r.opts.Change, plan.Change), []string{"apply"}, func(ctx context.Context, c *call) (*Result, error) {
		c.notePlan(plan)
		if err := c.admit(ctx, plan); err != nil {
			return nil, err
		}
		leave, err := c.takeTurn(ctx)
		if err != nil {
			return nil, err
		}
		defer leave()
		return c.apply(ctx, plan, false)
	})
}

// admit is all that a saved plan has to pass before it joins the queue.
func (c *call) admit(ctx context.Context, plan *Plan) error {
	if err := c.verify(ctx, plan); err != nil {
		return err
	}
	c.Notice("Plan %s: %s.", plan.ID, plan.Summary)
	if err := c.checkAllowed(ctx); err != nil {
		return err
	}
	return c.approve(ctx, plan)
}

func (c *call) takeTurn(ctx context.Context) (leave func(), err error) {
	c.enter(PhaseQueued)
	return c.waiter.Turn(ctx, c.job.Change, c.runner.origin)
}

// maxPlans bounds how often [Runner.Run] plans when its plans keep going stale.
const maxPlans = 3

// Run waits for earlier runs on the state, plans, asks for approval and applies that plan. If the
// plan goes stale, it plans and asks again, up to three plans in all. Its
// result is as for [Runner.Apply]. opts may be nil.
func (r *Runner) Run(ctx context.Context, opts *PlanOptions) (*Result, error) {
	return r.perform(ctx, ledger.ToApply, r.opts.Change, []string{"plan", "apply"}, func(ctx context.Context, c *call) (*Result, error) {
		if err := c.checkAllowed(ctx); err != nil {
			return nil, err
		}
		leave, err := c.takeTurn(ctx)
		if err != nil {
			return nil, err
		}
		defer leave()
		c.announceNewWorkspace(ctx)
		for plans := 1; ; plans++ {
			result, err := c.planAndApply(ctx, cmp.Or(opts, &PlanOptions{}))
			if err = c.explain(ctx, err); !errors.Is(err, ErrPlanStale) {
				return result, err
			}
			if plans == maxPlans {
				return nil, fmt.Errorf("gave up after %d plans, since something outside the queue keeps changing the state: %w", plans, err)
			}
			c.Notice("The plan went stale before it could be applied. Planning again.")
		}
	})
}

func (c *call) planAndApply(ctx context.Context, opts *PlanOptions) (*Result, error) {
	c.enter(PhaseWaiting)
	plan, err := c.plan(ctx, opts, true)
	if c.enter(""); err != nil {
		return nil, err
	}
	plan.private = plan.Path == ""
	c.notePlan(plan)
	if err := c.approve(ctx, plan); err != nil {
		return nil, err
	}
	if !plan.manifest.Summary.HasChanges {
		return c.applyNothing(ctx, plan)
	}
	return c.apply(ctx, plan, true)
}
