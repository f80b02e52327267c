package attempt

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// A PlanReport is how a plan ended.
type PlanReport struct {
	outcome.Plan
	// Generation is that of the change locks just before Created, when the plan began.
	Generation changelock.Generation
	Created    time.Time
}

// Plan waits for the lock, and plans. A plan that is to be applied at once also waits
// for other writers, and is stopped by a hold or a change lock. An error means that there is no outcome to judge.
func (j *Job) Plan(ctx context.Context, args tfcli.PlanArgs, toApply bool) (PlanReport, error) {
	if args.NoLock {
		return j.planWithoutLock(ctx, args)
	}
	writers := wait.Writers{WaitFor: toApply}
	return untilLocked(ctx, j, writers, writers, func(lockTimeout time.Duration) (PlanReport, *lostRace, error) {
		args.LockTimeout = lockTimeout
		return j.plan(ctx, args, toApply)
	})
}

func (j *Job) plan(ctx context.Context, args tfcli.PlanArgs, toApply bool) (report PlanReport, _ *lostRace, err error) {
	j.Session.LearnSecrets(ctx)
	planned := j.Session.ChangeLocks.Planned
	if toApply {
		planned = j.Session.ChangeLocks.PlannedToApply
	}
	// A merge during the plan must outdate it, so the generation is read first.
	report.Generation, err = planned(ctx, j.Change, j.Session.Target())
	if err != nil {
		return report, nil, err
	}
	report.Created = time.Now().UTC()
	a, err := j.open(ctx, j.newRecord(statelock.OperationPlan))
	if err != nil {
		return report, nil, err
	}
	var exit tfcli.Exit
	seen, err := a.watch(ctx, func(ctx context.Context, w tfcli.Watcher) (err error) {
		exit, err = j.Terraform.Plan(ctx, args, w)
		return err
	})
	if err != nil {
		a.discard(ctx, outcome.Ending{})
		return report, nil, err
	}

	report.Plan = a.fold.Plan(exit, args.RefreshOnly)
	released := report.UnlockFailed && a.finishUnlocking(ctx, seen.lock, report.Ending) == releasedByUs
	report.UnlockFailed = report.UnlockFailed && !released
	a.discard(ctx, report.Ending)
	switch {
	case report.Planned || ctx.Err() != nil:
		return report, nil, nil //nolint:nilerr // the report says how a cancelled plan ended
	case released && len(report.Errors) == 1:
		// Our signature may have spoiled its unlock, and with that the exit code that says whether it has changes.
		return report, &lostRace{winner: wait.ForLock(nil)}, nil
	}
	race, err := seen.whyNotLocked(report.Ending)
	return report, race, err
}
