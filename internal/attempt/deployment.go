package attempt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/session"
)

// ErrPlanStale means that the state has changed since the plan was made.
var ErrPlanStale = errors.New("the state has changed since it was made")

// A Release is a plan, as the record of what is deployed sees it.
type Release struct {
	deployed.Plan
	// Dir is the root module.
	Dir string
	// Base is the state that it was made from, or nil if it is encrypted.
	Base *deployed.State
	// JustPlanned is true if its plan has just waited for other writers.
	JustPlanned bool
	// RollbackFrom is as in [deployed.Record.Check].
	RollbackFrom string
}

// A deployment is a [Release] that has passed [Release.Check].
type deployment struct {
	deployed.Deployment
	// previous is the record that it was checked against.
	previous deployed.Record
}

// Check refuses a release that would build on a lost state, and puts that state on hold. It also
// refuses one that would undo what is deployed, with a [deployed.RefusedError].
func (r Release) Check(ctx context.Context, s *session.Session) error {
	_, err := r.check(ctx, s)
	return err
}

func (r Release) check(ctx context.Context, s *session.Session) (d deployment, err error) {
	d.previous, err = s.Deployed(ctx)
	if err != nil {
		return d, err
	}
	live, err := r.liveState(ctx, s, d.previous)
	if err != nil {
		return d, err
	}
	loss, err := s.FindLoss(ctx, d.previous, live)
	if err != nil {
		return d, err
	}
	if loss != nil {
		hold := session.HoldFor(loss)
		return d, errors.Join(&holder.HeldError{Holds: []ledger.Hold{hold}}, s.Ledger.PlaceHold(ctx, hold))
	}

	d.Deployment, err = d.previous.Check(ctx, r.Dir, r.Plan, *live, r.RollbackFrom)
	isStale := r.Base != nil && (r.Base.Lineage != live.Lineage || r.Base.Serial != live.Serial)
	if isStale && (err != nil || d.Excused != nil) && ctx.Err() == nil {
		return d, ErrPlanStale // what it would undo says nothing, since Terraform would not apply it
	}
	return d, err
}

// liveState spares a read where the plan has just made one. Terraform refuses it if that is out of date.
func (r Release) liveState(ctx context.Context, s *session.Session, record deployed.Record) (*deployed.State, error) {
	if r.Base != nil && r.JustPlanned && record.Lost(*r.Base) == nil {
		return r.Base, nil
	}
	return s.Summary(ctx)
}

// start makes the run the last apply. That comes before Terraform starts, since a machine
// that vanishes in mid-apply records nothing more.
func (d deployment) start(ctx context.Context, s *session.Session, runID string) error {
	if d.Excused != nil {
		entry := ledger.AuditEntry{
			Action: "rollback", By: proc.Who(), Reason: string(d.Excused.Reason),
			Detail: fmt.Sprintf("run %s rolls back from %s", runID, d.Excused.RollbackFrom),
		}
		if _, err := s.Ledger.Audit(ctx, entry); err != nil {
			return err
		}
	}
	return s.UpdateDeployed(ctx, func(r deployed.Record) deployed.Record { return r.Started(d.Deployment, runID, time.Now()) })
}

// ApplyNothing checks and records a release that has no changes.
func (j *Job) ApplyNothing(ctx context.Context, r Release) error {
	d, err := r.check(ctx, j.Session)
	if err != nil {
		return err
	}
	return d.start(ctx, j.Session, j.RunID)
}

func (a *attempt) recordDeployed(ctx context.Context, change func(deployed.Record) deployed.Record) {
	a.Session.Persist(ctx, "record what is deployed", func(ctx context.Context) error { return a.Session.UpdateDeployed(ctx, change) })
}
