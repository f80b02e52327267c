package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	os.Exit(m.Run())
}

// A backend is a running server, and what its inspector owes.
type backend struct {
	block string
	env   []string
	open  statelock.OpenFunc
	// workspaces are two that Terraform will use, or only the default.
	workspaces []string
	// existing is true if the server has the workspaces already.
	existing bool
	// removals is nil if the inspector must refuse to remove a lock.
	removals *gate
	// who is the holder's name, if the backend keeps no record of Terraform's.
	who string
	// freedByDeath is true if a killed holder leaves no lock.
	freedByDeath bool
	// errorNamesCaller is true if Terraform's "Lock Info" is not about the holder.
	errorNamesCaller bool
	// versioned is true if the inspector must be a VersionLister.
	versioned bool
	// readable is true if the inspector must be a StateReader.
	readable bool
}

var bothWorkspaces = []string{"blue", statelock.DefaultWorkspace}

func conform(t *testing.T, b backend) {
	first, last := b.workspaces[0], b.workspaces[len(b.workspaces)-1]
	ours, theirs := newCheckout(t, b), newCheckout(t, b)
	if first != statelock.DefaultWorkspace && !b.existing {
		ours.Terraform("workspace", "new", first)
	}
	inspector := ours.inspector(first)
	if a, b := ours.read(first).State(), theirs.read(first).State(); a != b {
		t.Errorf("two checkouts of one state are %v and %v", a, b)
	}

	wantFree(t, inspector)
	wantError(t, "removing from a free state", inspector.Remove(t.Context(), "1"), statelock.ErrNotLocked)

	holder := ours.hold(first)
	lock := wantHolder(t, b, inspector)
	if first != last {
		wantFree(t, ours.inspector(last))
		if ours.read(first).State().Key() == ours.read(last).State().Key() {
			t.Error("two workspaces share an identity")
		}
	}
	checkContention(t, b, theirs, first, lock)
	wantError(t, "removing another ID", inspector.Remove(t.Context(), "1"), statelock.ErrReplaced)
	if b.removals == nil {
		wantError(t, "removing the lock", inspector.Remove(t.Context(), lock.ID), statelock.ErrNotRemovable)
	}
	if b.readable {
		must(inspector.(statelock.StateReader).ReadState(t.Context()))(t) // the lock does not keep it out
	}
	checkCancellation(t, inspector, lock)
	wantLock(t, inspector, lock.ID)

	checkGlances(t, inspector, lock.ID, holder.finish)
	wantFree(t, inspector)
	wantError(t, "removing a released lock", inspector.Remove(t.Context(), lock.ID), statelock.ErrNotLocked)
	if b.readable {
		checkReading(t, ours, first)
	}
	if b.versioned {
		checkVersions(t, inspector)
	}
	driver := newDriver(theirs, first)
	checkRun(t, ours, driver, first)
	checkKilledRun(t, b, driver)
	checkCrash(t, b, ours, last)
	if b.removals != nil {
		checkEviction(t, b, ours, theirs, last)
	}
}

func wantHolder(t *testing.T, b backend, inspector statelock.Inspector) *statelock.Lock {
	t.Helper()
	lock, err := inspector.Inspect(t.Context())
	switch {
	case err != nil || lock == nil || lock.ID == "":
		t.Fatalf("during an apply, Inspect = %+v, %v", lock, err)
	case b.who != "" && lock.Who != b.who:
		t.Errorf("the holder is %q, want %q", lock.Who, b.who)
	case b.who == "" && (lock.Who != proc.Who() || lock.Operation != statelock.OperationApply || lock.Version == "" || lock.Created.IsZero()):
		t.Errorf("the lock is %+v, want the whole record of an apply by %s", lock, proc.Who())
	}
	return lock
}

// checkContention compares what Terraform tells a contender with the truth.
func checkContention(t *testing.T, b backend, c *checkout, workspace string, holder *statelock.Lock) {
	t.Helper()
	for _, output := range c.contend(workspace) {
		d := statelock.Diagnose(output)
		switch {
		case d.Kind != statelock.Contention || d.DescribesCaller != b.errorNamesCaller:
			t.Errorf("diagnosed %+v from:\n%s", d, output)
		case b.errorNamesCaller && d.Lock != nil && *d.Lock != statelock.Lock{ID: d.Lock.ID}:
			t.Errorf("the caller passes for the holder, %+v, in:\n%s", d.Lock, output)
		case b.who == "" && (d.Lock == nil || d.Lock.ID != holder.ID):
			t.Errorf("the error names %+v, but the holder is %+v:\n%s", d.Lock, holder, output)
		case !b.errorNamesCaller && *d.Lock != *holder:
			t.Errorf("the error says %+v, but the record is %+v:\n%s", d.Lock, holder, output)
		}
	}
}

// checkGlances calls release, which frees the lock with this ID.
func checkGlances(t *testing.T, inspector statelock.Inspector, id string, release func()) {
	sighter, ok := inspector.(lockpoll.Sighter)
	if !ok {
		release()
		return
	}
	seen := must(sighter.Sight(t.Context()))(t)
	if seen.Lock == nil || seen.Lock.ID != id || seen.Half {
		t.Fatalf("Sight = %+v, want all of %s", seen, id)
	}
	wantSame := func(want bool) {
		for range 2 { // one for each place that a lock can be in
			if same := must(seen.Glance(t.Context()))(t); same != want {
				t.Errorf("Glance = %v, want %v", same, want)
			}
		}
	}
	wantSame(true)
	release()
	wantSame(false)
}

func checkCancellation(t *testing.T, inspector statelock.Inspector, lock *statelock.Lock) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := inspector.Inspect(ctx)
	wantError(t, "a cancelled inspection", err, context.Canceled)
	wantError(t, "a cancelled removal", inspector.Remove(ctx, lock.ID), context.Canceled)
}

func checkCrash(t *testing.T, b backend, c *checkout, workspace string) {
	inspector := c.inspector(workspace)
	holder := c.hold(workspace)
	dead := wantHolder(t, b, inspector)
	holder.Kill()
	if b.freedByDeath {
		testlab.Eventually(t, "the dead holder's lock to go", func() bool {
			lock, err := inspector.Inspect(t.Context())
			return lock == nil && err == nil
		})
		return
	}
	wantLock(t, inspector, dead.ID)
	if b.removals == nil {
		return
	}

	// Two reclaimers have judged the dead lock and are about to remove it.
	slow, slower := b.removals.hold(t, inspector, dead.ID), b.removals.hold(t, inspector, dead.ID)
	if err := inspector.Remove(t.Context(), dead.ID); err != nil {
		t.Fatalf("removing the dead holder's lock: %v", err)
	}
	wantFree(t, inspector)
	wantError(t, "a removal that finds the lock just gone", slow(), statelock.ErrNotLocked)

	successor := c.hold(workspace)
	live := wantHolder(t, b, inspector)
	if live.ID == dead.ID {
		t.Errorf("two holders have the ID %s", live.ID)
	}
	wantError(t, "a removal that finds a new holder", slower(), statelock.ErrReplaced)
	wantLock(t, inspector, live.ID)
	successor.finish() // fails if any part of its lock was taken
	wantFree(t, inspector)
}

// checkEviction does what tfsafe exists to prevent, to see that the victims' errors give it away.
func checkEviction(t *testing.T, b backend, ours, theirs *checkout, workspace string) {
	inspector := ours.inspector(workspace)
	evict := func() {
		if err := inspector.Remove(t.Context(), wantHolder(t, b, inspector).ID); err != nil {
			t.Fatalf("removing a live holder's lock: %v", err)
		}
	}
	wantLost := func(victim *holder) {
		victim.end()
		if d := statelock.Diagnose(victim.Output()); !d.Releasing || !d.Lost {
			t.Errorf("diagnosed %+v from:\n%s", d, victim.Output())
		}
	}
	replaced := ours.hold(workspace)
	evict()
	gone := theirs.hold(workspace)
	wantLost(replaced)
	evict()
	wantLost(gone)
}

func checkReading(t *testing.T, c *checkout, workspace string) {
	t.Helper()
	type document struct {
		Lineage   string
		Serial    int
		Resources []struct{ Name string }
	}
	var read, pulled document
	data := must(c.inspector(workspace).(statelock.StateReader).ReadState(t.Context()))(t)
	err := errors.Join(json.Unmarshal(data, &read), json.Unmarshal([]byte(c.Terraform("state", "pull")), &pulled))
	if err != nil || len(read.Resources) == 0 || !reflect.DeepEqual(read, pulled) {
		t.Errorf("ReadState gives %+v, %v; Terraform pulls %+v", read, err, pulled)
	}
	wantNoState(t, c.inspector("unused"))
	if list := c.Terraform("workspace", "list"); strings.Contains(list, "unused") {
		t.Errorf("reading created a state:\n%s", list)
	}
}

func wantNoState(t *testing.T, inspector statelock.Inspector) {
	t.Helper()
	if data, err := inspector.(statelock.StateReader).ReadState(t.Context()); data != nil || err != nil {
		t.Errorf("ReadState = %q, %v; want no state", data, err)
	}
}

// wantUnreadable checks that a failure is never taken for a missing state.
func wantUnreadable(t *testing.T, inspector statelock.Inspector, mention string) {
	t.Helper()
	data, err := inspector.(statelock.StateReader).ReadState(t.Context())
	if data != nil || err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("ReadState = %q, %v; want an error that mentions %q", data, err, mention)
	}
}

func checkVersions(t *testing.T, inspector statelock.Inspector) {
	t.Helper()
	lister := inspector.(statelock.VersionLister)
	all, err := lister.Versions(t.Context(), time.Time{}, time.Time{})
	if err != nil || len(all) < 2 {
		t.Fatalf("after creating a workspace and applying, there are %d versions, %v", len(all), err)
	}
	oldest, newest := all[0], all[len(all)-1]
	if strings.Contains(string(oldest.Data), "terraform_data") || !strings.Contains(string(newest.Data), "terraform_data") {
		t.Errorf("want an empty state first and the applied one last, got\n%s\n%s", oldest.Data, newest.Data)
	}
	later, err := lister.Versions(t.Context(), newest.Modified.Add(time.Hour), newest.Modified.Add(2*time.Hour))
	if err != nil || len(later) != 1 || later[0].ID != newest.ID {
		t.Errorf("a later window has %d versions, %v; want only the last before it", len(later), err)
	}
	earlier, err := lister.Versions(t.Context(), time.Time{}, oldest.Modified.Add(-time.Hour))
	if err != nil || len(earlier) != 0 {
		t.Errorf("an earlier window has %d versions, %v", len(earlier), err)
	}
}

func wantFree(t *testing.T, inspector statelock.Inspector) {
	t.Helper()
	if lock, err := inspector.Inspect(t.Context()); lock != nil || err != nil {
		t.Fatalf("Inspect = %+v, %v; want no lock", lock, err)
	}
}

func wantLock(t *testing.T, inspector statelock.Inspector, id string) {
	t.Helper()
	if lock, err := inspector.Inspect(t.Context()); err != nil || lock == nil || lock.ID != id {
		t.Fatalf("Inspect = %+v, %v; want lock %s", lock, err, id)
	}
}

// wantDoubt checks that a failure is never taken for a free state.
func wantDoubt(t *testing.T, inspector statelock.Inspector, mention string) {
	t.Helper()
	if lock, err := inspector.Inspect(t.Context()); lock != nil || err == nil || !strings.Contains(err.Error(), mention) {
		t.Errorf("Inspect = %+v, %v; want an error that mentions %q", lock, err, mention)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
