package changelock_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestPolicies(t *testing.T) {
	// Each event is followed by + if the target is then locked, or by -.
	for policy, stories := range map[string][]string{
		"strict": {
			"plan- apply+ merge-", "plan- merge+ fail+ apply-", "fail+ merge+", "apply+ plan+ merge+ apply-",
			"apply+ close+", "plan- close-", "apply+ unlock- apply+", "merge- apply-",
		},
		"apply": {"plan- apply+ merge-", "plan- merge- apply-", "fail+ merge-", "apply+ close+", "merge- fail-"},
		"merge": {"plan- apply- merge-", "plan- merge+ fail+ apply-", "fail- merge+", "apply- close-", "plan- merge+ unlock- merge- fail+"},
		"none":  {"plan- apply- merge-", "plan- merge- fail- apply-"},
	} {
		for _, story := range stories {
			t.Run(policy+": "+story, func(t *testing.T) {
				r := newRepo(t)
				events := map[string]func(){
					"plan":   func() { r.plan("1", policy) },
					"apply":  func() { r.apply("1", policy) },
					"fail":   func() { r.start("1", policy); r.must(r.Failed(t.Context(), "1", target(policy))) },
					"merge":  func() { r.merge("1") },
					"close":  func() { r.must(r.Closed(t.Context(), "1")) },
					"unlock": func() { r.must(r.unlock("1")) },
				}
				for step := range strings.FieldsSeq(story) {
					events[step[:len(step)-1]]()
					if strings.HasSuffix(step, "+") {
						r.wantHeld("1:" + policy)
					} else {
						r.wantHeld()
					}
				}
			})
		}
	}
}

func TestStrictLocksStayUntilAllAreApplied(t *testing.T) {
	r := newRepo(t)
	r.must(r.Declare(t.Context(), "1", target("db"), target("web"), target("none")))
	r.apply("1", "db")
	r.merge("1")
	r.wantHeld("1:db", "1:web")
	r.apply("1", "web")
	r.wantHeld()
}

func TestRefusalNamesTheOwnerAndTakesNothing(t *testing.T) {
	r := newRepo(t)
	r.apply("org/repo#1", "db")
	planned := r.plan("2", "web", "db")
	writes := r.store.writes
	for id, dir := range map[string]string{"2": "web", "": "db"} {
		held, ok := errors.AsType[*changelock.HeldError](r.acquire(id, dir, planned))
		if !ok || held.Lock.Target != target("db") || !strings.Contains(held.Error(), "locked by change org/repo#1 since") {
			t.Errorf("change %q: got %v", id, held)
		}
	}
	if r.store.writes != writes {
		t.Error("a refusal wrote to the store")
	}
	r.wantHeld("org/repo#1:db")
}

func TestAPlanThatIsToBeAppliedIsRefusedAsItsApplyWouldBe(t *testing.T) {
	r := newRepo(t)
	r.apply("1", "db")
	_, err := r.PlannedToApply(t.Context(), "2", target("db"))
	r.want(err, changelock.ErrHeld)

	planned, err := r.PlannedToApply(t.Context(), "2", target("web"))
	r.must(err)
	r.must(r.acquire("2", "app", planned))
	r.wantHeld("1:db", "2:app", "2:web")
}

func TestMergeMakesASecondOwner(t *testing.T) {
	r := newRepo(t)
	r.apply("1", "db")
	r.plan("2", "db")
	r.merge("2")
	r.wantHeld("1:db", "2:db")
	r.want(r.Check(t.Context(), "1", target("db")), changelock.ErrHeld)
	r.want(r.Check(t.Context(), "2", target("db")), changelock.ErrHeld)
	r.merge("1")
	r.apply("2", "db")
	r.wantHeld()
}

func TestPlanDuringAnApplyTakesNobodysLock(t *testing.T) {
	r := newRepo(t)
	r.apply("2", "web")
	r.start("1", "db")
	r.plan("1", "web")
	r.must(r.Applied(t.Context(), "1", target("db")))
	r.wantHeld("1:db", "2:web")
}

func TestMergeUsesThePolicyOfThePlan(t *testing.T) {
	r := newRepo(t)
	r.plan("1", "none", "db")
	unconfigured, err := changelock.New(r.store, nil)
	r.must(err)
	r.must(unconfigured.Merged(t.Context(), "1"))
	r.wantHeld("1:db")
}

func TestSuperseded(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*repo)
		want      error
	}{
		"another's apply":       {func(r *repo) { r.apply("2", "none") }, changelock.ErrSuperseded},
		"another's crash":       {func(r *repo) { r.start("2", "none") }, changelock.ErrSuperseded},
		"another's merge":       {func(r *repo) { r.plan("2", "none"); r.merge("2") }, changelock.ErrSuperseded},
		"another's, then ours":  {func(r *repo) { r.apply("2", "none"); r.apply("1", "none") }, changelock.ErrSuperseded},
		"our own":               {func(r *repo) { r.apply("1", "none"); r.merge("1") }, nil},
		"another target":        {func(r *repo) { r.apply("2", "db"); r.merge("2") }, nil},
		"an apply that was not": {func(r *repo) { r.must(r.start("2", "none")(r.t.Context())) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t)
			planned := r.plan("1", "none")
			test.meanwhile(r)
			r.want(r.acquire("1", "none", planned), test.want)
			r.start("1", "none")
		})
	}
}

func TestPlanFromAnotherStoreIsRefused(t *testing.T) {
	r := newRepo(t)
	r.apply("1", "db")
	r.want(newRepo(t).acquire("1", "db", r.plan("1", "db")), changelock.ErrSuperseded)
}

func TestUndoLeavesWhatAParallelApplyNeeds(t *testing.T) {
	r := newRepo(t)
	r.plan("1", "db", "web")
	undoDB, undoWeb := r.start("1", "db"), r.start("1", "web")
	r.must(undoDB(t.Context()))
	r.must(undoDB(t.Context()))
	r.wantHeld("1:db", "1:web")
	r.must(undoWeb(t.Context()))
	r.wantHeld()

	undoDB = r.start("1", "db")
	r.apply("1", "web")
	r.must(undoDB(t.Context()))
	r.wantHeld("1:db", "1:web")
}

func TestNoChangeCostsOneRead(t *testing.T) {
	r := newRepo(t)
	r.must(r.acquire("", "db", 0))
	r.must(r.Applied(t.Context(), "", target("db")))
	r.must(r.Failed(t.Context(), "", target("db")))
	if r.store.reads != 1 || r.store.writes != 0 {
		t.Errorf("%d reads and %d writes", r.store.reads, r.store.writes)
	}
}

func TestCostDoesNotGrowWithPastChanges(t *testing.T) {
	r := newRepo(t)
	costAfter := func(from, to int) (calls, bytes int) {
		for i := from; i < to; i++ {
			r.plan("abandoned-"+strconv.Itoa(i), "db")
			r.store.reads, r.store.writes, r.store.bytesRead = 0, i*100, 0
			r.apply(strconv.Itoa(i), "db")
			r.merge(strconv.Itoa(i))
			calls, bytes = r.store.reads+r.store.writes-i*100, r.store.bytesRead
		}
		return calls, bytes
	}
	earlyCalls, earlyBytes := costAfter(0, 5)
	lateCalls, lateBytes := costAfter(5, 500)
	if lateCalls != earlyCalls || lateBytes > earlyBytes*11/10 { // numbers get longer
		t.Errorf("%d calls and %d bytes grew to %d and %d", earlyCalls, earlyBytes, lateCalls, lateBytes)
	}
}

func TestForgottenHistoryRefusesOldPlans(t *testing.T) {
	r := newRepo(t)
	planned := r.plan("1", "none")
	r.apply("2", "none")
	previews := func(id string) int {
		var targets []changelock.Target
		for i := range 1000 {
			targets = append(targets, target(fmt.Sprintf("none-%s-%04d", id, i)))
		}
		r.must(r.Declare(t.Context(), id, targets...))
		r.merge(id)
		return len(r.store.values["changes/locks"])
	}
	previews("3")
	if first, second := previews("4"), previews("5"); second > first*11/10 {
		t.Errorf("the table grew from %d to %d bytes", first, second)
	}
	r.want(r.acquire("1", "none", planned), changelock.ErrSuperseded)
	r.apply("1", "none")
}

func TestIDsStayText(t *testing.T) {
	r := newRepo(t)
	for i, id := range []string{"org/repo#12", "ORG/repo#12", "../../locks", "a b'$(c)", "変更-1"} {
		r.apply(id, strconv.Itoa(i))
		held, _ := errors.AsType[*changelock.HeldError](r.Check(t.Context(), "", target(strconv.Itoa(i))))
		if held == nil || held.Lock.Change != id {
			t.Errorf("%q: got %v", id, held)
		}
	}
	for _, id := range []string{"12\r", " 12", "\x1b[2J", "\xff", "\ufeff12", strings.Repeat("x", 257)} {
		_, err := r.Planned(t.Context(), id, target("db"))
		r.want(err, changelock.ErrInvalidID)
		r.want(r.acquire(id, "db", 0), changelock.ErrInvalidID)
		r.want(r.unlock(id), changelock.ErrInvalidID)
	}
	r.want(r.Merged(t.Context(), ""), changelock.ErrInvalidID)
}

func TestUnreadableTableRefusesAndStays(t *testing.T) {
	for stored, want := range map[string]error{
		`{"kind":"change-locks","format":2,"data":{}}`: store.ErrNewerFormat,
		`{"kind":"change-lo`:                           store.ErrCorrupt,
	} {
		r := newRepo(t)
		_, err := r.store.Put(t.Context(), "changes/locks", []byte(stored), store.Absent)
		r.must(err)
		r.want(r.acquire("", "db", 0), want)
		r.want(r.Merged(t.Context(), "1"), want)
		if got := string(r.store.values["changes/locks"]); got != stored {
			t.Errorf("the record became %s", got)
		}
	}
}

func TestList(t *testing.T) {
	r := newRepo(t)
	r.apply("9", "web")
	r.apply("1", "db")
	first, err := r.List(t.Context())
	r.must(err)
	r.apply("9", "web")
	r.must(r.Closed(t.Context(), "9"))
	locks, err := r.List(t.Context())
	r.must(err)
	if len(locks) != 2 || !locks[0].Since.Equal(first[0].Since) {
		t.Fatalf("a second apply changed %v to %v", first, locks)
	}
	text, err := json.Marshal(locks[0])
	r.must(err)
	for _, want := range []string{`"change":"9"`, `"status":"closed"`, `"dir":"web"`, `"policy":"strict"`, `"age_seconds":`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s", text, want)
		}
	}
}
