package attempt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// ErrPlanUsed means that another run spent the plan first.
var ErrPlanUsed = errors.New("another run began applying it first")

// An Order is an approved plan.
type Order struct {
	PlanID     string
	Provenance ledger.Provenance
	// Private is true if no other run can have the plan, so that its use needs no record.
	Private bool
	Release
	// Touched are the addresses that a change lock by resource covers.
	Touched    []string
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
		if err := j.setAsideErroredState(ctx); err != nil {
			return Report{}, nil, err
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
	// deployment is set once the record of what is deployed may name this run.
	deployment *deployment
	exit       tfcli.Exit
	// after is the state once Terraform had ended, if it could be read.
	after *tfstate.Outline
}

func (p *apply) describe(rec *ledger.Attempt) {
	rec.PlanID = p.PlanID
	rec.Provenance = p.Provenance
	if p.Base != nil {
		rec.Base = &ledger.Revision{Lineage: p.Base.Lineage, Serial: p.Base.Serial}
	}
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

	d, err := p.check(ctx, a.Session)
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
	if err != nil {
		return err
	}
	p.deployment = &d
	return background.Together(func() error { return d.start(ctx, a.Session, a.RunID) }, func() error { return p.journal(ctx, a) })
}

func (p *apply) journal(ctx context.Context, a *attempt) error {
	if len(p.Changes) == 0 {
		return nil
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
	if p.deployment != nil {
		a.recordDeployed(ctx, func(r deployed.Record) deployed.Record { return r.Withdrawn(a.RunID, p.deployment.previous) })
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
	write := a.fold.Apply(facts)
	if write.Kind == outcome.NeverStarted || len(write.Holds) > 0 {
		return write
	}
	if after, err := a.Session.ReadOutline(ctx); err == nil {
		p.after = &after
	}
	if write.Kind.Complete() && seen.lock.id == "" && losesLockSilently(a.Session.State.Backend) {
		return p.requireSaved(write)
	}
	return write
}

// losesLockSilently reports whether Terraform says nothing when it finds its lock gone.
func losesLockSilently(backend statelock.BackendType) bool {
	return backend == statelock.Postgres || backend == statelock.HTTP
}

// requireSaved doubts a success unless the state has what it created. Nobody saw its lock, so another writer may have come between.
func (p *apply) requireSaved(write outcome.Write) outcome.Write {
	// Keys may be masked, so instances are counted by resource.
	lacking := map[string]int{}
	for _, change := range p.Changes {
		if change.Action == tfmsg.Create {
			lacking[tfstate.Address(change.Address).InConfiguration()]++
		}
	}
	for _, address := range cmp.Or(p.after, &tfstate.Outline{}).Addresses {
		lacking[tfstate.Address(address).InConfiguration()]--
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(lacking)), func(n int) bool { return n > 0 }) {
		p.after = nil
		write.Kind = outcome.Unknown
		write.Doubt = "Its lock was never seen, and what it created was not found in the state afterwards."
		write.Holds = []outcome.Hold{{Cause: ledger.Unfinished, Reason: "created resources that were not found in the state afterwards"}}
	}
	return write
}

// settle brings the record of what is deployed up to date.
func (p *apply) settle(ctx context.Context, a *attempt, report Report) {
	var after *deployed.State
	if p.after != nil {
		after = new(deployed.StateOf(*p.after))
	}
	a.recordDeployed(ctx, func(r deployed.Record) deployed.Record {
		return r.Finished(p.deployment.Deployment, report.Kind.Complete(), after)
	})
}

func (p *apply) finish(ctx context.Context, a *attempt, report Report) {
	s := a.Session
	var settling sync.WaitGroup
	defer settling.Wait()
	settling.Go(func() { p.settle(ctx, a, report) })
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
