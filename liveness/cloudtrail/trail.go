package cloudtrail

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudtrail"
	"github.com/aws/aws-sdk-go-v2/service/cloudtrail/types"

	"github.com/tfsafe/tfsafe/liveness"
)

const trailPages = 100

// ErrTooManyEvents means that [Probe.Calls] stopped at its limit.
var ErrTooManyEvents = errors.New("too many CloudTrail events, so the oldest are missing; ask for a shorter period")

// Calls implements [liveness.Trail], for the configured regions and CloudTrail's
// 90 days of history. It reads up to 5,000 calls in each region, which takes
// 50 seconds. Past that it returns the newest, with [ErrTooManyEvents].
func (p *Probe) Calls(ctx context.Context, from, to time.Time) ([]liveness.Call, error) {
	query := &cloudtrail.LookupEventsInput{StartTime: &from, EndTime: &to, LookupAttributes: only(types.LookupAttributeKeyReadOnly, "false")}
	found := make([][]liveness.Call, len(p.regions))
	errs := make([]error, len(p.regions))
	var wg sync.WaitGroup
	for i, region := range p.regions {
		wg.Go(func() {
			for call, err := range p.lookup(ctx, region, query, trailPages) {
				errs[i] = err
				if err == nil {
					found[i] = append(found[i], call)
				}
			}
			slices.Reverse(found[i]) // keeps the order of calls within one second
		})
	}
	wg.Wait()
	calls := slices.Concat(found...)
	slices.SortStableFunc(calls, func(a, b liveness.Call) int { return a.Time.Compare(b.Time) })
	return calls, errors.Join(errs...)
}
