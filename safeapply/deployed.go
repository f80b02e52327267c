package safeapply

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// Deployed is the last apply that started any work on a state, however it ended.
type Deployed struct {
	// Commit is empty if the plan came from no git checkout.
	Commit string    `json:"commit,omitempty"`
	RunID  string    `json:"run_id"`
	Time   time.Time `json:"time"`
}

func deployedOf(record deployed.Record) *Deployed {
	if record.Last.Run == "" {
		return nil
	}
	return &Deployed{Commit: record.Last.Source.Commit, RunID: record.Last.Run, Time: record.Last.Time}
}

// modeOf says how a plan is made. TF_CLI_ARGS can add to the options.
func modeOf(tf *tfcli.CLI, opts *PlanOptions) manifest.Mode {
	flags, _ := tf.CheckedFlags("plan") // they were checked when the call began
	inherits := func(names ...string) bool {
		return slices.ContainsFunc(flags, func(f tfcli.Flag) bool { return slices.Contains(names, f.Name) })
	}
	return manifest.Mode{
		Targeted:    len(opts.Targets) > 0 || inherits("target", "target-file", "exclude", "exclude-file", "invoke"),
		Destroy:     opts.Destroy || inherits("destroy"),
		RefreshOnly: opts.RefreshOnly || inherits("refresh-only"),
	}
}

// base returns the state that the plan was made from, or nil if it is encrypted.
func (p *Plan) base() *deployed.State {
	data := tfcli.PriorState(p.bytes())
	state, err := tfstate.ParseOutline(data)
	if data == nil || err != nil {
		return nil
	}
	return new(deployed.StateOf(state))
}

func (c *call) releaseOf(plan *Plan) attempt.Release {
	m := &plan.manifest
	return attempt.Release{
		Plan: deployed.Plan{
			Source: m.Source, HasChanges: m.Summary.HasChanges, Changes: m.Summary.Changes,
			Targeted: m.Targeted, Destroy: m.Destroy, RefreshOnly: m.RefreshOnly,
		},
		Dir: c.session.Terraform.Dir(), Base: plan.base(), JustPlanned: plan.justPlanned, RollbackFrom: c.runner.opts.RollbackFrom,
	}
}

// withLoss adds the hold that the next apply would place, if the state is lost.
func (c *call) withLoss(ctx context.Context, holds []ledger.Hold, record deployed.Record) ([]ledger.Hold, error) {
	loss, err := c.session.FindLoss(ctx, record, nil)
	if loss == nil || slices.ContainsFunc(holds, func(h ledger.Hold) bool { return h.ID == loss.ID }) {
		return holds, err
	}
	return append(holds, session.HoldFor(loss)), nil
}

// noteLoss sets [Plan.StateLost].
func (c *call) noteLoss(ctx context.Context, plan *Plan) error {
	record, err := c.session.Deployed(ctx)
	if err != nil {
		return err
	}
	loss, err := c.session.FindLoss(ctx, record, plan.base())
	c.reportLoss(plan, loss)
	return err
}

func (c *call) reportLoss(plan *Plan, loss *deployed.Loss) {
	if loss != nil {
		plan.StateLost = new(holdOf(session.HoldFor(loss)))
		c.out.Warn("This plan cannot be applied: %s.", loss.Reason())
	}
}
