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
func TestCallFormatsOpenWhole(t *testing.T) {
	recordtest.OpensWhole(t, runFormat, "testdata/calls/call.json")
	recordtest.OpensWhole(t, cancelFormat, "testdata/calls/cancel-request.json")
	recordtest.OpensWhole(t, logFormat, "testdata/calls/log.json")
}

func emptyLedger(t *testing.T) *Ledger {
	dir, err := store.NewDir(t.TempDir())
	succeed(t, err)
	return New(dir, statelock.State{Backend: statelock.Local, Location: "/state"})
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPruningCallsSparesOpenOnesAndOtherPurposes(t *testing.T) {
	t.Parallel()
	l, ctx := emptyLedger(t), t.Context()
	add := func(c Run) Run {
		c.ID, c.Beat = record.NewID(), time.Now()
		_, err := runFormat.Put(ctx, l.store, l.runKey(c), c, store.Absent)
		succeed(t, err)
		return c
	}
	apply, open := add(Run{Purpose: ToApply, Finished: time.Now()}), add(Run{Purpose: ToPlan})
	old := add(Run{Purpose: ToPlan, Finished: time.Now(), HasLog: true})
	succeed(t, l.RequestCancel(ctx, old, "ops"))
	succeed(t, l.writeLog(ctx, old.ID, 0, []json.RawMessage{[]byte("{}")}))
	for range KeptRuns {
		add(Run{Purpose: ToPlan, Finished: time.Now()})
	}

	succeed(t, l.PruneRuns(ctx, ToPlan))

	calls, err := l.Runs(ctx)
	succeed(t, err)
	if len(calls) != KeptRuns+2 || calls[KeptRuns].ID != open.ID || calls[KeptRuns+1].ID != apply.ID {
		t.Errorf("%d calls are left, the oldest of them %+v", len(calls), calls[KeptRuns:])
	}
	for _, area := range []string{"calls", "logs"} {
		if keys, err := l.store.List(ctx, area); err != nil || slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, old.ID) }) {
			t.Errorf("%s still has something of the pruned call (%v)", area, err)
		}
	}
}

func TestAStoredLogIsBoundedAndReadInOrder(t *testing.T) {
	t.Parallel()
	l, ctx := emptyLedger(t), t.Context()
	tracker := l.NewTracker(Run{ID: record.NewID(), Purpose: ToApply, HasLog: true})
	var want []string
	for i := range 40 {
		event := `"` + strings.Repeat("x", i) + `"`
		want = append(want, event)
		tracker.Log([]byte(event))
		succeed(t, tracker.flushLog(ctx, l))
	}
	tracker.Log(make([]byte, LogLimit))
	tracker.Log([]byte(`"after a gap"`))
	succeed(t, tracker.Close(ctx, l, []byte("{}")))

	var got []string
	for reader := (&LogReader{Ledger: l, RunID: tracker.Run().ID}); ; {
		events, err := reader.Next(ctx)
		if succeed(t, err); len(events) == 0 {
			break
		}
		for _, event := range events {
			got = append(got, string(event))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
