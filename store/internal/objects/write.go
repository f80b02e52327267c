package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/store"
)

// Cloud Storage takes one write a second to an object, and S3 refuses writes to
// one object that overlap. Neither is an outage, so the store waits them out.
const throttlingTimeout = 30 * time.Second

var errThrottled = errors.New("throttled")

// Throttled marks the refusal of a write that did nothing, and may be tried again shortly.
func Throttled(err error) error { return fmt.Errorf("%w: %w", errThrottled, err) }

// whileThrottled calls write until it is not throttled.
func whileThrottled(ctx context.Context, write func() error) error {
	intervals := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(200*time.Millisecond),
		backoff.WithMaxInterval(2*time.Second),
		backoff.WithMaxElapsedTime(throttlingTimeout))
	return backoff.Retry(func() error {
		err := write()
		if errors.Is(err, errThrottled) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(intervals, ctx))
}

// mayHaveHappened reports whether a write that failed with err may have taken effect.
func mayHaveHappened(err error) bool {
	status := httpapi.Status(err)
	refused := status >= http.StatusMultipleChoices && status < http.StatusInternalServerError && status != http.StatusRequestTimeout
	return !refused && !errors.Is(err, store.ErrConflict) && !errors.Is(err, errThrottled)
}

func inDoubt(err error) error {
	return fmt.Errorf("the write may or may not have happened; read the key again: %w", err)
}
