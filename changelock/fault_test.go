package changelock_test

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/store"
)

var errDown = errors.New("the store is down")

// failAt fails the nth call, after it has taken effect if landed is set. A crash
// fails all later calls too.
func (m *memory) failAt(n int, landed, crash bool) {
	m.around = func(call func() error) error {
		if n--; n > 0 || n < 0 && !crash {
			return call()
		}
		if n == 0 && landed {
			_ = call()
		}
		return errDown
	}
}

func TestFailureAtEveryCall(t *testing.T) {
	both := []string{"1:db", "1:web"}
	for name, test := range map[string]struct {
		prepare       func(*repo)
		event         func(*repo) error
		before, after []string
	}{
		"acquire": {func(*repo) {}, func(r *repo) error { return r.acquire("1", "db", 0) }, nil, both},
		"failed":  {func(*repo) {}, func(r *repo) error { return r.Failed(r.t.Context(), "1", target("db")) }, nil, both},
		"merged":  {func(*repo) {}, func(r *repo) error { return r.Merged(r.t.Context(), "1") }, nil, both},
		"unlock":  {func(r *repo) { r.apply("1", "db") }, func(r *repo) error { return r.unlock("1") }, both, nil},
		"applied": {
			func(r *repo) { r.merge("1"); r.apply("1", "web") },
			func(r *repo) error { return r.Applied(r.t.Context(), "1", target("db")) }, both, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, landed := range []bool{false, true} {
				for n, err := 1, errDown; err != nil; n++ {
					r := newRepo(t)
					r.plan("1", "db", "web")
					test.prepare(r)
					r.store.failAt(n, landed, true)
					err = test.event(r)
					r.store.around = nil
					if err != nil || n == 1 {
						r.want(err, errDown)
					}
					if held := r.held(); !slices.Equal(held, test.before) && !slices.Equal(held, test.after) {
						t.Fatalf("a crash at call %d left %v", n, held)
					}
					r.must(test.event(r))
					r.wantHeld(test.after...)
				}
			}
		})
	}
}

func TestAcquireThatFailsHoldsNothing(t *testing.T) {
	for n := 1; ; n++ {
		r := newRepo(t)
		r.plan("1", "db", "web")
		planned := r.plan("2", "db")
		r.store.failAt(n, true, false)
		if r.acquire("1", "db", planned) == nil {
			return
		}
		r.wantHeld()
		r.must(r.acquire("2", "db", planned))
	}
}

// interleave runs second in every gap between the store calls of first.
func interleave(t *testing.T, story func(*repo) (first, second, check func())) {
	for n := 1; ; n++ {
		r := newRepo(t)
		first, second, check := story(r)
		happened := r.store.before(n, second)
		first()
		if !happened() {
			return
		}
		t.Logf("interleaved before call %d", n)
		check()
	}
}

func TestRacingAppliesHaveOneWinner(t *testing.T) {
	interleave(t, func(r *repo) (first, second, check func()) {
		r.plan("1", "db", "dns")
		r.plan("2", "web", "dns")
		var err error
		return func() { err = r.acquire("1", "db", 0) },
			func() { r.must(r.acquire("2", "web", 0)) },
			func() {
				r.want(err, changelock.ErrHeld)
				r.wantHeld("2:dns", "2:web")
			}
	})
}

func TestMergeRacingTheLastApplyLeavesNoLock(t *testing.T) {
	for _, mergeFirst := range []bool{false, true} {
		interleave(t, func(r *repo) (first, second, check func()) {
			r.start("1", "db")
			first, second = func() { r.must(r.Applied(t.Context(), "1", target("db"))) }, func() { r.merge("1") }
			if mergeFirst {
				first, second = second, first
			}
			return first, second, func() { r.wantHeld() }
		})
	}
}

func TestManyChangesRaceOnDisk(t *testing.T) {
	r := newRepo(t)
	dir, err := store.NewDir(t.TempDir())
	r.must(err)
	r.Locks, err = changelock.New(dir, nil)
	r.must(err)
	errs := make([]error, 8)
	var racers sync.WaitGroup
	for i := range errs {
		r.plan(strconv.Itoa(i), "shared", "own"+strconv.Itoa(i))
	}
	for i := range errs {
		racers.Go(func() { errs[i] = r.acquire(strconv.Itoa(i), "own"+strconv.Itoa(i), 0) })
	}
	racers.Wait()
	winner := slices.Index(errs, nil)
	id := strconv.Itoa(winner)
	r.wantHeld(id+":own"+id, id+":shared")
	for _, err := range slices.Delete(errs, winner, winner+1) {
		r.want(err, changelock.ErrHeld)
	}
}
