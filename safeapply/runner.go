package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/store"
)

// maxPlans bounds how often [Runner.Run] plans when its plans keep going stale.
const maxPlans = 3

// A Runner plans and applies in one directory. It is cheap to create, holds
// nothing open between calls and is safe for concurrent use. Calls that run
// Terraform take turns, also with other processes; those that only read never wait.
type Runner struct {
	opts         Options
	terraform    *terraform.CLI
	variables    terraform.Variables
	origin       liveness.Origin
	history      *locktimeout.History
	changeLocks  *changelock.Locks
	defaultStore bool
	// storePatience is how long a run under way rides out a store outage.
	storePatience time.Duration

	// These keep concurrent calls from entering a consumer together.
	writing, notifying sync.Mutex
}

// New returns a runner for the configuration in dir. It finds the binary and
// copies the environment, but runs nothing. opts may be nil.
func New(dir string, opts *Options) (*Runner, error) {
	o := *cmp.Or(opts, &Options{})
	if min(o.MaxWait, o.OutputTimeout, o.ProbeTimeout, o.KillAfter) < 0 || o.Parallelism < 0 {
		return nil, errors.New("safeapply: only LockTimeout can be negative")
	}
	if err := o.Policy.validate(); err != nil {
		return nil, err
	}
	o.MaxWait = cmp.Or(o.MaxWait, 12*time.Hour)
	o.OutputTimeout = cmp.Or(o.OutputTimeout, 10*time.Second)

	r := &Runner{
		variables:     terraform.Variables{Files: slices.Clone(o.VarFiles), Values: maps.Clone(o.Vars)},
		defaultStore:  o.Store == nil,
		storePatience: 30 * time.Second,
	}
	var err error
	r.terraform, err = terraform.New(terraform.Config{Dir: dir, Binary: o.Binary, Workspace: o.Workspace, Env: o.Env, KillAfter: o.KillAfter})
	if err != nil {
		return nil, err
	}
	if r.defaultStore {
		if o.Store, err = store.Default(); err != nil {
			return nil, err
		}
	}
	if r.history, err = locktimeout.New(o.Store, &o.Timeouts); err != nil {
		return nil, err
	}
	if r.changeLocks, err = changelock.New(o.Store, &o.ChangeLocks); err != nil {
		return nil, err
	}
	if r.origin = liveness.DetectOrigin(r.terraform.Getenv); o.Origin != nil {
		r.origin = *o.Origin
	}
	r.opts = o
	return r, nil
}

// Init runs `terraform init`. Plan, Apply, Run and Drift do so themselves in a
// directory that was never initialised. opts may be nil.
func (r *Runner) Init(ctx context.Context, opts *InitOptions) error {
	s := r.newSession()
	defer s.close()
	return s.init(ctx, cmp.Or(opts, &InitOptions{}))
}

// Plan waits for the lock and saves a plan. Holds and change locks never block
// it, and [Options.Policy] is checked only when the plan is applied. opts may be nil.
func (r *Runner) Plan(ctx context.Context, opts *PlanOptions) (*Plan, error) {
	s := r.newSession()
	defer s.close()
	if err := s.prepare(ctx, "plan"); err != nil {
		return nil, err
	}
	if err := s.takeDirectory(ctx); err != nil {
		return nil, err
	}
	return s.plan(ctx, cmp.Or(opts, &PlanOptions{}))
}

// Apply checks a plan, asks for approval, waits its turn and applies it.
//
// The result is nil if nothing can have changed, and the plan can then be tried
// again. Otherwise it says what happened, with or without an error.
func (r *Runner) Apply(ctx context.Context, plan *Plan) (result *Result, err error) {
	s := r.newSession()
	defer func() { s.closeWith(result) }()
	if plan, err = plan.reload(); err != nil {
		return nil, err
	}
	s.applying, s.change = true, cmp.Or(s.change, plan.Change)
	if err := s.prepare(ctx, "apply"); err != nil {
		return nil, err
	}
	if err := s.verify(ctx, plan); err != nil {
		return nil, err
	}
	s.notice("Plan %s: %s.", plan.ID, plan.Summary)
	if err := s.checkAllowed(ctx); err != nil {
		return nil, err
	}
	if err := s.approve(ctx, plan); err != nil {
		return nil, err
	}
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	return s.apply(ctx, plan)
}

// Run waits its turn, plans, asks for approval and applies that plan. If the
// plan goes stale, it plans and asks again, up to three plans in all. Its
// result is as for [Runner.Apply]. opts may be nil.
func (r *Runner) Run(ctx context.Context, opts *PlanOptions) (result *Result, err error) {
	s := r.newSession()
	defer func() { s.closeWith(result) }()
	s.applying = true
	if err := s.prepare(ctx, "plan", "apply"); err != nil {
		return nil, err
	}
	if err := s.checkAllowed(ctx); err != nil {
		return nil, err
	}
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	for plans := 1; ; plans++ {
		result, err = s.planAndApply(ctx, cmp.Or(opts, &PlanOptions{}))
		if !errors.Is(err, ErrPlanStale) {
			return result, err
		}
		if plans == maxPlans {
			return nil, fmt.Errorf("gave up after %d plans, since something outside the queue keeps changing the state: %w", plans, err)
		}
		s.notice("The plan went stale before it could be applied. Planning again.")
	}
}

func (s *session) planAndApply(ctx context.Context, opts *PlanOptions) (*Result, error) {
	plan, err := s.plan(ctx, opts)
	if err != nil {
		return nil, err
	}
	plan.private = plan.Path == ""
	if err := s.approve(ctx, plan); err != nil {
		return nil, err
	}
	if !plan.manifest.Summary.HasChanges {
		return s.applyNothing(ctx, plan)
	}
	return s.apply(ctx, plan)
}

// Drift returns the resources that were changed or deleted outside Terraform.
// It takes the lock as any plan does, and writes no state.
func (r *Runner) Drift(ctx context.Context) ([]ResourceChange, error) {
	s := r.newSession()
	defer s.close()
	s.change = "" // looking is no part of a change
	if err := s.prepare(ctx, "plan"); err != nil {
		return nil, err
	}
	if err := s.takeDirectory(ctx); err != nil {
		return nil, err
	}
	plan, err := s.plan(ctx, &PlanOptions{RefreshOnly: true})
	if err != nil {
		return nil, err
	}
	return plan.Summary.Drifted, nil
}
