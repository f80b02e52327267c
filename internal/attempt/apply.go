package attempt

import (
	"context"
	"errors"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/store"
)

// ErrPlanUsed means that another run spent the plan first.
var ErrPlanUsed = errors.New("another run began applying it first")

// An Order is an approved plan.
type Order struct {
	PlanID string
	// Private is true if no other run can have the plan, so that its use needs no record.
	Private bool
	// JustPlanned is true if its plan has just waited for other writers.
	JustPlanned bool
	HasChanges  bool
	Changes     []outcome.Change
	// Touched are the addresses that a change lock by resource covers.
	Touched []string
	// Base is the state that the plan was made from, or nil if it is encrypted.
	Base       *ledger.Revision
	Generation changelock.Generation
	Args       tfcli.ApplyArgs
	// Recheck, which may be nil, checks what time can undo, after each wait.
	Recheck func(context.Context) error
}

// Apply waits for the lock and applies a plan. After an error, or
// [outcome.NeverStarted], nothing has changed and the plan is unspent.
func (j *Job) Apply(ctx context.Context, order Order) (Report, error) {
	// A write checks for other writers itself, so asking the store beforehand is worth it only if there may be some.
	first := wait.Writers{WaitFor: !order.JustPlanned}
	return untilLocked(ctx, j, first, wait.Writers{WaitFor: true}, func(lockTimeout time.Duration) (Report, *lostRace, error) {
		if order.Recheck != nil {
			if err := order.Recheck(ctx); err != nil {
				return Report{}, nil, err
			}
		}
		return j.write(ctx, &apply{Order: order, terraform: j.Terraform}, nil, lockTimeout)
	})
}

// An apply is the [change] that applies a saved plan.
type apply struct {
	Order
	terraform Terraform

	usedPlan          bool
	returnChangeLocks func(context.Context) error
	exit              tfcli.Exit
}

func (p *apply) describe(rec *ledger.Attempt) {
	rec.PlanID = p.PlanID
	rec.Base = p.Base
}

func (p *apply) prepare(ctx context.Context, a *attempt, check func() error) (err error) {
	acquire := func() (err error) {
		p.returnChangeLocks, err = a.Session.ChangeLocks.Acquire(ctx, a.Change, a.Session.Target(), p.Generation, p.Touched...)
		return err
	}
	if a.Change == "" {
		err = background.Together(check, acquire) // an apply outside any change only reads the change locks
	} else if err = check(); err == nil {
		err = acquire()
	}
	if err != nil {
		return err
	}

	if !p.Private {
		p.usedPlan = true // even if the reply is lost
		err = a.Session.Ledger.UsePlan(ctx, p.PlanID, a.id)
	}
	if errors.Is(err, store.ErrConflict) {
		return ErrPlanUsed
	}
	if err != nil || len(p.Changes) == 0 {
		return err
	}
	now := time.Now().UTC()
	planned := make([]ledger.Entry, len(p.Changes))
	for i, change := range p.Changes {
		planned[i] = ledger.Entry{Time: now, Step: ledger.Planned, Address: change.Address, Action: string(change.Action)}
	}
	return a.record.Intend(ctx, planned)
}

func (p *apply) undo(ctx context.Context, a *attempt) {
	if p.usedPlan {
		a.Session.Persist(ctx, "mark the plan as unused", func(ctx context.Context) error {
			return a.Session.Ledger.ReturnPlan(ctx, p.PlanID, a.id)
		})
	}
	if p.returnChangeLocks != nil {
		a.Session.Persist(ctx, "give back the change lock", p.returnChangeLocks)
	}
}

func (p *apply) run(ctx context.Context, lockTimeout time.Duration, w tfcli.Watcher) (err error) {
	p.Args.LockTimeout = lockTimeout
	p.exit, err = p.terraform.Apply(ctx, p.Args, w)
	return err
}

// judge first gathers the facts that Terraform's output cannot give.
func (p *apply) judge(ctx context.Context, a *attempt, seen observed) outcome.Write {
	facts := outcome.Facts{
		Exit: p.exit, HasChanges: p.HasChanges, Changes: p.Changes, LostLock: seen.lock.lost, ErroredState: seen.unsaved.failed,
	}
	if a.fold.NeedsState() {
		facts.State, _ = a.pullState(ctx) // no state is no evidence
	}
	end := a.fold.Apply(facts).Ending
	unlocking := a.finishUnlocking(ctx, seen.lock, end)
	if end.UnlockFailed && unlocking != notUnlocked {
		facts.Unlocked = true
		a.Listener.Warn("Terraform reported that its unlock failed, but it had the lock until its state was saved, and the lock is gone now.")
	}
	return a.fold.Apply(facts)
}

func (p *apply) finish(ctx context.Context, a *attempt, report Report) {
	s := a.Session
	s.Persist(ctx, "record how long the apply took", func(ctx context.Context) error {
		return s.History.Record(ctx, s.State, locktimeout.Sample{Duration: report.LockHeld, LowerBound: !report.Kind.Complete()})
	})
	s.Persist(ctx, "update the change lock", func(ctx context.Context) error {
		if report.Kind.Complete() {
			return s.ChangeLocks.Applied(ctx, a.Change, s.Target())
		}
		return s.ChangeLocks.Failed(ctx, a.Change, s.Target())
	})
}
