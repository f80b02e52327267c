package safeapply_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestStatesLeadToStatusAndAttach(t *testing.T) {
	s := newSite(t)
	result := s.checkout(resources("a")).run(safeapply.Options{})
	states, err := safeapply.States(t.Context(), s.store)
	must(t, err)
	if len(states) != 1 || states[0].Deployed == nil || states[0].Deployed.RunID != result.RunID || states[0].Attention != nil || states[0].Error != "" {
		t.Fatalf("states = %+v, want one that is well, with run %s deployed", states, result.RunID)
	}

	row := states[0]
	r, err := safeapply.New(t.TempDir(), &safeapply.Options{
		Store: s.store, Backend: row.State.Backend, Workspace: row.State.Workspace, BackendConfig: row.BackendConfig,
	})
	must(t, err)
	status, err := r.Status(t.Context())
	must(t, err)
	if status.State != row.State || status.Deployed == nil {
		t.Errorf("the row leads to %+v", status)
	}

	run, err := safeapply.Attach(t.Context(), s.store, result.RunID)
	must(t, err)
	if ended, err := run.Wait(t.Context()); err != nil || ended.Outcome != safeapply.Applied {
		t.Errorf("the run ended with %+v, %v", ended, err)
	}
	_, err = safeapply.Attach(t.Context(), s.store, record.NewID())
	wantError(t, err, safeapply.ErrNoRun)
}

func tenant(t testing.TB, s store.Store, name string) *ledger.Ledger {
	b, err := statelock.NewBackend(statelock.GCS, map[string]string{"bucket": "states", "prefix": name}, nil,
		&statelock.BackendOptions{Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	return ledger.Of(s, b)
}

func TestStatesNeedAttention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := t.Context(), memstore.New()
		longAgo := time.Now().Add(-time.Hour)
		attempt := func(l *ledger.Ledger, a ledger.Attempt) {
			a.Run = liveness.Run{ID: record.NewID(), Started: longAgo}
			a.LockID = "lock"
			_, err := l.SaveAttempt(ctx, a, store.Absent)
			must(t, err)
		}
		run := func(l *ledger.Ledger, r ledger.Run) {
			r.ID = record.NewID()
			r.Purpose = ledger.ToApply
			must(t, l.NewTracker(r).Open(ctx, l))
		}
		hold := func(l *ledger.Ledger, h ledger.Hold) { must(t, l.PlaceHold(ctx, h)) }
		want := map[string]string{}
		state := func(name, wanted string) *ledger.Ledger {
			l := tenant(t, s, name)
			want[l.State().Key()] = wanted
			return l
		}

		run(state("vanished-in-the-queue", "[silent_run]"), ledger.Run{Phase: "queued"})
		time.Sleep(2 * time.Minute)
		hold(state("held", "[hold]"), ledger.Hold{ID: "h"})
		hold(state("expired", "[]"), ledger.Hold{ID: "h", Until: longAgo})
		hold(state("moved", "[] elsewhere"), ledger.Hold{ID: ledger.MovedHoldID, Reason: "moved"})
		attempt(state("applying", "[] unnamed"), ledger.Attempt{MayHaveUnsavedWork: true, Beat: time.Now()})
		attempt(state("vanished", "[silent_run] unnamed"), ledger.Attempt{MayHaveUnsavedWork: true, Beat: longAgo})
		attempt(state("killed-plan", "[dead_run] unnamed"), ledger.Attempt{Beat: longAgo, Finished: longAgo})
		unlocked := state("unlocked-since", "[]")
		attempt(unlocked, ledger.Attempt{Beat: longAgo, Finished: longAgo})
		_, err := unlocked.Audit(ctx, ledger.AuditEntry{Action: "unlock_result", Result: ledger.LockRemoved})
		must(t, err)
		run(state("waiting", "[]"), ledger.Run{Phase: "waiting", Due: time.Now().Add(time.Hour)})
		run(state("overdue", "[long_wait]"), ledger.Run{Phase: "waiting", Due: longAgo})
		damaged := state("damaged", "[hold] unread")
		hold(damaged, ledger.Hold{ID: "h"})
		_, err = s.Put(ctx, deployed.Key(damaged.State().Key()), []byte("{"), store.Absent)
		must(t, err)
		earlier := state("earlier-release", "[]").State()
		plan, err := json.Marshal(safeapply.Plan{State: earlier})
		must(t, err)
		run(ledger.New(s, earlier), ledger.Run{Plan: plan, Finished: longAgo})

		states, err := safeapply.States(ctx, s)
		must(t, err)
		if len(states) != len(want) {
			t.Errorf("%d states were listed, want %d", len(states), len(want))
		}
		for _, info := range states {
			if got := summarise(info); got != want[info.Records] {
				t.Errorf("%+v is %s, want %s", info, got, want[info.Records])
			}
		}
	})
}

func summarise(info safeapply.StateInfo) string {
	var kinds []safeapply.AttentionKind
	for _, a := range info.Attention {
		kinds = append(kinds, a.Kind)
	}
	text := fmt.Sprint(kinds)
	switch {
	case info.Error != "":
		text += " unread"
	case info.Elsewhere != "":
		text += " elsewhere"
	case info.State.Key() != info.Records:
		text += " unnamed"
	}
	return text
}

// quietFleet returns a store whose states have each had a hold and this many runs.
func quietFleet(t testing.TB, states, runs int) *testlab.TappedStore {
	ctx, s := t.Context(), memstore.New()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	first := tenant(t, s, "0")
	for range runs {
		tracker := first.NewTracker(ledger.Run{ID: record.NewID(), Purpose: ledger.ToApply})
		check(tracker.Open(ctx, first))
		check(tracker.Close(ctx, first, json.RawMessage("{}")))
		check(first.Tidy(ctx, time.Time{}))
	}
	check(first.PlaceHold(ctx, ledger.Hold{ID: "h"}))
	check(first.Remove(ctx, ledger.Hold{ID: "h"}))
	var history []string
	for _, area := range []string{"archive", "segments", "calls", "audit", "holds"} {
		keys, err := s.List(ctx, area)
		check(err)
		history = append(history, keys...)
	}
	for i := range states {
		l := tenant(t, s, fmt.Sprint(i))
		check(deployed.In(s, l.State().Key()).Update(ctx, func(deployed.Record) deployed.Record {
			return deployed.Record{Locator: l.Locator(), Last: deployed.Apply{Run: record.NewID()}}
		}))
		for _, key := range history[:min(i, 1)*len(history)] {
			value, _, err := s.Get(ctx, key)
			check(err)
			_, err = s.Put(ctx, strings.Replace(key, first.State().Key(), l.State().Key(), 1), value, store.Absent)
			check(err)
		}
	}
	return &testlab.TappedStore{Store: s}
}

func listQuiet(t testing.TB, s store.Store, want int) {
	states, err := safeapply.States(t.Context(), s)
	isUnwell := func(info safeapply.StateInfo) bool { return summarise(info) != "[]" || info.Deployed == nil }
	if err != nil || len(states) != want || slices.ContainsFunc(states, isUnwell) {
		t.Fatalf("%d states were listed, want %d that are well (error: %v)", len(states), want, err)
	}
}

func TestStatesCostFewReadsAndNoWrite(t *testing.T) {
	const states = 20
	s := quietFleet(t, states, 10)
	s.Tap = func(_ context.Context, method, key string) error {
		if method != "Get" && method != "List" {
			t.Errorf("%s %s", method, key)
		}
		return nil
	}
	listQuiet(t, s, states)
	if got := s.Requests.Load(); got > 3*states {
		t.Errorf("%d states took %d requests", states, got)
	}
}

func BenchmarkStates(b *testing.B) {
	const states = 1000
	s := quietFleet(b, states, 300)
	s.Tap = func(context.Context, string, string) error {
		time.Sleep(20 * time.Millisecond)
		return nil
	}
	for b.Loop() {
		listQuiet(b, s, states)
	}
	b.ReportMetric(float64(s.Requests.Load())/float64(b.N*states), "requests/state")
}
