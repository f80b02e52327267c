package session_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// The sample is what 33105b0 left in the default directory after a saved plan's apply, a hold and a
// killed apply. Only the machine's names were changed.
func TestTheDefaultDirectorysRecordsAreCarriedOver(t *testing.T) {
	const crashed, usedPlan = "20261231-031216-993191-a52f0df03a55", "20261231-031215-811446-d412b3ce7127"
	home := t.TempDir()
	settings := map[string]string{
		"bucket": "example-state", "key": "prod.tfstate", "region": "us-east-1", "use_lockfile": "true", "endpoint": "http://127.0.0.1:5591",
	}
	backend, err := statelock.NewBackend(statelock.S3, settings, nil, &statelock.BackendOptions{Getenv: func(string) string { return "" }})
	if err := errors.Join(err, os.CopyFS(home, os.DirFS("testdata/default-directory"))); err != nil {
		t.Fatal(err)
	}
	beside := memstore.New()
	openOn := func(t *testing.T, home string) *session.Session {
		t.Setenv("XDG_STATE_HOME", home)
		stores := session.Stores{Beside: func(context.Context, *statelock.Backend) (store.Store, error) { return beside, nil }}
		s, err := session.Open(t.Context(), session.Config{Backend: backend, Stores: stores, Warn: t.Errorf})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := s.Claim(t.Context()); err != nil {
			t.Fatal(err)
		}
		return s
	}
	openOn(t, home)
	elsewhere := openOn(t, t.TempDir())

	var blocks holder.Blocks
	synctest.Test(t, func(t *testing.T) { blocks, err = holder.ReadBlocks(t.Context(), elsewhere.Ledger, "") })
	ctx := t.Context()
	journal, journalErr := elsewhere.Ledger.Journal(ctx, crashed)
	use, useErr := elsewhere.Ledger.PlanUse(ctx, usedPlan)
	trail, trailErr := elsewhere.Ledger.AuditTrail(ctx)
	runs, runsErr := elsewhere.Ledger.Runs(ctx)
	usual, usualErr := elsewhere.Usual(ctx)
	if err := errors.Join(err, journalErr, useErr, trailErr, runsErr, usualErr); err != nil {
		t.Fatal(err)
	}
	if len(blocks.Holds) != 2 || blocks.Holds[0].Reason != "a freeze" || blocks.Holds[1].RunID != crashed {
		t.Fatalf("another machine sees the holds %+v", blocks.Holds)
	}
	isAudited := slices.ContainsFunc(trail, func(e ledger.AuditEntry) bool { return e.Action == "hold_set" })
	if len(journal) != 2 || use.RunID == "" || !isAudited || len(runs) != 3 || usual.Samples != 1 {
		t.Errorf("it sees the journal %v, the plan's use %v, the trail %v, %d runs and %d durations", journal, use, trail, len(runs), usual.Samples)
	}

	if err := elsewhere.Ledger.Lift(ctx, blocks.Holds, "on-call", "checked"); err != nil {
		t.Fatal(err)
	}
	if blocks, err := holder.ReadBlocks(ctx, openOn(t, home).Ledger, ""); err != nil || len(blocks.Holds) > 0 {
		t.Errorf("the first machine brought back %+v, %v", blocks.Holds, err)
	}
}
