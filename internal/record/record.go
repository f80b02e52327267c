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
	"time"

	"github.com/cenkalti/backoff/v4"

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
	var e envelope[json.RawMessage]
	// Decoding errors quote their input, which may be secret, so they are dropped.
	readable := json.Unmarshal(data, &e) == nil
	switch {
	case e.Version > f.Version:
		return value, &store.RecordError{Key: name, Err: fmt.Errorf("format %d, where %d is the newest known: %w", e.Version, f.Version, store.ErrNewerFormat)}
	case !readable, e.Kind != f.Kind, e.Version < 1, isStrayNull[T](e.Data), json.Unmarshal(e.Data, &value) != nil:
		return *new(T), &store.RecordError{Key: name, Err: fmt.Errorf("not a valid %s record: %w", f.Kind, store.ErrCorrupt)}
	}
	return value, nil
}

// isStrayNull reports whether data is a null that no T encodes to, as a nil
// slice does. It would decode as an empty record, such as "no holds".
func isStrayNull[T any](data json.RawMessage) bool {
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

// Update applies change to the record at key, or to the zero T, and writes the
// result. It starts again whenever another writer gets in between.
func (f Format[T]) Update(ctx context.Context, s store.Store, key string, change func(*T) error) (T, error) {
	retry := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(250*time.Millisecond),
		backoff.WithMaxElapsedTime(time.Minute))
	return backoff.RetryWithData(func() (T, error) {
		value, version, err := f.Get(ctx, s, key)
		if err == nil {
			err = change(&value)
		}
		if err == nil {
			_, err = f.Put(ctx, s, key, value, version)
		}
		switch {
		case err == nil, errors.Is(err, ErrUnchanged):
			return value, nil
		case errors.Is(err, store.ErrConflict):
			return value, err
		}
		return value, backoff.Permanent(err)
	}, backoff.WithContext(retry, ctx))
}

// Delete removes the record at key, if there is one and it is readable.
func (f Format[T]) Delete(ctx context.Context, s store.Store, key string) error {
	for {
		_, version, err := f.Get(ctx, s, key)
		if err != nil || version == store.Absent {
			return err
		}
		if err := s.Delete(ctx, key, version); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// All reads every record under parent, in key order.
func (f Format[T]) All(ctx context.Context, s store.Store, parent string) ([]T, error) {
	keys, err := s.List(ctx, parent)
	if err != nil {
		return nil, fmt.Errorf("listing %s in the store: %w", parent, err)
	}
	values := make([]T, 0, len(keys))
	for _, key := range keys {
		value, version, err := f.Get(ctx, s, key)
		if err != nil {
			return nil, err
		}
		if version != store.Absent {
			values = append(values, value)
		}
	}
	return values, nil
}

// NewID returns a random ID that is a valid key segment and sorts by time.
func NewID() string {
	var random [6]byte
	_, _ = rand.Read(random[:]) // never fails
	now := time.Now().UTC()
	return fmt.Sprintf("%s-%06d-%s", now.Format("20060102-150405"), now.Nanosecond()/1000, hex.EncodeToString(random[:]))
}
