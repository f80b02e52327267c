package safeapply

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/terraform"
)

// verify refuses a plan that was made for anything but this session. Whether it
// is stale only Terraform can tell, once it has the lock.
func (s *session) verify(ctx context.Context, plan *Plan) error {
	m := &plan.manifest
	dependencies, err := s.tf.DependencyDigest()
	switch {
	case err != nil:
		return err
	case m.State.Workspace != s.state.Workspace:
		return refusePlan(ErrOtherWorkspace, "it is for workspace %q, and this is %q; name its workspace", m.State.Workspace, s.state.Workspace)
	case m.State != s.state:
		return refusePlan(ErrOtherState, "it is for %s, and this directory uses %s; apply it where it belongs", plain.Line(m.State.String()), s.state)
	case m.Version != s.version.String():
		return refusePlan(ErrOtherVersion, "it was made by %s, and this is %s; use that release, or plan again", plain.Line(m.Version), s.version)
	case m.Dependencies != dependencies:
		return refusePlan(ErrOtherDependencies, ".terraform.lock.hcl differs from the one it was made with; use that file, or plan again")
	case m.Change != "" && m.Change != s.change:
		return refusePlan(ErrOtherChange, "it is for change %q, not %q; plan again", m.Change, s.change)
	}
	plan.tf, plan.variables = s.tf, func() terraform.Variables { return s.variables }
	return s.checkUnused(ctx, plan)
}

func (s *session) checkUnused(ctx context.Context, plan *Plan) error {
	use, err := s.ledger.PlanUse(ctx, plan.manifest.ID)
	if err == nil && use.RunID != "" {
		return refusePlan(ErrPlanUsed, "run %s began applying it at %s; plan again", plain.Line(use.RunID), use.Time.Format(time.RFC3339))
	}
	return err
}

// checkAllowed fails at once an apply that would fail after its wait. The
// commit checks all of this again.
func (s *session) checkAllowed(ctx context.Context) error {
	holds, err := s.ledger.Holds(ctx)
	if err != nil {
		return err
	}
	if len(holds) > 0 {
		return &HoldError{Holds: holdsOf(holds)}
	}
	return s.changeLocks.Check(ctx, s.change, s.target)
}

// approve asks the policy, and then the caller.
func (s *session) approve(ctx context.Context, plan *Plan) error {
	if err := s.opts.Policy.check(&plan.manifest); err != nil {
		return err
	}
	if s.opts.Approve == nil || !plan.manifest.Summary.HasChanges {
		return nil
	}
	s.flush(ctx.Done()) // so that a prompt comes after the plan's output
	err := s.opts.Approve(ctx, plan)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return refusePlan(ErrNotApproved, "it was not approved: %w", err)
	}
	return nil
}
