package ledger

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// The release before the archive wrote these, for a plan, its apply with a stored log, a guarded
// "state rm", an apply that was killed, and a hold. Only the machine's names and paths were replaced.
const looseSamples = "testdata/loose"

var sampleState = statelock.State{Backend: statelock.HTTP, Location: "http://127.0.0.1:44943/state", Workspace: "default"}

func sampleStore(t *testing.T, dir string) *memory {
	t.Helper()
	s := newMemory()
	files := os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		put(t, s, strings.TrimSuffix(name, ".json"), string(data))
		return err
	}))
	return s
}

func put(t *testing.T, s store.Store, key, value string) {
	t.Helper()
	_, err := s.Put(t.Context(), key, []byte(value), store.Absent)
	must(t, err)
}

type everything struct {
	Holds          []Hold
	Open, Finished []Attempt
	Runs           []Run
	Trail          []AuditEntry
	Journals       []Entry
	Snapshots      []Snapshot
	Uses           []PlanUse
	Logs           []string
}

func readEverything(t *testing.T, l *Ledger) everything {
	t.Helper()
	ctx := t.Context()
	var e everything
	var errs [5]error
	e.Holds, errs[0] = l.Holds(ctx)
	e.Open, errs[1] = l.OpenAttempts(ctx)
	e.Finished, errs[2] = l.FinishedAttempts(ctx)
	e.Runs, errs[3] = l.Runs(ctx)
	e.Trail, errs[4] = l.AuditTrail(ctx)
	must(t, errors.Join(errs[:]...))
	for _, a := range slices.Concat(e.Open, e.Finished) {
		journal, journalErr := l.Journal(ctx, a.ID)
		snapshots, snapshotsErr := l.Snapshots(ctx, a.ID)
		must(t, errors.Join(journalErr, snapshotsErr))
		e.Journals = append(e.Journals, journal...)
		e.Snapshots = append(e.Snapshots, snapshots...)
		e.Logs = append(e.Logs, readLog(t, l, a.ID)...)
		if a.PlanID != "" {
			use, err := l.PlanUse(ctx, a.PlanID)
			must(t, err)
			e.Uses = append(e.Uses, use)
		}
	}
	return e
}

func wantSame(t *testing.T, want, got everything) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func TestLooseRecordsOfTheLastReleaseAreArchivedWhole(t *testing.T) {
	s := sampleStore(t, looseSamples)
	l := New(s, sampleState)
	want := readEverything(t, l)
	counts := []int{len(want.Holds), len(want.Open), len(want.Finished), len(want.Runs), len(want.Trail), len(want.Snapshots)}
	if !slices.Equal(counts, []int{1, 1, 2, 3, 3, 1}) || len(want.Journals) == 0 || len(want.Logs) == 0 || want.Uses[1].RunID == "" {
		t.Fatalf("the samples read as %v: %+v", counts, want)
	}
	must(t, l.Tidy(t.Context(), time.Time{}))
	for _, key := range s.keys() {
		if slices.Contains(archivedAreas, areaOf(key)) && !strings.Contains(key, want.Open[0].ID) {
			t.Errorf("%s is still loose", key)
		}
	}
	wantSame(t, want, readEverything(t, New(s, sampleState)))
	must(t, l.roll(t.Context(), nil))
	wantSame(t, want, readEverything(t, New(s, sampleState)))
}

func TestAMergeCanBeRepeatedAfterACrashAtAnyRequest(t *testing.T) {
	ctx := t.Context()
	from := New(sampleStore(t, looseSamples), sampleState)
	want := readEverything(t, from)
	for crashAt := 1; ; crashAt++ {
		s := newMemory()
		crashing := &link{Store: s, crashAt: crashAt}
		_ = Merge(ctx, from, New(crashing, sampleState), nil)
		if crashing.requests.Load() < int64(crashAt) {
			return
		}
		must(t, Merge(ctx, from, New(s, sampleState), nil))
		wantSame(t, want, readEverything(t, New(s, sampleState)))
		history, err := locktimeout.New(s, nil)
		must(t, err)
		if r, err := history.Recommend(ctx, sampleState); err != nil || r.Samples != 1 && time.Since(want.Finished[0].Finished) < 360*24*time.Hour {
			t.Fatalf("the history is %+v; %v", r, err)
		}
	}
}

func TestAMergeKeepsWhatTheDestinationHas(t *testing.T) {
	ctx := t.Context()
	from := New(sampleStore(t, looseSamples), sampleState)
	to := New(newMemory(), sampleState)
	must(t, job{id: record.NewID(), purpose: ToApply, resources: 1000}.run(ctx, to))
	must(t, to.PlaceHold(ctx, Hold{ID: "theirs", Cause: Manual}))
	for _, name := range []string{"deployed", "recovery/casebook"} {
		put(t, from.store, from.keyOf(name), "ours")
		put(t, to.store, to.keyOf(name), "theirs")
	}
	put(t, from.store, from.keyOf("recovery/logs/digest"), "ours")
	for range 2 {
		must(t, Merge(ctx, from, to, func(name string, from, to []byte) ([]byte, error) {
			if name == "deployed" || bytes.Contains(to, from) {
				return to, nil
			}
			return slices.Concat(to, from), nil
		}))
	}
	if e := readEverything(t, to); len(e.Holds) != 2 || len(e.Finished) != 3 || len(e.Runs) != 4 || len(e.Trail) != 4 {
		t.Errorf("%d holds, %d finished attempts, %d runs and %d audit entries", len(e.Holds), len(e.Finished), len(e.Runs), len(e.Trail))
	}
	for name, want := range map[string]string{"deployed": "theirs", "recovery/casebook": "theirsours", "recovery/logs/digest": "ours"} {
		if got, _, err := to.store.Get(ctx, to.keyOf(name)); string(got) != want {
			t.Errorf("%s is %q, want %q; %v", name, got, want, err)
		}
	}
}

func TestWhatBlockedUnderAFormerIdentityBlocksAfterAMerge(t *testing.T) {
	s := sampleStore(t, looseSamples)
	from := New(s, testState)
	from.former = New(s, sampleState)
	to := New(newMemory(), testState)
	must(t, Merge(t.Context(), from, to, nil))
	e := readEverything(t, to)
	if len(e.Holds) != 1 || len(e.Open) != 1 || len(e.Journals) == 0 || len(e.Finished) > 0 {
		t.Errorf("got %+v", e)
	}
}

func TestAMergeRefusesANewerFormatBeforeItWrites(t *testing.T) {
	for _, name := range []string{"holds", "archive", "open/a", "audit/a", "secrets/a/seen", "journals/a/00000000"} {
		from := New(newMemory(), testState)
		put(t, from.store, from.keyOf(name), `{"kind":"any","format":2,"data":{}}`)
		put(t, from.store, from.keyOf("deployed"), "{}")
		to := newMemory()
		if err := Merge(t.Context(), from, New(to, testState), nil); !errors.Is(err, store.ErrNewerFormat) || to.len() > 0 {
			t.Errorf("%s: got %v, and the destination has %q", name, err, to.keys())
		}
	}
}

func TestRecordsAreCarriedOverOnce(t *testing.T) {
	ctx := t.Context()
	counted := &testlab.TappedStore{Store: newMemory()}
	to := New(counted, sampleState)
	carry := func(from *Ledger, want bool) {
		t.Helper()
		counted.Requests.Store(0)
		if carried, err := CarryOver(ctx, from, to, nil, true); err != nil || carried != want || !want && counted.Requests.Load() > 0 {
			t.Fatalf("carried = %v, with %d requests; %v", carried, counted.Requests.Load(), err)
		}
	}
	unused := newMemory()
	carry(New(unused, sampleState), false)
	if unused.len() > 0 {
		t.Errorf("a machine with no records now has %q", unused.keys())
	}
	from := New(sampleStore(t, looseSamples), sampleState)
	carry(from, true)
	carry(from, false)

	crashed := readEverything(t, to).Open[0]
	must(t, to.Lift(ctx, append(wantHolds(t, to, 1), HoldFor(crashed, Unfinished, "crashed")), "oncall", "checked"))
	carry(from, false)

	// An old binary places a hold. The lifted ones stay lifted, whether the crashed attempt is still open or not.
	for i, id := range []string{"later", "last"} {
		must(t, from.PlaceHold(ctx, Hold{ID: id, Cause: Manual}))
		carry(from, true)
		wantHolds(t, to, i+1)
		open := readEverything(t, to).Open
		if len(open) != 1-i || slices.ContainsFunc(open, func(a Attempt) bool { return a.MayHaveUnsavedWork }) {
			t.Fatalf("open: %+v", open)
		}
		must(t, to.Tidy(ctx, crashed.Beat.Add(abandonedAfter+2*liveness.HeartbeatInterval)))
	}
}

func TestRecordsThatMoveBackBringNoOldHoldOrCrashWithThem(t *testing.T) {
	ctx := t.Context()
	first, second := New(newMemory(), testState), New(newMemory(), testState)
	var settled, closed Attempt
	settled.ID, closed.ID = record.NewID(), record.NewID()
	settled.MayHaveUnsavedWork, closed.MayHaveUnsavedWork = true, true
	_, settledErr := first.SaveAttempt(ctx, settled, store.Absent)
	_, closedErr := first.SaveAttempt(ctx, closed, store.Absent)
	hold := HoldFor(settled, Unfinished, "died")
	closed.Operation = statelock.OperationApply
	closed.Finished = time.Now()
	err := errors.Join(settledErr, closedErr, first.PlaceHold(ctx, hold), Merge(ctx, first, second, nil),
		second.Lift(ctx, []Hold{hold}, "on-call", "checked"), second.CloseAttempt(ctx, closed), Merge(ctx, second, first, nil))

	holds, holdsErr := first.Holds(ctx)
	open, openErr := first.OpenAttempts(ctx)
	blocks := slices.ContainsFunc(open, func(a Attempt) bool { return a.MayHaveUnsavedWork })
	if err := errors.Join(err, holdsErr, openErr); err != nil || len(holds) > 0 || blocks {
		t.Errorf("got the holds %v and the open attempts %+v, %v", holds, open, err)
	}
}
