package safeapply

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/locktimeout"
)

// MeasuredTimeout returns how long applies on the state take, and the lock timeout that follows.
func (r *Runner) MeasuredTimeout(ctx context.Context) (locktimeout.Recommendation, error) {
	return using(ctx, r, toReadRecords, func(c *call) (locktimeout.Recommendation, error) { return c.session.Usual(ctx) })
}

// RecordDuration adds to the state's history an apply that tfsafe did not run.
func (r *Runner) RecordDuration(ctx context.Context, took time.Duration) error {
	_, err := using(ctx, r, toWriteRecords, func(c *call) (struct{}, error) {
		return struct{}{}, c.session.History.Record(ctx, c.session.State, locktimeout.Sample{Duration: took})
	})
	return err
}
