// Package record gives everything that tfsafe stores a kind and a format
// version, and never overwrites what it cannot read.
package record

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/rawjson"
	"github.com/tfsafe/tfsafe/store"
)

// A Format reads and writes one kind of record, held in memory as a T.
type Format[T any] struct {
	Kind    string
	Version int
}

type envelope[T any] struct {
	Kind    string `json:"kind"`
	Version int    `json:"format"`
	Data    T      `json:"data"`
}

// ErrUnchanged skips the write when the function given to [Format.Update] returns it.
var ErrUnchanged = errors.New("record unchanged")

// Encode returns the stored form of value.
func (f Format[T]) Encode(value T) ([]byte, error) {
	return json.Marshal(envelope[T]{f.Kind, f.Version, value})
}

// Decode parses a stored record. Its error is a [*store.RecordError] for name.
func (f Format[T]) Decode(name string, data []byte) (T, error) {
	var value T
	var e envelope[rawjson.Span]
	// Decoding errors quote their input, which may be secret, so they are dropped.
	readable := json.Unmarshal(data, &e) == nil
	switch {
	case e.Version > f.Version:
		err := fmt.Errorf("format %d, where %d is the newest known: %w", e.Version, f.Version, store.ErrNewerFormat)
		return value, &store.RecordError{Key: name, Err: err}
	case !readable, e.Kind != f.Kind, e.Version < 1, isStrayNull[T](e.Data), json.Unmarshal(e.Data, &value) != nil:
		return *new(T), &store.RecordError{Key: name, Err: fmt.Errorf("not a valid %s record: %w", f.Kind, store.ErrCorrupt)}
	}
	return value, nil
}

// isStrayNull reports whether data is a null that no T encodes to, as a nil
// slice does. It would decode as an empty record, such as "no holds".
func isStrayNull[T any](data []byte) bool {
	if string(data) != "null" {
		return false
	}
	zero, err := json.Marshal(*new(T))
	return err != nil || !bytes.Equal(zero, data)
}

// Get reads the record at key. A missing one is the zero T at [store.Absent].
func (f Format[T]) Get(ctx context.Context, s store.Store, key string) (T, store.Version, error) {
	data, version, err := s.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return *new(T), store.Absent, nil
	}
	if err != nil {
		return *new(T), store.Absent, fmt.Errorf("reading %s from the store: %w", key, err)
	}
	value, err := f.Decode(key, data)
	if err != nil {
		return value, store.Absent, err // without its version, nobody can overwrite it
	}
	return value, version, nil
}

// Put writes value if key is at the expected version.
func (f Format[T]) Put(ctx context.Context, s store.Store, key string, value T, expected store.Version) (store.Version, error) {
	data, err := f.Encode(value)
	if err != nil {
		return store.Absent, err
	}
	version, err := s.Put(ctx, key, data, expected)
	if err != nil {
		return store.Absent, fmt.Errorf("writing %s to the store: %w", key, err)
	}
	return version, nil
}

// A Copy is a record as it was last read or written.
type Copy[T any] struct {
	Value   T
	Version store.Version
}

// Update applies change to the record at key, or to the zero T, and writes the
// result. It starts again whenever another writer gets in between.
func (f Format[T]) Update(ctx context.Context, s store.Store, key string, change func(*T) error) (T, error) {
	latest, err := f.UpdateFrom(ctx, s, key, nil, change)
	return latest.Value, err
}

// UpdateFrom is [Format.Update] for a caller that may still have the latest copy,
// which saves a read. The write is conditional, so an outdated guess costs only
// a request. guess may be nil, and change may alter its value.
func (f Format[T]) UpdateFrom(ctx context.Context, s store.Store, key string, guess *Copy[T], change func(*T) error) (Copy[T], error) {
	if guess != nil && change(&guess.Value) == nil {
		if version, err := f.Put(ctx, s, key, guess.Value, guess.Version); !errors.Is(err, store.ErrConflict) {
			return Copy[T]{guess.Value, version}, err
		}
	}
	var c Copy[T]
	err := untilSettled(ctx, func() (err error) {
		c.Value, c.Version, err = f.Get(ctx, s, key)
		if err == nil {
			err = change(&c.Value)
		}
		if err == nil {
			c.Version, err = f.Put(ctx, s, key, c.Value, c.Version)
		}
		if errors.Is(err, ErrUnchanged) {
			return nil
		}
		return err
	})
	return c, err
}

// maxContention bounds the tries at one record. A faulty server may refuse every condition.
const maxContention = time.Minute

// untilSettled calls try again, after a pause, for as long as it conflicts.
func untilSettled(ctx context.Context, try func() error) error {
	pauses := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(250*time.Millisecond),
		backoff.WithMaxElapsedTime(maxContention))
	err := backoff.Retry(func() error {
		err := try()
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(pauses, ctx))
	if errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("every try for %s was refused, so check that the store's server supports conditional writes: %w", maxContention, err)
	}
	return err
}

// Overwrite writes value over whatever readable record is at key, or creates it.
// likely is the version that the caller expects, which saves a read if it is right.
func (f Format[T]) Overwrite(ctx context.Context, s store.Store, key string, value T, likely store.Version) (store.Version, error) {
	written, err := f.UpdateFrom(ctx, s, key, &Copy[T]{Version: likely}, func(old *T) error {
		*old = value
		return nil
	})
	return written.Version, err
}

// Delete removes the record at key, if there is one and it is readable.
func (f Format[T]) Delete(ctx context.Context, s store.Store, key string) error {
	return f.DeleteFrom(ctx, s, key, store.Absent)
}

// DeleteFrom is [Format.Delete] for a caller that knows the likely version, which saves a read.
func (f Format[T]) DeleteFrom(ctx context.Context, s store.Store, key string, likely store.Version) error {
	if likely != store.Absent {
		if err := s.Delete(ctx, key, likely); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return untilSettled(ctx, func() error {
		_, version, err := f.Get(ctx, s, key)
		if err != nil || version == store.Absent {
			return err
		}
		return s.Delete(ctx, key, version)
	})
}

// All reads every record under parent, in key order, but for those with the keys in except.
func (f Format[T]) All(ctx context.Context, s store.Store, parent string, except ...string) ([]T, error) {
	keys, err := s.List(ctx, parent)
	if err != nil {
		return nil, fmt.Errorf("listing %s in the store: %w", parent, err)
	}
	return f.Each(ctx, s, slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(except, key) }))
}

// Each reads the records at keys, several at a time, and leaves out those that are missing.
func (f Format[T]) Each(ctx context.Context, s store.Store, keys []string) ([]T, error) {
	copies := make([]Copy[T], len(keys))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(16)
	for i, key := range keys {
		reads.Go(func() (err error) {
			copies[i].Value, copies[i].Version, err = f.Get(ctx, s, key)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	values := make([]T, 0, len(keys))
	for _, c := range copies {
		if c.Version != store.Absent {
			values = append(values, c.Value)
		}
	}
	return values, nil
}

// NewID returns a random ID that is a valid key segment and sorts by time.
func NewID() string {
	var random [6]byte
	_, _ = rand.Read(random[:]) // never fails
	return IDAt(time.Now(), random)
}

// IDAt is [NewID] for an event that several writers may record, and must give the same ID.
func IDAt(t time.Time, suffix [6]byte) string {
	t = t.UTC()
	return fmt.Sprintf("%s-%06d-%s", t.Format("20060102-150405"), t.Nanosecond()/1000, hex.EncodeToString(suffix[:]))
}
