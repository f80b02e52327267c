package wait

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

type deafListener struct{}

func (deafListener) Notice(string, ...any)                      {}
func (deafListener) Warn(string, ...any)                        {}
func (deafListener) Queued(context.Context, int, string)        {}
func (deafListener) Waiting(context.Context, *holder.Finding)   {}
func (deafListener) Reclaimed(context.Context, *holder.Finding) {}

type memoryLock struct{ atomic.Pointer[statelock.Lock] }

func (m *memoryLock) Inspect(context.Context) (*statelock.Lock, error) { return m.Load(), nil }
func (*memoryLock) Remove(context.Context, string) error               { return statelock.ErrNotRemovable }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// handOff returns how long the next in line takes to notice that a run has left, which had the lock for held.
func handOff(t *testing.T, backend statelock.BackendType, held, limit time.Duration) (late time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		records, err := store.NewDir(t.TempDir())
		must(t, err)
		state, lock := statelock.State{Backend: backend, Location: "here"}, new(memoryLock)
		lock.Store(&statelock.Lock{ID: "theirs"})
		first, err := queue.New(records, state).Join(t.Context(), "", "")
		must(t, err)
		next, err := queue.New(records, state).Join(t.Context(), "", "")
		must(t, err)
		left := make(chan time.Time, 1)
		time.AfterFunc(held, func() {
			lock.Store(nil)
			time.Sleep(100 * time.Millisecond) // it closes its records
			left <- time.Now()
			if err := first.Leave(t.Context()); err != nil {
				t.Error(err)
			}
		})
		judge := holder.Judge{State: state, Ledger: ledger.New(records, state), Inspector: lock}
		err = New(Config{Judge: judge, Listener: deafListener{}, PerHolder: limit, Overall: limit}).untilFirst(t.Context(), next)
		late = time.Since(<-left)
		must(t, next.Leave(t.Context()))
		must(t, err)
	})
	return late
}

// The clock is simulated, so these bounds do not depend on the machine.
func TestTheNextInLineNoticesItsTurn(t *testing.T) {
	for name, c := range map[string]struct {
		backend      statelock.BackendType
		held, within time.Duration
	}{
		"after a short run":        {statelock.S3, time.Second, 300 * time.Millisecond},
		"after a long run":         {statelock.S3, time.Minute, time.Second},
		"after a long run on http": {statelock.HTTP, time.Minute, maxQueueInterval},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const samples = 20
			var sum, worst time.Duration
			for i := range time.Duration(samples) {
				late := handOff(t, c.backend, c.held+i*257*time.Millisecond, time.Hour)
				sum, worst = sum+late, max(worst, late)
			}
			if t.Logf("mean %s, worst %s", sum/samples, worst); worst > c.within {
				t.Errorf("want at most %s", c.within)
			}
		})
	}
}

func TestAWaiterReadsTheQueueAgainBeforeItGivesUp(t *testing.T) {
	t.Parallel()
	for i := range time.Duration(5) {
		held := time.Minute + i*time.Second
		handOff(t, statelock.HTTP, held, held+200*time.Millisecond) // which fails if it gives up
	}
}

type noticeListener struct {
	deafListener
	notices []string
}

func (l *noticeListener) Notice(format string, args ...any) {
	l.notices = append(l.notices, fmt.Sprintf(format, args...))
}

func TestAWaiterSaysWhenItHasLostItsPlace(t *testing.T) {
	t.Parallel()
	for stall, want := range map[time.Duration]int{queue.TTL / 2: 0, 2 * queue.TTL: 1} {
		synctest.Test(t, func(t *testing.T) {
			records, err := store.NewDir(t.TempDir())
			must(t, err)
			state := statelock.State{Backend: statelock.HTTP, Location: "here"}
			var stalled atomic.Bool
			ours := &testlab.TappedStore{Store: records, Tap: func(_ context.Context, method, _ string) error {
				for method == "Put" && stalled.Load() {
					time.Sleep(time.Second)
				}
				return nil
			}}
			var tickets []*queue.Ticket
			for _, s := range []store.Store{records, ours, records} {
				ticket, err := queue.New(s, state).Join(t.Context(), "", "")
				must(t, err)
				tickets = append(tickets, ticket)
			}
			stalled.Store(true)
			time.AfterFunc(stall, func() { stalled.Store(false) })
			time.AfterFunc(time.Minute, func() {
				if err := errors.Join(tickets[0].Leave(t.Context()), tickets[2].Leave(t.Context())); err != nil {
					t.Error(err)
				}
			})
			listener := new(noticeListener)
			judge := holder.Judge{State: state}
			must(t, New(Config{Judge: judge, Listener: listener, PerHolder: time.Hour, Overall: time.Hour}).untilFirst(t.Context(), tickets[1]))
			must(t, tickets[1].Leave(t.Context()))
			if got := strings.Count(strings.Join(listener.notices, "\n"), "lost its place"); got != want {
				t.Errorf("after a stall of %s, it said %q", stall, listener.notices)
			}
		})
	}
}
