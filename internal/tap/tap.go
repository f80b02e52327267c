// Package tap lets code in this module overhear Terraform during a call,
// without an option in the exported API.
package tap

import (
	"context"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

type key struct{}

// With returns a context under which hear gets every message of every plan and
// apply, in order and one at a time, including those that become no event.
// Terraform's output waits for hear, which must not change the message.
func With(ctx context.Context, hear func(*tfmsg.Message)) context.Context {
	return context.WithValue(ctx, key{}, hear)
}

// From returns the function that [With] set, or one that does nothing.
func From(ctx context.Context) func(*tfmsg.Message) {
	if hear, ok := ctx.Value(key{}).(func(*tfmsg.Message)); ok {
		return hear
	}
	return func(*tfmsg.Message) {}
}
