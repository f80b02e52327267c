package s3lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"

	"github.com/tfsafe/tfsafe/statelock"
)

// CheckExclusion creates one scratch object twice, as two runs would the lock file. It returns nil if the
// server refuses the second, [statelock.ErrLockingOff] if it accepts it, and any other error if there is no answer.
func (i *inspector) CheckExclusion(ctx context.Context) error {
	_, hasTable := i.places[0].(*lockItem)
	if hasTable || i.bucket.writes.honoured.Load() {
		return nil
	}
	// Credentials that are limited to one state can still write among its records.
	key := path.Clean(i.key) + ".tfsafe/scratch-" + rand.Text()
	defer i.bucket.discard(ctx, key)
	create := func() error { return i.bucket.putIf(ctx, key, []byte(scratchRecord), absent) }
	err := wantCreated(create())
	if err != nil {
		return fmt.Errorf("creating %q: %w", key, err)
	}
	switch err := create(); {
	case errors.Is(err, errChanged):
		return nil
	case err != nil:
		return fmt.Errorf("creating %q again: %w", key, err)
	}
	return fmt.Errorf("%w in the s3 backend: its server ignores If-None-Match, so use_lockfile keeps nobody out; "+
		"upgrade the server, move the state to one that has conditional writes, or add dynamodb_table", statelock.ErrLockingOff)
}

// discard deletes a scratch object, which is harmless if it is left.
func (b *bucket) discard(ctx context.Context, key string) {
	_ = cleanUp(ctx, func(ctx context.Context) error { return b.delete(ctx, key) })
}
