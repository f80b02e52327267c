package safeapply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// verify refuses a plan that was made for anything but this call. Whether it
// is stale only Terraform can tell, once it has the lock.
func (c *call) verify(ctx context.Context, plan *Plan, change string) error {
	m, state, tf := &plan.manifest, c.session.State, c.session.Terraform
	version, err := tf.Version(ctx)
	if err != nil {
		return err
	}
	dependencies, err := tf.DependencyDigest()
	switch {
	case err != nil:
		return err
	case m.Refused != nil:
		return refusePlan(Refusal(m.Refused.Reason), "it broke the policy when it was made, so it must be planned again: %s", plain.Line(m.Refused.Message))
	case m.State.Workspace != state.Workspace:
		return refusePlan(ErrOtherWorkspace, "it is for workspace %q, and this is %q; name its workspace", m.State.Workspace, state.Workspace)
	case m.State != state:
		return refusePlan(ErrOtherState, "it is for %s, and this directory uses %s; apply it where it belongs", plain.Line(m.State.String()), state)
	case checkVersion(m, version) != nil:
		return checkVersion(m, version)
	case m.Dependencies != dependencies:
		return refusePlan(ErrOtherDependencies, ".terraform.lock.hcl differs from the one it was made with; use that file, or plan again")
	case m.Change != "" && m.Change != change:
		return refusePlan(ErrOtherChange, "it is for change %q, not %q; plan again", m.Change, change)
	}
	plan.tf = tf
	if err := c.checkUnused(ctx, plan); err != nil {
		return err
	}
	if err := c.checkBindings(ctx, plan); err != nil {
		return err
	}
	if err := rehearse(ctx, tf); err != nil {
		return err
	}
	// A manifest of format 1 may list nothing only because a wrapper garbled the output.
	if len(m.Summary.Changes) > 0 && !tf.HasVariables() {
		return nil
	}
	return c.runner.installingIfAdvised(ctx, c.out, tf, func() error { return plan.checkAgainstContents(ctx) })
}

func checkVersion(m *manifest.Manifest, version tfmsg.Version) error {
	if m.Version != version.String() {
		return refusePlan(ErrOtherVersion, "it was made by %s, and this is %s; use that release, or plan again", plain.Line(m.Version), version)
	}
	return nil
}

// checkBindings refuses a plan whose upstream outputs or side files are not as they were.
func (c *call) checkBindings(ctx context.Context, plan *Plan) error {
	m := &plan.manifest
	if len(m.Files)+len(m.Upstream) == 0 {
		return nil
	}
	key := manifest.KeyOf(plan.bytes())
	for _, bound := range m.Upstream {
		if err := c.checkUpstream(ctx, bound, key); err != nil {
			return err
		}
	}
	// Files on this machine can change at any moment, so they are checked last.
	for _, f := range m.Files {
		name := plain.Line(f.Path)
		changed, err := f.Changed(ctx, c.session.Terraform.Dir(), plan.path, key)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return refusePlan(ErrFileChanged, "it is bound to %s, which is missing (%w); bring that along with the plan, or plan again", name, err)
		case err != nil:
			return fmt.Errorf("reading %s, which the plan is bound to: %w", name, err)
		case changed:
			return refusePlan(ErrFileChanged, "%s is not what it was made with; bring that along with the plan, or plan again", name)
		}
	}
	return nil
}

// checkAfterWait checks again what time can undo, just before Terraform starts.
func (c *call) checkAfterWait(ctx context.Context, plan *Plan) error {
	if err := c.checkBindings(ctx, plan); err != nil {
		return err
	}
	return c.runner.opts.Policy.checkAge(&plan.manifest)
}

func (c *call) checkUnused(ctx context.Context, plan *Plan) error {
	use, err := c.session.Ledger.PlanUse(ctx, plan.manifest.ID)
	if err == nil && use.RunID != "" {
		return c.refuseUsed(ctx, use)
	}
	return err
}

// rehearse refuses a wrapper that garbles an apply's output, while that costs nothing.
func rehearse(ctx context.Context, tf *tfcli.CLI) error {
	if tf.IsDirect() {
		return nil
	}
	var fold outcome.Fold
	if _, err := tf.Rehearse(ctx, tfcli.Watcher{Message: fold.Add, Warn: func(string, ...any) {}}); err != nil || fold.Readable() {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return refusePlan(ErrUnreadable, "Terraform's output cannot be read through %s, so the outcome would not be known; "+
		"let it pass the output on unchanged, or name the real binary",
		tf.Binary())
}

// checkAgainstContents compares the manifest and the given variables with the
// plan itself, at the cost of one more command. It corrects HasChanges.
func (p *Plan) checkAgainstContents(ctx context.Context) error {
	contents, err := p.JSON(ctx)
	if err != nil {
		return err
	}
	summary := &p.manifest.Summary
	changesResources := len(contents.ActionInvocations) > 0 || slices.ContainsFunc(contents.ResourceChanges, func(c *tfjson.ResourceChange) bool {
		return c.Mode == tfjson.ManagedResourceMode && c.Change != nil && !c.Change.Actions.NoOp()
	})
	if changesResources && len(summary.Changes) == 0 {
		return refusePlan(ErrUnreadable, "it changes resources, and its manifest lists none; plan again, with no wrapper that alters Terraform's output")
	}
	for _, change := range contents.OutputChanges {
		summary.HasChanges = summary.HasChanges || !change.Actions.NoOp()
	}
	p.Summary.HasChanges = summary.HasChanges
	differing, err := p.tf.VariablesOtherThanIn(contents)
	if err == nil && len(differing) > 0 {
		return refusePlan(ErrOtherVariables, "it was made with another value for %s, which a saved plan cannot change; give the same, or plan again",
			listSome(differing))
	}
	return err
}

// checkAllowed fails at once a write that would fail after its wait. The
// write checks all of this again.
func (c *call) checkAllowed(ctx context.Context, change string, excused []string) error {
	return background.Together(func() error {
		holds, err := c.session.Ledger.Holds(ctx)
		holds = holder.Blocks{Holds: holds}.Excusing(excused).Holds
		if len(holds) > 0 {
			return &HoldError{Holds: holdsOf(holds)}
		}
		return err
	}, func() error { return c.session.ChangeLocks.Check(ctx, change, c.session.Target()) })
}

// approve asks the policy, and then the caller.
func (c *call) approve(ctx context.Context, plan *Plan, change string) error {
	opts := &c.runner.opts
	if err := opts.Policy.judge(ctx, plan); err != nil {
		return err
	}
	// A lock by resource can be checked only once there is a plan. Do so before anyone is asked to approve it.
	if opts.ChangeLocks.Scope == changelock.ScopeResource {
		if err := c.session.ChangeLocks.Check(ctx, change, c.session.Target(), plan.manifest.Summary.Touched()...); err != nil {
			return err
		}
	}
	if opts.Approve == nil || !plan.manifest.Summary.HasChanges {
		return nil
	}
	// The apply checks this itself. Nobody should be asked about a plan that it would refuse.
	if err := c.releaseOf(plan).Check(ctx, c.session); err != nil {
		return err
	}
	c.out.flush(ctx, min(c.out.timeout, briefFlush)) // so that a prompt comes after the plan's output
	err := opts.Approve(ctx, plan)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return refusePlan(ErrNotApproved, "it was not approved: %w", err)
	}
	return nil
}
