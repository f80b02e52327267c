// Package faketf is a Terraform and a backend that live in memory, for tests on a
// fake clock and for package safeapplytest. Its output follows what the real binaries print, in internal/outcome/testdata.
package faketf

import (
	"cmp"
	"context"
	"strconv"
	"sync"

	"github.com/tfsafe/tfsafe/statelock"
)

// A Backend is one state and its lock. Like S3, it takes a write from a holder whose lock
// is gone. It is a [statelock.Inspector] and a [statelock.Defender].
type Backend struct {
	// Intercept, if set, is called first with the name of each method of those two. Its error is the method's.
	Intercept func(ctx context.Context, method string) error

	mu     sync.Mutex
	lock   *statelock.Lock
	serial int
}

// Lock returns a copy of the lock, or nil.
func (b *Backend) Lock() *statelock.Lock {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lock == nil {
		return nil
	}
	return new(*b.lock)
}

// SetLock replaces the lock, whoever has it. Nil frees it.
func (b *Backend) SetLock(lock *statelock.Lock) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lock = lock
}

// Write saves a new version of the state.
func (b *Backend) Write() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.serial++
}

// Serial counts the writes.
func (b *Backend) Serial() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.serial
}

// swap replaces the lock with the ID from, where "" means no lock.
func (b *Backend) swap(from string, to *statelock.Lock) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.lock == nil && from != "":
		return statelock.ErrNotLocked
	case b.lock != nil && b.lock.ID != from:
		return statelock.ErrReplaced
	}
	b.lock = to
	return nil
}

func (b *Backend) intercept(ctx context.Context, method string) error {
	if b.Intercept == nil {
		return nil
	}
	return b.Intercept(ctx, method)
}

// Inspect implements [statelock.Inspector].
func (b *Backend) Inspect(ctx context.Context) (*statelock.Lock, error) {
	if err := b.intercept(ctx, "Inspect"); err != nil {
		return nil, err
	}
	return b.Lock(), nil
}

// Remove implements [statelock.Inspector].
func (b *Backend) Remove(ctx context.Context, id string) error {
	if err := b.intercept(ctx, "Remove"); err != nil {
		return err
	}
	return b.swap(id, nil)
}

// Sign implements [statelock.Defender].
func (b *Backend) Sign(ctx context.Context, id, info string) error {
	if err := b.intercept(ctx, "Sign"); err != nil {
		return err
	}
	signed := cmp.Or(b.Lock(), &statelock.Lock{})
	signed.Info = info
	return b.swap(id, signed)
}

// Retake implements [statelock.Defender].
func (b *Backend) Retake(ctx context.Context, lock statelock.Lock) error {
	if err := b.intercept(ctx, "Retake"); err != nil {
		return err
	}
	return b.swap("", &lock)
}

// WriteMark implements [statelock.Defender].
func (b *Backend) WriteMark(ctx context.Context) (string, error) {
	return strconv.Itoa(b.Serial()), b.intercept(ctx, "WriteMark")
}
