package safeapply

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/terraform"
)

// background runs work until stop, which cancels it and waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel(terraform.ErrWithdrawn) // no signal is behind this
		<-done
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
