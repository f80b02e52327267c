package ledger

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// recording runs a test on a simulated clock. The store counts from after the record was opened.
func recording(t *testing.T, test func(*testing.T, *Recorder, *testlab.TappedStore)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := emptyLedger(t)
		counted := &testlab.TappedStore{Store: l.store}
		r, err := l.Open(t.Context(), Attempt{Run: liveness.Run{ID: "run"}, Operation: statelock.OperationApply}, New(counted, l.state))
		must(t, err)
		defer r.Stop()
		test(t, r, counted)
	})
}

func wantJournal(t *testing.T, r *Recorder, entries int) {
	t.Helper()
	synctest.Wait()
	journal, err := r.ledger.Journal(t.Context(), r.Attempt().ID)
	if err != nil || len(journal) != entries {
		t.Fatalf("%d entries are stored, want %d; %v", len(journal), entries, err)
	}
	for i, e := range journal {
		if e.ID != strconv.Itoa(i) {
			t.Fatalf("entry %d is %+v", i, e)
		}
	}
}

func TestABusyJournalIsWrittenOnceASecondAndAQuietOneAtOnce(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, counted *testlab.TappedStore) {
		const entries, took = 20_000, time.Minute // the starts and ends of 10,000 resources
		for i := range entries {
			r.Append(Entry{ID: strconv.Itoa(i)})
			time.Sleep(took / entries)
		}
		time.Sleep(busyJournalInterval)
		wantJournal(t, r, entries)
		const heartbeats = 12
		if n := counted.Requests.Load(); n > heartbeats+60+journalBurst+2 {
			t.Errorf("%d requests", n)
		}

		time.Sleep(5 * time.Second)
		for i := range 3 {
			r.Append(Entry{ID: strconv.Itoa(entries + i)})
			time.Sleep(journalInterval)
			wantJournal(t, r, entries+i+1)
		}
	})
}

func TestAJournalPartThatFailedIsSentAgain(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, counted *testlab.TappedStore) {
		counted.Down.Store(true)
		r.Append(Entry{ID: "0"})
		time.Sleep(time.Minute)
		counted.Down.Store(false)
		time.Sleep(liveness.HeartbeatInterval + busyJournalInterval)
		wantJournal(t, r, 1)
	})
}

func TestASlowJournalFillsEachPartBeforeItBeginsTheNext(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, _ *testlab.TappedStore) {
		var follower JournalReader
		for i := range 2*journalPartEntries + 1 {
			r.Append(Entry{ID: strconv.Itoa(i)})
			time.Sleep(2 * busyJournalInterval)
			wantJournal(t, r, i+1)
			if seen, err := follower.Read(t.Context(), r.ledger, "run"); len(seen) != i+1 {
				t.Fatalf("a follower has %d of %d entries; %v", len(seen), i+1, err)
			}
		}
		if parts, err := r.ledger.listLoose(t.Context(), journalArea); len(parts) != 3 {
			t.Errorf("its parts are %q; %v", parts, err)
		}
	})
}

func TestAJournalWriteThatLandsLateLosesNoEntry(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, counted *testlab.TappedStore) {
		for i := range 3 {
			counted.Down.Store(i == 0)
			r.Append(Entry{ID: strconv.Itoa(i)})
			time.Sleep(busyJournalInterval / 2)
			counted.Down.Store(false)
			time.Sleep(2 * busyJournalInterval)
		}
		archived, err := archiveWith(t.Context(), r.ledger, &r.journal, attemptFormat, "finished/run", r.Attempt())
		if !archived {
			t.Fatal(err)
		}
		r.ledger.dropArchived(t.Context(), r.journal.written)
		must(t, r.ledger.WriteJournal(t.Context(), "run", 1, []Entry{{ID: "0"}})) // the write that failed
		wantJournal(t, r, 3)
	})
}

func TestAChangeThatIsUndoneIsWrittenOnlyIfItMayBeStored(t *testing.T) {
	recording(t, func(t *testing.T, r *Recorder, counted *testlab.TappedStore) {
		set, undo := func(run *Attempt) { run.LockedBy = time.Now().UTC() }, func(run *Attempt) { run.LockedBy = time.Time{} }
		wantWrites := func(n int64) {
			t.Helper()
			time.Sleep(updateDelay)
			if synctest.Wait(); counted.Requests.Load() != n {
				t.Fatalf("%d writes, want %d", counted.Requests.Load(), n)
			}
		}
		r.UpdateSoon(set)
		r.Update(undo)
		wantWrites(0)

		r.UpdateSoon(set)
		wantWrites(1)
		r.Update(undo)
		wantWrites(2)

		counted.Down.Store(true)
		r.Update(set) // for all that the recorder knows, this lands
		wantWrites(3)
		r.Update(undo)
		wantWrites(4)
	})
}
