package retry_test

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
)

// These run on synctest's clock, so a 30 s outage takes no time.

func tapped(t *testing.T) *testlab.TappedStore {
	dir, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &testlab.TappedStore{Store: dir}
}

func TestAnOutageShorterThanThePatienceGoesUnnoticed(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"errors":            func(context.Context) error { return testlab.ErrStoreDown },
		"silence":           func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"a hung filesystem": func(context.Context) error { time.Sleep(time.Hour); return testlab.ErrStoreDown },
	} {
		synctest.Test(t, func(t *testing.T) {
			inner, back := tapped(t), time.Now().Add(retry.Patience-time.Millisecond)
			inner.Tap = func(ctx context.Context, _, _ string) error {
				if time.Now().Before(back) {
					return fail(ctx)
				}
				return nil
			}
			var warnings int
			if _, err := retry.New(inner, retry.Patience, func(error) { warnings++ }).Put(t.Context(), "a", []byte("1"), store.Absent); err != nil || warnings != 1 {
				t.Errorf("%s: %v, after %d warnings", name, err, warnings)
			}
			time.Sleep(time.Hour) // for the calls that were abandoned
		})
	}
}

func TestALongOutageIsWaitedForOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := tapped(t)
		inner.Tap = func(ctx context.Context, _, _ string) error { <-ctx.Done(); return ctx.Err() }
		s, began := retry.New(inner, retry.Patience, func(error) {}), time.Now()
		for range 3 {
			if _, err := s.List(t.Context(), "a"); err == nil || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("error = %v, which should not pass for the caller's deadline", err)
			}
		}
		if took := time.Since(began); took > 2*retry.Patience {
			t.Errorf("three calls took %s", took)
		}
	})
}

func TestWrongCredentialsAreNotRetried(t *testing.T) {
	inner := tapped(t)
	inner.Tap = func(context.Context, string, string) error { return fs.ErrPermission }
	if _, _, err := retry.New(inner, retry.Patience, nil).Get(t.Context(), "a"); !errors.Is(err, fs.ErrPermission) || inner.Requests.Load() != 1 {
		t.Errorf("%v, after %d requests", err, inner.Requests.Load())
	}
}

// forgetful loses the reply to every write that succeeds.
type forgetful struct{ store.Store }

func (f forgetful) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	_, err := f.Store.Put(ctx, key, value, expected)
	return store.Absent, cmp.Or(err, testlab.ErrStoreDown)
}

func (f forgetful) Delete(ctx context.Context, key string, expected store.Version) error {
	return cmp.Or(f.Store.Delete(ctx, key, expected), testlab.ErrStoreDown)
}

func TestALostReplyIsNoConflictButAnotherWriterIs(t *testing.T) {
	s := retry.New(forgetful{tapped(t)}, retry.Patience, func(error) {})
	version, err := s.Put(t.Context(), "a", []byte("ours"), store.Absent)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.Put(t.Context(), "a", []byte("theirs"), store.Absent); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a second create: %v", err)
	}
	if err := s.Delete(t.Context(), "a", version); err != nil {
		t.Error(err)
	}
}

func TestOnlyCredentialsThatHaveWorkedAreGivenTimeToBeRenewed(t *testing.T) {
	const renewal = 10 * time.Second
	expired := &httpapi.StatusError{Status: http.StatusForbidden, Code: "ExpiredToken"}
	for name, c := range map[string]struct {
		refusal         error
		worked, outlast bool
	}{
		"expired":              {expired, true, true},
		"expired, with 401":    {&httpapi.StatusError{Status: http.StatusUnauthorized}, true, true},
		"wrong from the start": {expired, false, false},
		"no permission":        {&store.DeniedError{Err: &httpapi.StatusError{Status: http.StatusForbidden}}, true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			inner, began := tapped(t), time.Now()
			inner.Tap = func(_ context.Context, _, key string) error {
				if key == "later" && time.Since(began) < renewal {
					return c.refusal
				}
				return nil
			}
			s := retry.New(inner, retry.Patience, func(error) {})
			if c.worked {
				_, _, _ = s.Get(t.Context(), "first") // not found is an answer
			}
			_, err := s.Put(t.Context(), "later", nil, store.Absent)
			if waited := time.Since(began); (err == nil) != c.outlast || (waited > 0) != c.outlast {
				t.Errorf("%s: %v, after %s", name, err, waited)
			}
		})
	}
}
