// Package storetest checks that a [store.Store] keeps its contract.
//
// It covers what one process can observe, races between goroutines included.
// It cannot show that writes survive a power cut.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/store"
)

// Run runs the conformance suite. It calls open once per subtest, for an empty store.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for _, c := range []struct {
		name string
		test func(*testing.T, store.Store)
	}{
		{"values come back unchanged", roundTrip},
		{"writes are conditional", conditionalPut},
		{"deletes are conditional", conditionalDelete},
		{"listing is sorted and stops at a slash", listing},
		{"invalid keys are refused", invalidKeys},
		{"a cancelled call changes nothing", cancelled},
		{"racing creates have one winner", racingCreates},
		{"racing updates lose nothing", racingUpdates},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, open(t)) })
	}
}

func roundTrip(t *testing.T, s store.Store) {
	for i, value := range [][]byte{{}, []byte("text\r\n"), {0, 0xff, 0xfe}, bytes.Repeat([]byte("large"), 1<<19)} {
		key := "values/" + strconv.Itoa(i)
		written := put(t, s, key, string(value), store.Absent)
		got, version, err := s.Get(t.Context(), key)
		if err != nil || !bytes.Equal(got, value) || version != written || version == store.Absent {
			t.Errorf("Get(%s) = %d bytes, %q, %v; want %d bytes, %q", key, len(got), version, err, len(value), written)
		}
	}
	_, _, err := s.Get(t.Context(), "values")
	wantErr(t, "Get of a parent", err, store.ErrNotFound)
}

func conditionalPut(t *testing.T, s store.Store) {
	first := put(t, s, "key", "one", store.Absent)
	_, err := s.Put(t.Context(), "key", []byte("one"), store.Absent)
	wantErr(t, "creating twice", err, store.ErrConflict)
	put(t, s, "key", "two", first)
	_, err = s.Put(t.Context(), "key", []byte("three"), first)
	wantErr(t, "Put at an old version", err, store.ErrConflict)
	_, err = s.Put(t.Context(), "missing", []byte("one"), first)
	wantErr(t, "updating a missing key", err, store.ErrConflict)
	wantValue(t, s, "key", "two")
}

func conditionalDelete(t *testing.T, s store.Store) {
	first := put(t, s, "key", "one", store.Absent)
	second := put(t, s, "key", "two", first)
	wantErr(t, "Delete at an old version", s.Delete(t.Context(), "key", first), store.ErrConflict)
	wantErr(t, "Delete expecting Absent", s.Delete(t.Context(), "key", store.Absent), store.ErrConflict)
	wantValue(t, s, "key", "two")
	wantErr(t, "Delete", s.Delete(t.Context(), "key", second), nil)
	wantErr(t, "deleting twice", s.Delete(t.Context(), "key", second), store.ErrConflict)
	_, _, err := s.Get(t.Context(), "key")
	wantErr(t, "Get after Delete", err, store.ErrNotFound)
	put(t, s, "key", "three", store.Absent)
}

func listing(t *testing.T, s store.Store) {
	for _, key := range []string{"a_b/z", "a_b/c/d", "a_b/c", "a_b/c-d", "a_b/c_d", "a_b", "a_bc/x", "axb/x"} {
		put(t, s, key, key, store.Absent)
	}
	for parent, want := range map[string][]string{
		"a_b":   {"a_b/c", "a_b/c-d", "a_b/c/d", "a_b/c_d", "a_b/z"},
		"a_b/c": {"a_b/c/d"},
		"a":     nil,
	} {
		if got, err := s.List(t.Context(), parent); err != nil || !slices.Equal(got, want) {
			t.Errorf("List(%s) = %q, %v; want %q", parent, got, err, want)
		}
	}
}

func invalidKeys(t *testing.T, s store.Store) {
	for _, key := range []string{"", "/a", "a/", "a//b", "../a", "A", "a b", "a\n", "a%", strings.Repeat("a/", 300) + "a"} {
		for call, err := range callAll(t.Context(), s, key, "version") {
			wantErr(t, fmt.Sprintf("%s(%q)", call, key), err, store.ErrInvalidKey)
		}
	}
}

func cancelled(t *testing.T, s store.Store) {
	version := put(t, s, "key", "one", store.Absent)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for call, err := range callAll(ctx, s, "key", version) {
		wantErr(t, call, err, context.Canceled)
	}
	wantValue(t, s, "key", "one")
}

const racers = 8

func racingCreates(t *testing.T, s store.Store) {
	for round := range 10 {
		var winners atomic.Int32
		race(func() {
			// Equal values, so a store cannot mistake a rival's write for its own.
			if _, err := s.Put(t.Context(), "race/"+strconv.Itoa(round), []byte("same"), store.Absent); err == nil {
				winners.Add(1)
			} else {
				wantErr(t, "the loser's Put", err, store.ErrConflict)
			}
		})
		if n := winners.Load(); n != 1 {
			t.Errorf("round %d had %d winners", round, n)
		}
	}
}

func racingUpdates(t *testing.T, s store.Store) {
	const each = 5
	put(t, s, "tally", "", store.Absent)
	race(func() {
		for done := 0; done < each; {
			value, version, err := s.Get(t.Context(), "tally")
			if err == nil {
				_, err = s.Put(t.Context(), "tally", append(value, 'x'), version)
			}
			if err == nil {
				done++
			} else if !errors.Is(err, store.ErrConflict) {
				t.Error(err)
				return
			}
		}
	})
	wantValue(t, s, "tally", strings.Repeat("x", racers*each))
}

func race(f func()) {
	var wg sync.WaitGroup
	for range racers {
		wg.Go(f)
	}
	wg.Wait()
}

func callAll(ctx context.Context, s store.Store, key string, version store.Version) map[string]error {
	errs := map[string]error{}
	_, _, errs["Get"] = s.Get(ctx, key)
	_, errs["Put"] = s.Put(ctx, key, []byte("other"), version)
	errs["Delete"] = s.Delete(ctx, key, version)
	_, errs["List"] = s.List(ctx, key)
	return errs
}

func put(t *testing.T, s store.Store, key, value string, expected store.Version) store.Version {
	t.Helper()
	version, err := s.Put(t.Context(), key, []byte(value), expected)
	if err != nil {
		t.Fatalf("Put(%s): %v", key, err)
	}
	return version
}

func wantValue(t *testing.T, s store.Store, key, want string) {
	t.Helper()
	if got, _, err := s.Get(t.Context(), key); err != nil || string(got) != want {
		t.Errorf("Get(%s) = %q, %v; want %q", key, got, err, want)
	}
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", what, got, want)
	}
}
