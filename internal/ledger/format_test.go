package ledger

import (
	"errors"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// The samples stand for what is in users' stores. Never edit them to make this pass.
func TestFormat1StillOpens(t *testing.T) {
	const samples = "testdata/format-1/"
	recordtest.OpensWhole(t, auditFormat, samples+"audit/*/*.json")
	recordtest.OpensWhole(t, attemptFormat, samples+"open/*/*.json")
	recordtest.OpensWhole(t, attemptFormat, samples+"finished/*/*.json")
	recordtest.OpensWhole(t, holdsFormat, samples+"holds/*.json")
	recordtest.OpensWhole(t, journalFormat, samples+"journals/*/*/*.json")
	recordtest.OpensWhole(t, useFormat, samples+"plans/*/*.json")
	recordtest.OpensWhole(t, snapshotFormat, samples+"secrets/*/*/*.json")

	// The keys are part of the format.
	const runID = "20261225-200159-540132-13ecc36f0b55"
	dir, err := store.NewDir(samples)
	must(t, err)
	ctx, l := t.Context(), New(dir, statelock.State{Backend: statelock.HTTP, Location: "http://127.0.0.1:38481/state", Workspace: "default"})
	trail, trailErr := l.AuditTrail(ctx)
	open, openErr := l.OpenAttempts(ctx)
	finished, finishedErr := l.FinishedAttempts(ctx)
	holds, holdsErr := l.Holds(ctx)
	journal, journalErr := l.Journal(ctx, runID)
	snapshots, snapshotsErr := l.Snapshots(ctx, runID)
	use, useErr := l.PlanUse(ctx, "20261225-200158-548786-0dd702448666")
	must(t, errors.Join(trailErr, openErr, finishedErr, holdsErr, journalErr, snapshotsErr, useErr))
	if min(len(trail), len(open), len(finished), len(holds), len(journal), len(snapshots)) == 0 || use.RunID != runID {
		t.Errorf("some records were not found: %v\n%v\n%v\n%v\n%v\n%v\n%v", trail, open, finished, holds, journal, snapshots, use)
	}
}

// Never edit the samples to make this pass.
func TestTheArchivesFormatsOpenWhole(t *testing.T) {
	const samples = "testdata/archived/"
	recordtest.OpensWhole(t, indexFormat, samples+"archive/*.json")
	recordtest.OpensWhole(t, segmentFormat, samples+"segments/*/*.json")
	recordtest.OpensWhole(t, holdsFormat, samples+"holds/*.json")
	recordtest.OpensWhole(t, receiptFormat, "testdata/carried-over.json")

	// They are the loose samples after a merge into an empty store, and a lift.
	want := readEverything(t, New(sampleStore(t, looseSamples), sampleState))
	got := readEverything(t, New(sampleStore(t, samples), sampleState))
	want.Holds = nil
	got.Trail = got.Trail[:len(got.Trail)-1]
	wantSame(t, want, got)
}
