package attempt

import (
	"context"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// Plan runs one plan. An error means that there is no outcome to judge: it
// never started, or it should be tried again, as after a [wait.LostRaceError].
func Plan(ctx context.Context, job Job, args tfcli.PlanArgs) (_ outcome.Plan, err error) {
	defer job.Call.attempt(statelock.OperationPlan)(&err)
	r, err := job.start(ctx, job.NewRecord(statelock.OperationPlan))
	if err != nil {
		return outcome.Plan{}, err
	}
	x, err := r.execute(ctx, func(ctx context.Context, w tfcli.Watcher) (tfcli.Exit, error) {
		return job.Session.Terraform.Plan(ctx, args, w)
	})
	if err != nil {
		r.retire(ctx, outcome.Ending{})
		return outcome.Plan{}, err
	}
	plan := r.fold.Plan(x.exit, args.RefreshOnly)
	mended := plan.UnlockFailed && r.finishUnlocking(ctx, x.lock, plan.Ending) == removedByUs
	plan.UnlockFailed = plan.UnlockFailed && !mended
	r.retire(ctx, plan.Ending)
	switch {
	case plan.Planned || ctx.Err() != nil:
		return plan, nil
	case mended && len(plan.Errors) == 1:
		// Our signature may have spoiled its unlock, and with that the exit code that says whether it has changes.
		return plan, &wait.LostRaceError{Obstacle: wait.LockObstacle(nil)}
	}
	return plan, x.beaten(plan.Ending)
}
