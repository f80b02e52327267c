package ledger

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTidyingKeepsIncidentsAndTheAuditTrail(t *testing.T) {
	ctx := t.Context()
	counted := &testlab.TappedStore{Store: newMemory()}
	l := New(counted, statelock.State{Backend: statelock.HTTP, Location: "here"})
	apply := func(n int) Attempt {
		return Attempt{Run: liveness.Run{ID: fmt.Sprintf("%04d", n)}, Operation: statelock.OperationApply, Finished: time.Now()}
	}
	wantFinished := func(when string, want int) {
		t.Helper()
		must(t, l.Tidy(ctx, time.Now()))
		if runs, err := l.FinishedAttempts(ctx); err != nil || len(runs) != want {
			t.Fatalf("%s: %d finished runs, want %d; %v", when, len(runs), want, err)
		}
	}
	for n := range KeptRuns + 5 {
		must(t, l.CloseAttempt(ctx, apply(n)))
	}
	must(t, l.WriteJournal(ctx, apply(0).ID, 0, []Entry{{Step: Planned}}))

	crashed := apply(999)
	crashed.MayHaveUnsavedWork = true
	_, err := l.SaveAttempt(ctx, crashed, store.Absent)
	must(t, err)
	wantFinished("with an unsettled run", KeptRuns+5)

	hold := HoldFor(apply(1), LockLost, "lost its lock")
	must(t, l.PlaceHold(ctx, hold))
	must(t, l.Lift(ctx, []Hold{HoldFor(crashed, Unfinished, "crashed")}, "oncall", "checked"))
	wantFinished("with a hold", KeptRuns+6)

	must(t, l.Lift(ctx, []Hold{hold}, "oncall", "checked"))
	wantFinished("once resolved", KeptRuns)
	if journal, err := l.Journal(ctx, apply(0).ID); len(journal) > 0 || err != nil {
		t.Errorf("a pruned run's journal: %v, %v", journal, err)
	}
	if trail, err := l.AuditTrail(ctx); len(trail) != 3 || err != nil {
		t.Errorf("audit trail: %v, %v", trail, err)
	}

	counted.Requests.Store(0)
	must(t, l.Tidy(ctx, time.Time{}))
	if n := counted.Requests.Load(); n > 0 {
		t.Errorf("tidying what is tidy took %d requests", n)
	}
}

func TestAQuietStateKeepsFewObjectsAndAllItsRecords(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const rounds, ours = 300, 20 - 6 - 2 // six objects are other packages', and two the queue and the history
		ctx := t.Context()
		s := newMemory()
		most := 0
		quietAfter := func(command func(*Ledger)) {
			t.Helper()
			l := New(s, testState)
			l.inlineLimit = 16 << 10 // which makes for more segments, and a quicker test
			command(l)
			most = max(most, s.len())
			if most > ours {
				t.Fatalf("the store has %d objects: %q", most, s.keys())
			}
			time.Sleep(time.Minute)
		}
		var applies, plans []string
		for i := range rounds {
			plans = append(plans, record.NewID())
			quietAfter(func(l *Ledger) { must(t, job{id: record.NewID(), purpose: ToPlan, events: 3}.run(ctx, l)) })
			applies = append(applies, record.NewID())
			apply := job{id: applies[i], purpose: ToApply, planID: plans[i], resources: 2, events: 3}
			if i%50 == 0 {
				apply.resources = 200
				apply.events = 200
			}
			quietAfter(func(l *Ledger) { must(t, apply.run(ctx, l)) })
			if i%3 == 0 {
				quietAfter(func(l *Ledger) { guardedWrite(t, l) })
			}
			hold := Hold{ID: record.NewID(), Cause: Manual}
			quietAfter(func(l *Ledger) { must(t, l.PlaceHold(ctx, hold)) })
			quietAfter(func(l *Ledger) { must(t, l.Withdraw(ctx, hold, "done")) })
		}
		t.Logf("at most %d objects", most)
		wantHistory(t, New(s, testState), applies, plans)
	})
}

func wantHistory(t *testing.T, l *Ledger, applies, plans []string) {
	ctx := t.Context()
	rounds := len(applies)
	runs, err := l.Runs(ctx)
	must(t, err)
	finished, err := l.FinishedAttempts(ctx)
	must(t, err)
	trail, err := l.AuditTrail(ctx)
	must(t, err)
	if len(runs) < 2*KeptRuns || len(runs) > 3*KeptRuns || len(finished) < KeptRuns || len(trail) != 2*rounds+rounds/3 {
		t.Errorf("%d runs, %d finished attempts and %d audit entries", len(runs), len(finished), len(trail))
	}
	for _, a := range finished {
		if journal, err := l.Journal(ctx, a.ID); err != nil || !a.Edit && len(journal) < 4 {
			t.Errorf("the journal of %s is %v; %v", a.ID, journal, err)
		}
	}
	for _, id := range applies[rounds-KeptRuns:] {
		run, err := l.Run(ctx, id)
		if events := readLog(t, l, id); err != nil || run.Ending == nil || len(events) < 3 {
			t.Errorf("run %s is %+v, with %d events; %v", id, run, len(events), err)
		}
	}
	for i, id := range plans {
		if use, err := l.PlanUse(ctx, id); err != nil || use.RunID != applies[i] {
			t.Fatalf("plan %d was used by %+v; %v", i, use, err)
		}
	}
	if err := l.UsePlan(ctx, plans[0], "again"); !errors.Is(err, store.ErrConflict) {
		t.Errorf("using the first plan again: %v", err)
	}
	if journal, err := l.Journal(ctx, applies[0]); err != nil || len(journal) > 0 || len(readLog(t, l, applies[0])) > 0 {
		t.Errorf("the first apply still has its journal or its log; %v", err)
	}
}

func TestAShortRunStaysCheapAfterALongHistoryOfLargeOnes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newMemory()
		apply := func(s store.Store, resources int) {
			settle := func(string) { synctest.Wait() } // a real step leaves time for the reads in the background
			must(t, job{id: record.NewID(), purpose: ToApply, resources: resources, done: settle}.run(t.Context(), New(s, testState)))
			time.Sleep(time.Hour)
		}
		for range 4 {
			apply(s, 10_000)
		}
		const runs = 150
		counted := &testlab.TappedStore{Store: s}
		before := s.bytesWritten
		for range runs {
			apply(counted, 1)
		}
		requests := float64(counted.Requests.Load()) / runs
		kilobytes := (s.bytesWritten - before) / runs >> 10
		t.Logf("%.1f requests and %d KB a run", requests, kilobytes)
		// The run's record takes 3, the attempt's 3, the journal 4, and the index is read once.
		if requests > 12 || kilobytes > 256 {
			t.Error("that is too many")
		}
	})
}

func TestARecordWithANewerFormatIsLeftLoose(t *testing.T) {
	s := newMemory()
	l := New(s, testState)
	key := l.key(auditArea, "later")
	_, err := s.Put(t.Context(), key, []byte(`{"kind":"audit","format":2,"data":{}}`), store.Absent)
	must(t, err)
	must(t, l.Tidy(t.Context(), time.Time{}))
	if _, err := l.AuditTrail(t.Context()); !errors.Is(err, store.ErrNewerFormat) || !slices.Contains(s.keys(), key) {
		t.Errorf("got %v, and the store has %q", err, s.keys())
	}
}

func TestARunEndsAndAuditsThoughTheArchiveIsCorrupt(t *testing.T) {
	s := newMemory()
	l := New(s, testState)
	_, err := s.Put(t.Context(), l.key("archive"), []byte("{"), store.Absent)
	must(t, err)
	_, err = l.Audit(t.Context(), AuditEntry{Action: "unlock"})
	must(t, err)
	if err := (job{id: record.NewID(), purpose: ToApply, resources: 1}).run(t.Context(), l); !errors.Is(err, store.ErrCorrupt) {
		t.Errorf("tidying gave %v", err)
	}
	if open, err := l.OpenAttempts(t.Context()); err != nil || len(open) > 0 {
		t.Errorf("still open: %v; %v", open, err)
	}
}

func TestTheRecordsOfAVanishedRunArePutAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s := newMemory()
		l := New(s, testState)
		vanished := Run{ID: record.NewID(), Purpose: ToApply}
		must(t, l.NewTracker(vanished).Open(ctx, l))
		must(t, l.RequestCancel(ctx, vanished, "ops"))
		_, err := l.SaveAttempt(ctx, Attempt{Run: liveness.Run{ID: "plan"}, Beat: time.Now()}, store.Absent)
		must(t, err)
		for _, step := range []struct {
			after   time.Duration
			objects int
		}{{time.Minute, 4}, {abandonedAfter, 2}, {cancelRequestLife, 1}} {
			time.Sleep(step.after)
			l := New(s, testState)
			_, err := l.OpenAttempts(ctx)
			must(t, errors.Join(err, l.Tidy(ctx, time.Now())))
			if run, err := l.Run(ctx, vanished.ID); err != nil || run.ID == "" || s.len() != step.objects {
				t.Errorf("after %s, the run is %+v and the store has %q; %v", step.after, run, s.keys(), err)
			}
		}
	})
}
