// Package adapter holds what the inspectors below package statelock share.
package adapter

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
)

// Accept returns an error unless b is of one of these types, and locks.
func Accept(b *statelock.Backend, types ...statelock.BackendType) error {
	if !slices.Contains(types, b.Type()) {
		return fmt.Errorf("%w for the %s backend: the one configured is for %s", statelock.ErrNoInspector, b.Type(), types[0])
	}
	return b.CheckLocking()
}

// Expect returns nil if lock has this ID, and otherwise the error that Remove must return.
func Expect(lock *statelock.Lock, id string) error {
	switch {
	case lock == nil:
		return statelock.ErrNotLocked
	case lock.ID != id:
		return statelock.ErrReplaced
	}
	return nil
}

// Held is [Expect] for the lock as it is right now.
func Held(ctx context.Context, inspector statelock.Inspector, id string) error {
	lock, err := inspector.Inspect(ctx)
	if err != nil {
		return err
	}
	return Expect(lock, id)
}

// Refused explains a conditional removal that the server turned down with cause.
func Refused(ctx context.Context, inspector statelock.Inspector, id string, cause error) error {
	if err := Held(ctx, inspector, id); err != nil {
		return err
	}
	return fmt.Errorf("the lock is still held; try again: %w", cause)
}

// ReadLock decodes a lock record.
func ReadLock(record io.Reader) (*statelock.Lock, error) {
	data, err := io.ReadAll(io.LimitReader(record, httpapi.MaxReply))
	if err != nil {
		return nil, err
	}
	return statelock.ParseLock(data)
}
