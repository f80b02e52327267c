package changelock_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	testlab.SeedProperties()
	m.Run()
}

func target(dir string) changelock.Target {
	return changelock.Target{Dir: dir, State: statelock.State{Backend: statelock.S3, Location: "states/" + dir, Workspace: "default"}}
}

// tester is what testing and rapid have in common.
type tester interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// A repo sends events that must succeed, and names targets by directory.
type repo struct {
	*changelock.Locks
	t     tester
	store *memory
}

// newRepo gives directories that start with a policy's name that policy.
func newRepo(t tester) *repo {
	t.Helper()
	r := &repo{t: t, store: &memory{}}
	opts := &changelock.Options{}
	for _, policy := range []changelock.Policy{changelock.Apply, changelock.Merge, changelock.None} {
		opts.Rules = append(opts.Rules, changelock.Rule{Dir: string(policy) + "*", Policy: policy})
	}
	var err error
	r.Locks, err = changelock.New(r.store, opts)
	r.must(err)
	return r
}

func (r *repo) must(err error) {
	r.t.Helper()
	r.want(err, nil)
}

func (r *repo) want(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (r *repo) plan(id string, dirs ...string) (planned changelock.Generation) {
	r.t.Helper()
	for _, dir := range dirs {
		var err error
		planned, err = r.Planned(r.t.Context(), id, target(dir))
		r.must(err)
	}
	return planned
}

func (r *repo) acquire(id, dir string, planned changelock.Generation) error {
	_, err := r.Acquire(r.t.Context(), id, target(dir), planned)
	return err
}

func (r *repo) start(id, dir string) (undo func(context.Context) error) {
	r.t.Helper()
	undo, err := r.Acquire(r.t.Context(), id, target(dir), r.plan(id, dir))
	r.must(err)
	return undo
}

func (r *repo) apply(id, dir string) {
	r.t.Helper()
	r.start(id, dir)
	r.must(r.Applied(r.t.Context(), id, target(dir)))
}

func (r *repo) merge(id string) {
	r.t.Helper()
	r.must(r.Merged(r.t.Context(), id))
}

func (r *repo) unlock(id string) error {
	_, err := r.Unlock(r.t.Context(), changelock.UnlockRequest{Change: id, By: "on-call", Reason: "abandoned"})
	return err
}

// held returns the locks as sorted "change:dir".
func (r *repo) held() (held []string) {
	r.t.Helper()
	locks, err := r.List(r.t.Context())
	r.must(err)
	for _, lock := range locks {
		held = append(held, lock.Change+":"+lock.Target.Dir)
	}
	slices.Sort(held)
	return held
}

func (r *repo) wantHeld(want ...string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.held(), cmpopts.EquateEmpty()); diff != "" {
		r.t.Fatalf("locks (-want +got):\n%s", diff)
	}
}

// memory is a store whose calls can be counted, failed and interleaved.
type memory struct {
	// around, if set, stands in for each Get and Put.
	around func(call func() error) error

	mu                       sync.Mutex
	values                   map[string][]byte
	versions                 map[string]store.Version
	reads, writes, bytesRead int
}

func TestMemoryIsAStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return &memory{} })
}

func (m *memory) do(ctx context.Context, key string, action func() error) error {
	call := func() error {
		if err := errors.Join(ctx.Err(), store.CheckKey(key)); err != nil {
			return err
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.values == nil {
			m.values, m.versions = map[string][]byte{}, map[string]store.Version{}
		}
		return action()
	}
	if m.around != nil {
		return m.around(call)
	}
	return call()
}

func (m *memory) Get(ctx context.Context, key string) (value []byte, version store.Version, err error) {
	err = m.do(ctx, key, func() error {
		value, version = slices.Clone(m.values[key]), m.versions[key]
		m.reads++
		m.bytesRead += len(value)
		if version == store.Absent {
			return store.ErrNotFound
		}
		return nil
	})
	return value, version, err
}

func (m *memory) Put(ctx context.Context, key string, value []byte, expected store.Version) (version store.Version, err error) {
	err = m.do(ctx, key, func() error {
		if m.versions[key] != expected {
			return store.ErrConflict
		}
		m.writes++
		version = store.Version(strconv.Itoa(m.writes))
		m.values[key], m.versions[key] = slices.Clone(value), version
		return nil
	})
	return version, err
}

func (m *memory) Delete(ctx context.Context, key string, expected store.Version) error {
	return m.do(ctx, key, func() error {
		if expected == store.Absent || m.versions[key] != expected {
			return store.ErrConflict
		}
		delete(m.values, key)
		delete(m.versions, key)
		return nil
	})
}

func (m *memory) List(ctx context.Context, parent string) (keys []string, err error) {
	err = m.do(ctx, parent, func() error {
		keys = slices.DeleteFunc(slices.Sorted(maps.Keys(m.values)), func(key string) bool { return !strings.HasPrefix(key, parent+"/") })
		return nil
	})
	return keys, err
}

// before runs f once, just ahead of the store's nth call from now. It returns
// a function that reports whether there was such a call.
func (m *memory) before(n int, f func()) (happened func() bool) {
	m.around = func(call func() error) error {
		if n--; n == 0 {
			m.around = nil
			f()
		}
		return call()
	}
	return func() bool {
		m.around = nil
		return n <= 0
	}
}
