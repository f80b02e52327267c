package attempt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/store"
)

// planWithoutLock has no lock to wait for, watch or account for, so it needs no record.
func (j *Job) planWithoutLock(ctx context.Context, args tfcli.PlanArgs) (report PlanReport, err error) {
	locks := j.Session.ChangeLocks
	report.Generation, err = locks.Planned(ctx, j.Change, j.Session.Target())
	if _, denied := errors.AsType[*store.DeniedError](err); denied && j.Change != "" {
		j.Listener.Warn("These credentials may not write the store, so change %s is not recorded as touching this state until it is applied.", j.Change)
		report.Generation, err = locks.Planned(ctx, "", j.Session.Target())
	}
	if err != nil {
		return report, err
	}
	report.Created = time.Now().UTC()

	var mu sync.Mutex
	var fold outcome.Fold
	hear := func(m *tfmsg.Message) {
		mu.Lock()
		defer mu.Unlock()
		fold.Add(m)
		j.Listener.Relay(m)
	}
	exit, err := j.Terraform.Plan(ctx, args, tfcli.Watcher{Message: hear, Warn: j.Listener.Warn})
	mu.Lock()
	defer mu.Unlock()
	report.Plan = fold.Plan(exit, args.RefreshOnly)
	report.UnlockFailed = false
	return report, err
}
