package objects

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/store"
)

// A Bucket makes one try at each request, and never repeats a write. It returns
// [store.ErrNotFound] only for a missing object in a bucket that exists,
// [store.ErrConflict] for a failed condition, a [Throttled] error for a write to
// repeat, and an error with an [httpapi.Status] for the server's other refusals.
type Bucket interface {
	Read(ctx context.Context, name string) ([]byte, store.Version, error)
	// Write keeps writeID in the object's metadata, from where LastWrite returns it.
	Write(ctx context.Context, name string, value []byte, expected store.Version, writeID string) (store.Version, error)
	LastWrite(ctx context.Context, name string) (writeID string, _ store.Version, _ error)
	Remove(ctx context.Context, name string, expected store.Version) error
	// Page lists from a token, which is empty before the first page and after the last.
	Page(ctx context.Context, prefix, token string) (names []string, next string, _ error)
	// Denied returns how to get access to the objects under prefix, or nil if err is not for want of a permission.
	Denied(prefix string, err error) *store.DeniedError
}

// A Store is a [store.Store] in a [Bucket]. It leaves outages to its caller.
type Store struct {
	Layout
	Bucket Bucket
}

// Get implements [store.Store].
func (s Store) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if err := admit(ctx, key); err != nil {
		return nil, store.Absent, err
	}
	value, version, err := s.Bucket.Read(ctx, s.Name(key))
	if err != nil {
		return nil, store.Absent, s.explain(key, err)
	}
	return value, version, nil
}

// Put implements [store.Store].
func (s Store) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	if err := admit(ctx, key); err != nil {
		return store.Absent, err
	}
	writeID := rand.Text()
	var version store.Version
	err := whileThrottled(ctx, func() (err error) {
		version, err = s.Bucket.Write(ctx, s.Name(key), value, expected, writeID)
		return err
	})
	if err == nil {
		return version, nil
	}
	if mayHaveHappened(err) {
		// Comparing values would not do: a rival may have written an equal one.
		if last, version, err := s.Bucket.LastWrite(ctx, s.Name(key)); err == nil && last == writeID {
			return version, nil
		}
		err = inDoubt(err)
	}
	return store.Absent, s.explain(key, err)
}

// Delete implements [store.Store].
func (s Store) Delete(ctx context.Context, key string, expected store.Version) error {
	if err := admit(ctx, key); err != nil {
		return err
	}
	if expected == store.Absent {
		return s.explain(key, store.ErrConflict)
	}
	err := whileThrottled(ctx, func() error { return s.Bucket.Remove(ctx, s.Name(key), expected) })
	if err == nil {
		return nil
	}
	if mayHaveHappened(err) {
		err = inDoubt(err)
	}
	return s.explain(key, err)
}

// List implements [store.Store].
func (s Store) List(ctx context.Context, parent string) ([]string, error) {
	if err := admit(ctx, parent); err != nil {
		return nil, err
	}
	names, err := s.names(ctx, s.Under(parent))
	if err != nil {
		return nil, s.explain(parent, err)
	}
	return s.Keys(names), nil
}

func (s Store) names(ctx context.Context, prefix string) ([]string, error) {
	var all []string
	var token string
	for {
		names, next, err := s.Bucket.Page(ctx, prefix, token)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
		if next == "" {
			return all, nil
		}
		token = next
	}
}

func admit(ctx context.Context, key string) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	return ctx.Err()
}

// explain adds key's URL to an error, and any remedy.
func (s Store) explain(key string, err error) error {
	if denied := s.Bucket.Denied(s.prefix, err); denied != nil {
		err = denied
	} else if httpapi.Status(err) == http.StatusNotFound {
		err = fmt.Errorf("%w; check the store's address, and that its bucket or container exists", err)
	}
	return fmt.Errorf("%s/%s: %w", s.Layout, key, err)
}
