// Package memstore is a store that lasts as long as its process.
package memstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tfsafe/tfsafe/store"
)

// A Store is a [store.Store] in memory.
type Store struct {
	mu      sync.Mutex
	entries map[string]entry
	writes  int
}

type entry struct {
	value   []byte
	version store.Version
}

// New returns an empty store.
func New() *Store { return &Store{entries: map[string]entry{}} }

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if err := check(ctx, key); err != nil {
		return nil, store.Absent, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.entries[key]
	if !found {
		return nil, store.Absent, store.ErrNotFound
	}
	return slices.Clone(e.value), e.version, nil
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	if err := check(ctx, key); err != nil {
		return store.Absent, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key].version != expected {
		return store.Absent, store.ErrConflict
	}
	s.writes++
	s.entries[key] = entry{slices.Clone(value), store.Version(strconv.Itoa(s.writes))}
	return s.entries[key].version, nil
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, key string, expected store.Version) error {
	if err := check(ctx, key); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if expected == store.Absent || s.entries[key].version != expected {
		return store.ErrConflict
	}
	delete(s.entries, key)
	return nil
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, parent string) ([]string, error) {
	if err := check(ctx, parent); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.Keys(), func(key string) bool { return !strings.HasPrefix(key, parent+"/") }), nil
}

// Keys returns every key, sorted.
func (s *Store) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.entries))
}

func check(ctx context.Context, key string) error { return errors.Join(ctx.Err(), store.CheckKey(key)) }
