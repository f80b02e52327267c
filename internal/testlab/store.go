package testlab

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tfsafe/tfsafe/store"
)

// ErrStoreDown is what a [TappedStore] returns during an outage.
var ErrStoreDown = errors.New("the store is down")

// A TappedStore counts the requests to a store, and fails them on demand.
type TappedStore struct {
	store.Store
	// Tap, if set, sees each request first, and fails it by returning an error.
	Tap func(ctx context.Context, method, key string) error
	// Down fails every request.
	Down     atomic.Bool
	Requests atomic.Int64
}

func (s *TappedStore) admit(ctx context.Context, method, key string) error {
	s.Requests.Add(1)
	switch {
	case s.Down.Load():
		return ErrStoreDown
	case s.Tap != nil:
		return s.Tap(ctx, method, key)
	}
	return nil
}

// Get implements [store.Store].
func (s *TappedStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if err := s.admit(ctx, "Get", key); err != nil {
		return nil, store.Absent, err
	}
	return s.Store.Get(ctx, key)
}

// Put implements [store.Store].
func (s *TappedStore) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	if err := s.admit(ctx, "Put", key); err != nil {
		return store.Absent, err
	}
	return s.Store.Put(ctx, key, value, expected)
}

// Delete implements [store.Store].
func (s *TappedStore) Delete(ctx context.Context, key string, expected store.Version) error {
	if err := s.admit(ctx, "Delete", key); err != nil {
		return err
	}
	return s.Store.Delete(ctx, key, expected)
}

// List implements [store.Store].
func (s *TappedStore) List(ctx context.Context, parent string) ([]string, error) {
	if err := s.admit(ctx, "List", parent); err != nil {
		return nil, err
	}
	return s.Store.List(ctx, parent)
}
