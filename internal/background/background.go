// Package background runs work beside a call, and makes sure that it has ended when the call does.
package background

import (
	"cmp"
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/tfcli/process"
)

// Start runs work until stop, which cancels it and waits for it.
func Start(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel(process.ErrWithdrawn) // no signal is behind this
		<-done
	}
}

// Together runs two independent steps at once, and waits for both. If both fail, it returns the first one's error.
func Together(first, second func() error) error {
	secondErr := make(chan error, 1)
	go func() { secondErr <- second() }()
	return cmp.Or(first(), <-secondErr)
}

// Sleep returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// WithGrace returns a context that ends some time after ctx does, for work that
// is worth finishing but must not hold up a stop.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lasting, func() {
		stop()
		cancel()
	}
}
