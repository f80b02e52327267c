package deployed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/store"
)

var (
	noon      = time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	oldCommit = git.Source{Commit: strings.Repeat("a1", 20), Tree: "t1", Path: "app"}
	newCommit = git.Source{Commit: strings.Repeat("b2", 20), Tree: "t2", Path: "app", Folder: "app", Parents: []string{oldCommit.Commit}}
	// sibling has the same parent as newCommit.
	sibling = git.Source{Commit: strings.Repeat("c3", 20), Tree: "t3", Path: "app", Parents: newCommit.Parents}
	// deployed is a state of three resources, after newCommit created db.
	deployed = Record{
		State: State{"one", 5, 3},
		Last:  Apply{Run: "run-1", Time: noon, Source: newCommit, Created: []string{digest("db")}, DeclaredIn: []string{newCommit.Commit}},
	}
)

func planOf(source git.Source, action tfmsg.Action, addresses ...string) Plan {
	plan := Plan{Source: source, HasChanges: len(addresses) > 0}
	for _, address := range addresses {
		plan.Changes = append(plan.Changes, outcome.Change{Address: address, Action: action})
	}
	return plan
}

// check is a Check, with no clone to ask, that must pass.
func check(t *testing.T, r Record, plan Plan, live State) Deployment {
	t.Helper()
	d, err := r.Check(t.Context(), t.TempDir(), plan, live, "")
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func reasonFor(t *testing.T, r Record, plan Plan) Reason {
	t.Helper()
	_, err := r.Check(t.Context(), t.TempDir(), plan, r.State, "")
	refused := &RefusedError{}
	if err != nil && !errors.As(err, &refused) {
		t.Fatal(err)
	}
	return refused.Reason
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTheSampleOpensWhole(t *testing.T) {
	recordtest.OpensWhole(t, format, "testdata/*.json")
	// The key and the digests are part of the format.
	wantEqual(t, "the key", Key("state"), "deployed/state")
	wantEqual(t, "a digest", digest("terraform_data.db"), "dzyLbUEE")
}

func TestOnlyManagedResourcesCount(t *testing.T) {
	file, err := tfstate.Parse([]byte(`{"version": 4, "lineage": "one", "serial": 7, "resources": [
		{"mode": "data", "type": "t", "name": "read", "instances": [{"attributes": {}}]},
		{"mode": "managed", "type": "t", "name": "n", "instances": [
			{"index_key": 0, "attributes": {}}, {"index_key": 1, "attributes": {}}, {"index_key": 1, "deposed": "00000001", "attributes": {}}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the state", StateOf(file.Outline()), State{"one", 7, 2})
}

func TestAStateIsLostUnlessItIsTheSameOrLater(t *testing.T) {
	id := deployed.Lost(State{}).ID
	for live, want := range map[State]string{
		{}:            "and is gone",
		{"two", 1, 0}: "and is gone",
		{"two", 9, 1}: "and was replaced by one of lineage two with 1 resource,",
		{"one", 4, 3}: "and went back to serial 4",
		{"one", 5, 3}: "",
		{"one", 6, 0}: "",
	} {
		loss := deployed.Lost(live)
		if (loss == nil) != (want == "") || loss != nil && (loss.ID != id || !strings.Contains(loss.Reason(), want)) {
			t.Errorf("%+v: got %+v, want %q under the ID %s", live, loss, want, id)
		}
		if loss := (Record{State: State{"one", 5, 0}}).Lost(live); loss != nil {
			t.Errorf("a state with no resources was lost: %s", loss.Reason())
		}
	}
	if err := store.CheckKey(id); err != nil {
		t.Error(err)
	}
	if (Record{State: State{"one", 6, 3}}).Lost(State{}).ID == id {
		t.Error("two losses have one ID")
	}
}

func TestOnlyItsOwnIDAcceptsALoss(t *testing.T) {
	restored := State{"one", 2, 1}
	id := deployed.Lost(restored).ID
	wantEqual(t, "another hold", deployed.Accepted("state-lost-0", restored), deployed)
	wantEqual(t, "a state that is back", deployed.Accepted(id, deployed.State), deployed)
	wantEqual(t, "an older version", deployed.Accepted(id, restored), Record{State: restored, Last: deployed.Last})
	wantEqual(t, "no state", deployed.Accepted(id, State{}), Record{})
}

func TestAWriteKeepsTheStateCurrentButHidesNoLoss(t *testing.T) {
	was := deployed.State
	for name, c := range map[string]struct {
		before State
		after  *State
		want   State
	}{
		"state rm":                   {was, &State{"one", 6, 0}, State{"one", 6, 0}},
		"a forced push":              {was, &State{"two", 1, 2}, State{"two", 1, 2}},
		"unread, after a bare write": {State{"one", 8, 4}, nil, State{"one", 8, 4}},
		"deleted just afterwards":    {was, &State{}, was},
		"overtaken by a later write": {State{"one", 3, 1}, &State{"one", 4, 2}, was},
		"recovery onto a new state":  {State{}, &State{"two", 9, 3}, was},
		"recovery that falls short":  {State{}, &State{"one", 4, 3}, was},
		"recovery of the lineage":    {State{}, &State{"one", 6, 3}, State{"one", 6, 3}},
	} {
		wantEqual(t, name, deployed.Wrote(c.before, c.after), Record{State: c.want, Last: deployed.Last})
	}
}

func TestAStateThatCannotBeReadAfterAnApplyIsEstimated(t *testing.T) {
	finish := func(r Record, plan Plan, complete bool) Record {
		d := check(t, r, plan, r.State)
		return r.Started(d, "run-2", noon).Finished(d, complete, nil)
	}
	first := finish(Record{}, planOf(newCommit, tfmsg.Create, "db"), true)
	if first.Lost(State{}) == nil || first.Lost(State{"any", 1, 1}) != nil {
		t.Errorf("after a first apply, %+v must be lost only if it is absent", first.State)
	}
	teardown := planOf(newCommit, tfmsg.Delete, "db", "dns", "net")
	wantEqual(t, "a teardown", finish(deployed, teardown, true).State, State{"one", 6, 0})
	wantEqual(t, "a failed teardown", finish(deployed, teardown, false).State, deployed.State)
	wantEqual(t, "an update", finish(deployed, planOf(newCommit, tfmsg.Update, "db"), true).State, deployed.State)
}

func TestARunThatVanishesIsTheLastApplyAndOneThatNeverStartsIsNot(t *testing.T) {
	before := Record{State: deployed.State, Last: Apply{Run: "run-0", Source: oldCommit, Created: []string{digest("net")}}}
	started := before.Started(check(t, before, planOf(newCommit, tfmsg.Create, "db"), before.State), "run-1", noon)
	wantEqual(t, "the last apply", started.Last, deployed.Last)
	wantEqual(t, "the older commit", reasonFor(t, started, planOf(oldCommit, tfmsg.Delete, "db")), OlderCommit)
	wantEqual(t, "withdrawn", started.Withdrawn("run-1", before), before)
	wantEqual(t, "withdrawn by another run", started.Withdrawn("run-9", before), started)
}

func TestARetryAddsToWhatItsCommitCreated(t *testing.T) {
	d := check(t, deployed, planOf(newCommit, tfmsg.Create, "dns"), deployed.State)
	r := deployed.Started(d, "run-2", noon).Finished(d, true, &State{"one", 6, 4})
	for address, want := range map[string]Reason{"db": UndoesLastApply, "dns": UndoesLastApply, "net": passes} {
		wantEqual(t, address, reasonFor(t, r, planOf(sibling, tfmsg.Delete, address)), want)
	}
}

func TestWhatCountsAsCreatedAndAsDeleted(t *testing.T) {
	plan := Plan{Source: newCommit, HasChanges: true, Changes: []outcome.Change{
		{Address: "created", Action: tfmsg.Create},
		{Address: "imported", Action: "import"},
		{Address: "moved", PreviousAddress: "old", Action: "move"},
		{Address: "replaced", Action: tfmsg.Replace},
		{Address: "updated", Action: tfmsg.Update},
	}}
	live := State{"one", 5, 9}
	r := Record{}.Started(check(t, Record{}, plan, live), "run-1", noon)
	for address, want := range map[string]Reason{
		"created": UndoesLastApply, "imported": UndoesLastApply, "moved": UndoesLastApply, "replaced": passes, "updated": passes,
	} {
		wantEqual(t, "deleting "+address, reasonFor(t, r, planOf(sibling, tfmsg.Delete, address)), want)
		wantEqual(t, "replacing "+address, reasonFor(t, r, planOf(sibling, tfmsg.Replace, address)), passes)
	}
}

func TestAnotherRootIsRefusedOnlyIfItDestroysEverything(t *testing.T) {
	copied := newCommit
	copied.Path = "copy"
	wantEqual(t, "all", reasonFor(t, deployed, planOf(copied, tfmsg.Delete, "db", "dns", "net")), OtherRoot)
	wantEqual(t, "all, by replacement", reasonFor(t, deployed, planOf(copied, tfmsg.Replace, "db", "dns", "net")), OtherRoot)
	wantEqual(t, "by replacement, with no git", reasonFor(t, deployed, planOf(git.Source{Folder: "job-81"}, tfmsg.Replace, "db", "dns", "net")), passes)
	wantEqual(t, "all, with no git", reasonFor(t, deployed, planOf(git.Source{Folder: "job-81"}, tfmsg.Delete, "db", "dns", "net")), OtherRoot)
	wantEqual(t, "some", reasonFor(t, deployed, planOf(copied, tfmsg.Delete, "db", "dns")), passes)
	wantEqual(t, "an unknown root", reasonFor(t, deployed, planOf(git.Source{}, tfmsg.Delete, "db", "dns", "net")), passes)
}

func TestOnlyTheDeployedCommitExcusesARefusal(t *testing.T) {
	commit := newCommit.Commit
	for given, excused := range map[string]bool{
		commit: true, commit[:7]: true, " " + strings.ToUpper(commit) + "\r\n": true,
		"": false, commit[:6]: false, commit + "0": false, oldCommit.Commit: false, "run-1": false,
	} {
		d, err := deployed.Check(t.Context(), t.TempDir(), planOf(oldCommit, tfmsg.Delete, "db"), deployed.State, given)
		if (err == nil) != excused || (d.Excused != nil) != excused || err != nil && !strings.HasSuffix(err.Error(), "roll back from "+commit) {
			t.Errorf("rolling back from %q: got %v, with %v excused", given, err, d.Excused)
		}
	}
}

func TestAnInterruptedCheckPassesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := deployed.Check(ctx, t.TempDir(), planOf(sibling, tfmsg.Create, "dns"), deployed.State, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnEmptyPlanChangesNoMoreThanItShows(t *testing.T) {
	for name, source := range map[string]git.Source{"the same commit": newCommit, "no commit": {Folder: "app"}} {
		wantEqual(t, name, deployed.Started(check(t, deployed, Plan{Source: source}, deployed.State), "run-2", noon), deployed)
	}
	d := check(t, deployed, Plan{Source: sibling}, deployed.State)
	overtaken := Record{State: State{"one", 6, 4}, Last: Apply{Run: "run-3"}}
	wantEqual(t, "overtaken", overtaken.Started(d, "run-2", noon), overtaken)
}

func TestAMigrationCarriesTheCommitToANewLineage(t *testing.T) {
	moved := State{"two", 1, 3}
	for _, after := range []*State{&moved, nil} {
		r := Record{State: State{"overwritten", 9, 1}}.Migrated(deployed, after)
		if r.Lost(moved) != nil || r.Lost(State{}) == nil {
			t.Errorf("the destination is recorded as %+v", r.State)
		}
		wantEqual(t, "the older commit", reasonFor(t, r, planOf(oldCommit, tfmsg.Delete, "db")), OlderCommit)
	}
}

func TestMergeKeepsTheNewestKnowledge(t *testing.T) {
	at := func(state State, seen, applied time.Duration) Record {
		return Record{State: state, Seen: noon.Add(seen), Last: Apply{Run: applied.String(), Time: noon.Add(applied)}}
	}
	for name, c := range map[string]struct{ a, b, want Record }{
		"one store has none":        {at(State{"one", 5, 3}, 1, 1), Record{}, at(State{"one", 5, 3}, 1, 1)},
		"one has a later state rm":  {at(State{"one", 5, 3}, 2, 2), at(State{"one", 6, 2}, 3, 1), at(State{"one", 6, 2}, 3, 2)},
		"one never saw it restored": {at(State{"one", 5, 3}, 1, 1), at(State{"one", 2, 1}, 2, 2), at(State{"one", 5, 3}, 1, 2)},
		"one has a newer lineage":   {at(State{"one", 5, 3}, 1, 1), at(State{"two", 1, 1}, 2, 2), at(State{"two", 1, 1}, 2, 2)},
	} {
		wantEqual(t, name, Merge(c.a, c.b), c.want)
		wantEqual(t, name+", the other way", Merge(c.b, c.a), c.want)
	}
}

func TestUpdatesLoseNothingAndWriteOnlyChanges(t *testing.T) {
	s, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	var writers errgroup.Group
	for range 4 {
		writers.Go(func() error {
			return In(s, "state").Update(ctx, func(r Record) Record { return r.Wrote(r.State, &State{"one", r.State.Serial + 1, 1}) })
		})
	}
	err = writers.Wait()
	r, version, readErr := format.Get(ctx, s, Key("state"))
	if err != nil || readErr != nil || r.State.Serial != 4 || r.Seen.IsZero() {
		t.Fatalf("got %+v, %v, %v; want serial 4 and a time", r, err, readErr)
	}
	err = In(s, "state").Update(ctx, func(r Record) Record { return r.Wrote(r.State, &r.State) })
	if _, now, _ := s.Get(ctx, Key("state")); err != nil || now != version {
		t.Errorf("an update with no change made version %v of %v: %v", now, version, err)
	}
	err = Clear(ctx, s, "state")
	r, readErr = In(s, "state").Read(ctx)
	if err != nil || readErr != nil || r.Lost(State{}) != nil {
		t.Errorf("once cleared: got %+v, %v, %v", r, err, readErr)
	}
}

func TestAKeeperWithAnOldCopyLosesNothing(t *testing.T) {
	s, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	write := func(r Record) Record { return r.Wrote(r.State, &State{"one", r.State.Serial + 1, 1}) }
	ours := In(s, "state")
	theirs := In(s, "state")
	for _, k := range []*Keeper{ours, ours, theirs, ours} {
		if err := k.Update(t.Context(), write); err != nil {
			t.Fatal(err)
		}
	}
	if r, err := theirs.Read(t.Context()); err != nil || r.State.Serial != 4 {
		t.Errorf("got %+v, %v; want serial 4", r, err)
	}
}

func TestAddressesStayOutOfRecordsAndErrors(t *testing.T) {
	addresses := make([]string, 10_000)
	for i := range addresses {
		addresses[i] = fmt.Sprintf(`module.accounts.aws_iam_user.this["hunter2-%d"]`, i)
	}
	live := State{"one", 5, 20_000}
	r := Record{}.Started(check(t, Record{}, planOf(newCommit, tfmsg.Create, addresses...), live), "run-1", noon)
	stored, err := format.Encode(r)
	if err != nil || len(stored) > 120_000 || strings.Contains(string(stored), "hunter2") {
		t.Errorf("the record has %d bytes, or an address: %v", len(stored), err)
	}
	_, err = r.Check(t.Context(), t.TempDir(), planOf(sibling, tfmsg.Delete, addresses[7]), live, "")
	var refused *RefusedError
	if !errors.As(err, &refused) || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
	wantEqual(t, "the addresses", refused.Addresses, addresses[7:8])
}
