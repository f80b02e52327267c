package safeapply

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/tfsafe/tfsafe/store"
)

// persist retries a write that should happen even though ctx has ended, and
// warns if it never does.
func (s *session) persist(ctx context.Context, what string, write func(context.Context) error) bool {
	if s.storeDeadline.IsZero() {
		s.storeDeadline = time.Now().Add(s.storePatience)
	}
	// Writes in a row share one outage's worth of patience, but each gets a try.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(time.Until(s.storeDeadline), s.storePatience/10))
	defer cancel()
	var last error
	retry := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMaxInterval(2*time.Second))
	err := backoff.Retry(func() error {
		last = write(ctx)
		if _, unreadable := errors.AsType[*store.RecordError](last); unreadable {
			return backoff.Permanent(last)
		}
		return last
	}, backoff.WithContext(retry, ctx))
	if err != nil {
		s.warn("Could not %s: %v", what, last)
		return false
	}
	s.storeDeadline = time.Time{}
	return true
}
