// Package retry wraps a store so that no call hangs and a short outage goes unnoticed.
package retry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/store"
)

// Patience is how long a failing store is tried again, by default.
const Patience = 30 * time.Second

const (
	// firstTry is the deadline of a first try. Later ones get twice as long.
	firstTry = 4 * time.Second
	// bulkTry is the deadline for a whole state document, or a segment of the archive.
	bulkTry = 5 * time.Minute
	// slowestUpload, in bytes a second, extends the deadline of a large write.
	slowestUpload = 256 << 10
)

// A Store gives each try a deadline, and tries again until an outage has lasted longer than its timeout.
// From then on each call gets one try, until one succeeds, so that a series of calls does not multiply
// the wait.
type Store struct {
	store   store.Store
	timeout time.Duration
	trouble func(error)

	hasAnswered, failing, gaveUp atomic.Bool
}

// New wraps s. trouble is told when an outage begins, and must not block.
func New(s store.Store, timeout time.Duration, trouble func(error)) *Store {
	return &Store{store: s, timeout: timeout, trouble: trouble}
}

// String names the store that it wraps, without secrets.
func (s *Store) String() string {
	if named, ok := s.store.(fmt.Stringer); ok {
		return plain.Line(named.String())
	}
	return "the given store"
}

type entry struct {
	value   []byte
	version store.Version
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	var extra time.Duration
	if strings.HasPrefix(key, "secrets/") || strings.HasPrefix(key, "segments/") {
		extra = bulkTry
	}
	e, err := retry(ctx, s, extra, func(ctx context.Context, _ bool) (e entry, err error) {
		e.value, e.version, err = s.store.Get(ctx, key)
		return e, err
	})
	return e.value, e.version, err
}

// Put implements [store.Store], but for one case: if a write's reply is lost and
// someone else then overwrites it, the result is [store.ErrConflict] although
// it happened. So a change to a shared record must be harmless to repeat.
func (s *Store) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	upload := time.Duration(len(value)/slowestUpload) * time.Second
	return retry(ctx, s, upload, func(ctx context.Context, again bool) (store.Version, error) {
		version, err := s.store.Put(ctx, key, value, expected)
		if !again || !errors.Is(err, store.ErrConflict) {
			return version, err
		}
		// The conflict may be with our own earlier try.
		stored, version, readErr := s.store.Get(ctx, key)
		switch {
		case readErr == nil && bytes.Equal(stored, value):
			return version, nil
		case readErr != nil && !errors.Is(readErr, store.ErrNotFound):
			return store.Absent, readErr
		}
		return store.Absent, err
	})
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, key string, expected store.Version) error {
	_, err := retry(ctx, s, 0, func(ctx context.Context, again bool) (struct{}, error) {
		err := s.store.Delete(ctx, key, expected)
		if again && errors.Is(err, store.ErrConflict) {
			if _, _, readErr := s.store.Get(ctx, key); errors.Is(readErr, store.ErrNotFound) {
				err = nil
			}
		}
		return struct{}{}, err
	})
	return err
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, parent string) ([]string, error) {
	return retry(ctx, s, 0, func(ctx context.Context, _ bool) ([]string, error) { return s.store.List(ctx, parent) })
}

func retry[T any](ctx context.Context, s *Store, extra time.Duration, call func(ctx context.Context, again bool) (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0))
	limit := firstTry
	if s.timeout > 0 {
		limit = min(limit, s.timeout)
	}
	began := time.Now()
	for again := false; ; again = true {
		// An outage may last for the whole timeout, so the last try is one that starts after that.
		isLast := s.gaveUp.Load() || time.Since(began) >= s.timeout
		deadline := limit + extra
		if again {
			deadline += limit
		}
		result, err := within(ctx, deadline, func(ctx context.Context) (T, error) { return call(ctx, again) })
		switch {
		case isAnswer(err):
			s.hasAnswered.Store(true)
			s.failing.Store(false)
			s.gaveUp.Store(false)
			return result, err
		case ctx.Err() != nil:
			return result, ctx.Err()
		case isRefusal(err) && !s.mayBeRenewed(err):
			return result, err
		}
		// A single failure, as under throttling, is not worth a warning.
		if (again || isLast || errors.Is(err, errNoAnswer)) && !s.failing.Swap(true) {
			s.trouble(err)
		}
		if isLast {
			s.gaveUp.Store(true)
			return result, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

var errNoAnswer = errors.New("the store did not answer")

// within returns in time even if call does not, as on a hung network filesystem.
func within[T any](ctx context.Context, limit time.Duration, call func(context.Context) (T, error)) (T, error) {
	var result T
	if err := ctx.Err(); err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		result, err = call(ctx)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		if isAnswer(err) || ctx.Err() == nil {
			return result, err
		}
	case <-time.After(100 * time.Millisecond): // a store that heeds its context has answered by now
	}
	// Not the context's error, which callers would take for their own deadline.
	return *new(T), fmt.Errorf("%w within %s", errNoAnswer, limit)
}

func isAnswer(err error) bool {
	return err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict)
}

// mayBeRenewed reports whether credentials that have worked are no longer recognised. Temporary ones
// expire, and whatever issued them may be about to renew them. A missing permission is another matter.
func (s *Store) mayBeRenewed(err error) bool {
	_, lacksPermission := errors.AsType[*store.DeniedError](err)
	status := httpapi.Status(err)
	return s.hasAnswered.Load() && !lacksPermission && (status == http.StatusUnauthorized || status == http.StatusForbidden)
}

// isRefusal reports whether waiting cannot help, as with wrong credentials. It
// knows the errors of SDKs by their methods, since it may not import them.
func isRefusal(err error) bool {
	var response interface{ HTTPStatusCode() int }
	var database interface{ SQLState() string }
	switch {
	case errors.As(err, &response):
		refusals := []int{http.StatusMovedPermanently, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}
		return slices.Contains(refusals, response.HTTPStatusCode())
	case errors.As(err, &database):
		return strings.HasPrefix(database.SQLState(), "28") || strings.HasPrefix(database.SQLState(), "42") // authorisation, and access rules
	}
	return errors.Is(err, store.ErrInvalidKey) || errors.Is(err, fs.ErrPermission)
}
