package safeapply_test

import (
	"context"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// These tests count requests on a simulated clock, which stands still while
// Terraform runs. So the counts do not depend on the speed of the machine. They
// leave out what a slow Terraform adds: heartbeats, and the ID of its lock.

// A fixedLock is an inspector that needs no connection, which would keep the simulated clock from moving.
type fixedLock struct{ lock *statelock.Lock }

func (f fixedLock) Inspect(context.Context) (*statelock.Lock, error) { return f.lock, nil }
func (fixedLock) Remove(context.Context, string) error               { return statelock.ErrNotRemovable }

func (f fixedLock) open(context.Context, *statelock.Backend) (statelock.Inspector, error) {
	return f, nil
}

func TestTheStoreRequestsOfASmallRun(t *testing.T) {
	s := newSite(t)
	c := s.checkout(`resource "terraform_data" "r" { triggers_replace = uuid() }`)
	var mu sync.Mutex
	got := map[string]int{}
	s.store.Tap = func(_ context.Context, method, key string) error {
		mu.Lock()
		defer mu.Unlock()
		area, _, _ := strings.Cut(key, "/")
		got[method+" "+area]++
		return nil
	}
	synctest.Test(t, func(t *testing.T) {
		for range 2 { // the first run on a state looks for loose records
			clear(got)
			_, err := c.runner(safeapply.Options{Inspector: fixedLock{}.open}).Run(t.Context(), nil)
			must(t, err)
		}
	})
	want := map[string]int{
		"Get history": 1, "Put history": 1, // the lock timeout, and this apply's duration
		"Put calls": 1, "Delete calls": 1, // the run's start and end, for those who list runs
		"Get id":       1,                    // which store this is
		"Get deployed": 1, "Put deployed": 2, // the check, and the start and end of the apply
		"Get queue": 1, "Put queue": 2, // joining and leaving
		"Get holds": 2, "Get changes": 2, // before the plan and before the apply
		"List open":       2, // other applies, before the plan and before the apply
		"Put open":        4, // for the plan and the apply: the record, and then Terraform's process
		"Delete open":     2,
		"Put journals":    1, // what is planned; what was done goes straight to the archive
		"Delete journals": 1,
		"Get archive":     1, "Put archive": 2, // the attempt with its journal, and then the run
	}
	// On a busy machine, Terraform can end before its process is written down.
	if n := got["Put open"]; n == 2 || n == 3 {
		want["Put open"] = n
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestAMinuteOfWaitingTakesAtMost60StoreRequests(t *testing.T) {
	for name, runsAhead := range map[string]int{"for the lock": 0, "next in the queue": 1, "third in the queue": 3} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.checkout(resources("a"))
			synctest.Test(t, func(t *testing.T) {
				for range runsAhead {
					ticket, err := queue.New(s.store.Store, c.state()).Join(t.Context(), "", "")
					must(t, err)
					defer ticket.Leave(t.Context()) //nolint:errcheck // the store is about to go
					time.Sleep(time.Second)         // so that they do not renew in step
				}
				held := fixedLock{&statelock.Lock{ID: "theirs", Who: "ci@runner-7", Operation: statelock.OperationApply}}
				ctx, cancel := context.WithCancel(t.Context())
				ended := make(chan error)
				go func() {
					_, err := c.runner(safeapply.Options{Inspector: held.open}).Run(ctx, nil)
					ended <- err
				}()
				time.Sleep(time.Minute) // a waiter looks more often at first
				s.store.Requests.Store(0)
				time.Sleep(5 * time.Minute)
				if n := s.store.Requests.Load() / 5; n > 60 {
					t.Errorf("%d requests a minute", n)
				} else {
					t.Logf("%d requests a minute", n)
				}
				cancel()
				wantError(t, <-ended, context.Canceled)
			})
		})
	}
}
