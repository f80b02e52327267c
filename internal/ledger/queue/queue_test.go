package queue

import (
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func newQueue(t *testing.T) *Queue {
	s, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return New(s, statelock.State{Backend: statelock.HTTP, Location: "here"})
}

func join(t *testing.T, q *Queue) *Ticket {
	ticket, err := q.Join(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ticket.Leave(t.Context()) })
	return ticket
}

func ahead(t *testing.T, ticket *Ticket) int {
	entries, err := ticket.Ahead(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestAnEntryOnAnotherMachineLapsesOnOurOwnClock(t *testing.T) {
	q := newQueue(t)
	q.ttl = 300 * time.Millisecond
	// Its machine's clock is a day ahead.
	crashed := Entry{ID: "crashed", Renewed: time.Now().Add(24 * time.Hour), Process: proc.ID{Host: "elsewhere", BootID: "other", PID: 1}}
	if _, err := format.Put(t.Context(), q.store, q.key, line{Entries: []Entry{crashed}}, store.Absent); err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	ticket := join(t, q)
	testlab.Eventually(t, "the entry to lapse", func() bool { return ahead(t, ticket) == 0 })
	if waited := time.Since(began); waited < q.ttl {
		t.Errorf("it was dropped after %s", waited)
	}
}

func TestARenewedEntryStaysHoweverOldItsClockSaysItIs(t *testing.T) {
	q := newQueue(t)
	ticket := join(t, q)
	slow := Entry{ID: "slow", Renewed: time.Unix(2, 0)}
	ticket.seen[slow.ID] = sighting{renewed: time.Unix(1, 0), at: time.Now().Add(-time.Hour)}
	if ticket.lapsed(t.Context(), slow) {
		t.Error("it lapsed")
	}
}

func TestADroppedTicketGoesToTheBack(t *testing.T) {
	q := newQueue(t)
	first, second := join(t, q), join(t, q)
	if err := first.withdraw(t.Context()); err != nil {
		t.Fatal(err)
	}
	if ahead(t, first) != 1 || ahead(t, second) != 0 {
		t.Error("the order did not change")
	}
}

// The sample stands for what is in users' stores. Never edit it to make this pass.
func TestFormat1StillOpens(t *testing.T) {
	recordtest.OpensWhole(t, format, "testdata/format-1/queue.json")
}
