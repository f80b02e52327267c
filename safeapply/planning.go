package safeapply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/record"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/statelock"
)

// plan waits for the lock, plans, and saves the plan if opts say where.
func (s *session) plan(ctx context.Context, opts *PlanOptions) (plan *Plan, err error) {
	if opts.Destroy && opts.RefreshOnly {
		return nil, errors.New("a plan cannot be both a destroy and refresh-only; choose one")
	}
	out := opts.Out
	if out != "" {
		if out, err = filepath.Abs(out); err != nil {
			return nil, err
		}
		if err := retireManifest(out); err != nil {
			return nil, err
		}
	}
	file, cleanUp, err := privatePlanFile(nil)
	if err != nil {
		return nil, err
	}
	defer cleanUp()

	m := manifest{ID: record.NewID(), State: s.state, Version: s.version.String(), Change: s.change}
	if err := s.whenFree(ctx, func() error { return s.tryPlan(ctx, opts, file, &m) }); err != nil {
		return nil, err
	}
	data, err := s.readPlan(file)
	if err != nil {
		return nil, err
	}
	m.Digest = terraform.Digest(data)
	if m.Dependencies, err = s.tf.DependencyDigest(); err != nil {
		return nil, err
	}
	plan = newPlan(m, out, data)
	plan.tf, plan.variables = s.tf, func() terraform.Variables { return s.variables }
	if err := s.showDiff(ctx, plan); err != nil {
		return nil, err
	}
	text := fmt.Sprintf("Planned: %s.", m.Summary)
	if out != "" {
		if err := durable.WriteFile(out, data); err != nil {
			return nil, fmt.Errorf("saving the plan: %w", err)
		}
		if err := writeManifest(out, m); err != nil {
			return nil, fmt.Errorf("saving the plan's manifest: %w", err)
		}
		text += fmt.Sprintf(" Saved to %s, with digest %s.", opts.Out, m.Digest)
	}
	s.announce(Event{Type: EventPlanned, Summary: &m.Summary}, text)
	return plan, nil
}

func (s *session) showDiff(ctx context.Context, plan *Plan) error {
	if !s.opts.ShowDiff || !plan.Summary.HasChanges {
		return nil
	}
	diff, err := plan.Diff(ctx)
	if err == nil {
		s.send(Event{Type: EventDiff, Time: time.Now(), Message: diff})
	}
	return err
}

// tryPlan runs Terraform once, and fills in what it learns.
func (s *session) tryPlan(ctx context.Context, opts *PlanOptions, file string, m *manifest) (err error) {
	// Before planning: a merge during the plan must outdate it.
	if m.Generation, err = s.changeLocks.Planned(ctx, s.change, s.target); err != nil {
		return err
	}
	m.Created = time.Now().UTC()
	x, err := s.openExecution(ctx, s.newRun(statelock.OperationPlan))
	if err != nil {
		return err
	}
	args := terraform.PlanArgs{
		Out: file, Variables: s.variables, Targets: opts.Targets, Replace: opts.Replace, Destroy: opts.Destroy,
		RefreshOnly: opts.RefreshOnly, Parallelism: s.opts.Parallelism, LockTimeout: s.patience.remaining(),
	}
	var hasChanges bool
	err = x.run(ctx, func(ctx context.Context, w terraform.Watcher) (exit terraform.Exit, err error) {
		exit, hasChanges, err = s.tf.Plan(ctx, args, w)
		return exit, err
	})
	x.retire(ctx)
	switch {
	case err != nil:
		return err
	case x.exit.Code != 0:
		return x.failure(ctx)
	case ctx.Err() != nil:
		return ctx.Err()
	case x.exit.Interrupted:
		return x.failure(ctx) // terraform-exec does not say whether such a plan has changes
	}
	m.Summary = summarize(hasChanges, x.seen.changes, x.seen.drift)
	return nil
}

func (s *session) readPlan(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading the plan that Terraform saved: %w", err)
	}
	if terraform.IsRemotePlan(data) {
		return nil, ErrRemoteExecution
	}
	if len(data) == 0 {
		return nil, fmt.Errorf("%s saved no plan; if it is a wrapper, let it pass -out on and reach %s", s.tf.Binary(), os.TempDir())
	}
	// A bare `terraform init` does not take turns with us.
	backend, err := s.tf.Backend()
	if err == nil && backend.State() != s.state {
		err = refusePlan(ErrOtherState, "the directory was pointed at %s while planning; plan again", backend.State())
	}
	return data, err
}
