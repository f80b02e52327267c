package changelock

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// The samples stand for what is in users' stores. Never edit them to make this pass.
func TestFormat1StillOpens(t *testing.T) {
	recordtest.OpensWhole(t, tableFormat, "testdata/format-1/changes/locks.json")
	recordtest.OpensWhole(t, changeFormat, "testdata/format-1/changes/by-id/*.json")

	dir, err := store.NewDir("testdata/format-1")
	if err != nil {
		t.Fatal(err)
	}
	locks, err := New(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	target := func(dir string) Target {
		return Target{Dir: dir, State: statelock.State{Backend: statelock.S3, Location: "states/" + dir, Workspace: "default"}}
	}
	at := func(hour int) time.Time { return time.Date(2026, 6, 1, hour, 0, 0, 0, time.UTC) }
	held, err := locks.List(t.Context())
	if diff := cmp.Diff([]Lock{
		{Change: "acme/infra#2", Status: StatusClosed, Target: target("network"), Policy: Strict, Since: at(13)},
		{Change: "acme/infra#3", Status: StatusOpen, Target: target("apply-app"), Policy: Apply, Since: at(14)},
	}, held); diff != "" {
		t.Errorf("locks (-want +got):\n%s%v", diff, err)
	}

	const beforeTheFirstMerge = 2
	if _, err := locks.Acquire(t.Context(), "acme/infra#2", target("network"), beforeTheFirstMerge); !errors.Is(err, ErrSuperseded) {
		t.Errorf("an old plan: got %v, want %v", err, ErrSuperseded)
	}
}
