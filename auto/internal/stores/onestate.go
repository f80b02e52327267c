package stores

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/store"
)

// A oneState is a store of the keys AREA/STATEKEY[/...] of one state. A state's
// key depends on its bucket and on what its server is called, so that segment is
// not stored: records survive a new name for the server, and a copy of the bucket.
type oneState struct {
	inner    store.Store
	stateKey string
	// segment is stored in place of stateKey. It is empty if inner holds no other state.
	segment string
	place   string
}

// String is not a URL, since a named store at that URL would look for other keys.
func (s *oneState) String() string { return "the store beside the state, in " + s.place }

func (s *oneState) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	stored, err := s.stored(key)
	if errors.Is(err, home.ErrNeedsNamedStore) {
		err = fmt.Errorf("%s: %w", key, store.ErrNotFound)
	}
	if err != nil {
		return nil, store.Absent, err
	}
	return s.inner.Get(ctx, stored)
}

func (s *oneState) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	stored, err := s.stored(key)
	if err != nil {
		return store.Absent, err
	}
	return s.inner.Put(ctx, stored, value, expected)
}

func (s *oneState) Delete(ctx context.Context, key string, expected store.Version) error {
	stored, err := s.stored(key)
	if err != nil {
		return err
	}
	return s.inner.Delete(ctx, stored, expected)
}

func (s *oneState) List(ctx context.Context, parent string) ([]string, error) {
	if err := store.CheckKey(parent); err != nil {
		return nil, err
	}
	if !strings.Contains(parent, "/") {
		return s.listArea(ctx, parent)
	}
	stored, err := s.stored(parent)
	if errors.Is(err, home.ErrNeedsNamedStore) {
		return nil, nil
	}
	keys, err := s.inner.List(ctx, stored)
	for i, key := range keys {
		keys[i] = parent + strings.TrimPrefix(key, stored)
	}
	return keys, err
}

// listArea also finds AREA/STATEKEY itself, which may be stored as just AREA.
func (s *oneState) listArea(ctx context.Context, area string) ([]string, error) {
	own := area + "/" + s.stateKey
	keys, err := s.List(ctx, own)
	if err != nil {
		return nil, err
	}
	_, _, err = s.Get(ctx, own)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return keys, nil
	case err != nil:
		return nil, err
	}
	return slices.Insert(keys, 0, own), nil
}

// stored returns the key in s.inner.
func (s *oneState) stored(key string) (string, error) {
	if err := store.CheckKey(key); err != nil {
		return "", err
	}
	area, rest, _ := strings.Cut(key, "/")
	stateKey, rest, _ := strings.Cut(rest, "/")
	if stateKey != s.stateKey {
		return "", fmt.Errorf("%s: %w", key, home.ErrNeedsNamedStore)
	}
	return path.Join(area, s.segment, rest), nil
}
