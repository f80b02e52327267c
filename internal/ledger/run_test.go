package ledger

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Never edit the samples to make this pass.
func TestRunFormatsOpenWhole(t *testing.T) {
	recordtest.OpensWhole(t, runFormat, "testdata/calls/call.json")
	recordtest.OpensWhole(t, cancelFormat, "testdata/calls/cancel-request.json")
	recordtest.OpensWhole(t, logFormat, "testdata/calls/log.json")
}

func emptyLedger(t *testing.T) *Ledger {
	dir, err := store.NewDir(t.TempDir())
	must(t, err)
	return New(dir, statelock.State{Backend: statelock.Local, Location: "/state"})
}

func TestTidyingRunsSparesOpenOnesAndOtherPurposes(t *testing.T) {
	t.Parallel()
	l := New(newMemory(), testState)
	ctx := t.Context()
	add := func(run Run) Run {
		run.ID, run.Beat = record.NewID(), time.Now()
		_, err := runFormat.Put(ctx, l.store, l.runKey(run), run, store.Absent)
		must(t, err)
		return run
	}
	apply, open := add(Run{Purpose: ToApply, Finished: time.Now()}), add(Run{Purpose: ToPlan})
	old := add(Run{Purpose: ToPlan, Finished: time.Now(), HasLog: true})
	must(t, l.RequestCancel(ctx, old, "ops"))
	must(t, putOnce(ctx, l.store, logFormat, partName(l.key("logs", old.ID), 0), []json.RawMessage{[]byte("{}")}))
	for range KeptRuns {
		add(Run{Purpose: ToPlan, Finished: time.Now()})
	}

	must(t, l.Tidy(ctx, time.Time{}))

	runs, err := l.Runs(ctx)
	must(t, err)
	if len(runs) != KeptRuns+2 || runs[KeptRuns].ID != open.ID || runs[KeptRuns+1].ID != apply.ID {
		t.Errorf("%d runs are left, the oldest of them %+v", len(runs), runs[KeptRuns:])
	}
	for _, area := range []string{"calls", "logs"} {
		keys, err := l.store.List(ctx, area)
		if err != nil || slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, old.ID) }) {
			t.Errorf("%s still has something of the pruned run (%v)", area, err)
		}
	}
}

func TestAStoredLogIsBoundedAndReadInOrder(t *testing.T) {
	t.Parallel()
	l := New(newMemory(), testState)
	ctx := t.Context()
	tracker := l.NewTracker(Run{ID: record.NewID(), Purpose: ToApply, HasLog: true})
	var want []string
	for i := range 40 {
		event := `"` + strings.Repeat("x", i) + `"`
		want = append(want, event)
		tracker.Log([]byte(event))
		must(t, tracker.log.flush(ctx, l))
	}
	tracker.Log(make([]byte, LogLimit))
	tracker.Log([]byte(`"after a gap"`))
	must(t, tracker.Close(ctx, l, []byte("{}")))

	loose := readLog(t, l, tracker.Run().ID)
	must(t, l.Tidy(ctx, time.Time{}))
	if archived := readLog(t, l, tracker.Run().ID); !slices.Equal(loose, want) || !slices.Equal(archived, want) {
		t.Errorf("got %q, and from the archive %q", loose, archived)
	}
}
