package safeapply_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestAStolenLockIsNoticedAndBothStatesAreKept(t *testing.T) {
	s := newSite(t)
	s.backend.SetState(stateWith("base"))
	victim, thief := s.checkout(resources("base")+testlab.Gated("database")), s.checkout(resources("base", "hotfix"))
	run := victim.start(safeapply.Options{})
	bound := victim.awaitBoundRunInFlight("database")

	thief.Terraform("force-unlock", "-force", bound.LockID)
	thief.Terraform("apply", "-auto-approve", "-lock-timeout=1m")
	victim.awaitEvent(safeapply.EventLockLost)
	saved := func(name string) bool {
		snapshots, err := victim.ledger().Snapshots(t.Context(), bound.ID)
		must(t, err)
		return slices.ContainsFunc(snapshots, func(s ledger.Snapshot) bool { return slices.Contains(namesIn(t, s.Data), name) })
	}
	testlab.Eventually(t, "the thief's state to be saved", func() bool { return saved("hotfix") })
	thief.start(safeapply.Options{}).ends("", safeapply.ErrOnHold)
	_, err := thief.plain().LiftHolds(t.Context(), safeapply.LiftRequest{HoldID: bound.ID + "-lock_lost", By: "oncall", Reason: "too soon"})
	wantError(t, err, safeapply.ErrOnHold)

	victim.Release("database")
	run.ends(safeapply.LockLost, safeapply.ErrLockLost)
	wantText(t, victim.log.String(), "database: Creation complete")
	if !saved("database") {
		t.Error("our own state was not saved")
	}
	victim.wantHolds(safeapply.HoldLockLost)
}

func TestInterruptingOnLockLossIsOptIn(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{InterruptOnLockLoss: true})
	c.awaitBoundRunInFlight("a")
	s.backend.SetLock(foreignLock("thief", 0))
	run.ends(safeapply.LockLost, safeapply.ErrLockLost)
	wantText(t, c.log.String(), "now belongs to an apply by ci@runner-7")
}

func TestWithoutAnInspectorALostLockShowsAtTheEnd(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{Inspector: noInspector})
	c.AwaitStarted("a")
	s.backend.SetLock(foreignLock("thief", 0))
	c.Release("a")
	run.ends(safeapply.LockLost, safeapply.ErrLockLost)
}

func TestFailedInspectionsRaiseNoAlarm(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{})
	c.awaitBoundRunInFlight("a")
	failures := make(chan struct{}, 100)
	s.backend.Intercept(func(method string, _ []byte) int {
		if method != "LOCK" {
			return 0
		}
		failures <- struct{}{}
		return http.StatusForbidden
	})
	for range 3 {
		<-failures
	}
	c.Release("a")
	run.ends(safeapply.Applied, nil)
}

func TestARefusedStateWriteIsRescuedAndOutranksOtherErrors(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*checkout){
		"from errored.tfstate": func(*checkout) {},
		"from the output":      func(c *checkout) { must(c.t, os.Mkdir(c.Path("errored.tfstate"), 0o700)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.checkout(`resource "terraform_data" "a" { input = sensitive("only-in-state") }` + testlab.Gated("b"))
			spoil(c)
			opts := safeapply.Options{Store: s.store.Store}
			run := c.start(opts)
			c.AwaitStarted("b")
			c.awaitOutput("terraform_data.a: Creation complete")
			s.backend.Refuse(http.MethodPost, http.StatusForbidden)
			run.cancel()
			run.ends(safeapply.StateNotSaved, safeapply.ErrStateNotSaved)

			incident, _ := errors.AsType[*safeapply.IncidentError](run.err)
			state, err := os.ReadFile(incident.SavedState)
			must(t, err)
			if info, _ := os.Stat(incident.SavedState); info.Mode().Perm() != 0o600 || !slices.Contains(namesIn(t, state), "a") {
				t.Errorf("the copy has mode %s and holds:\n%s", info.Mode(), state)
			}
			wantText(t, string(state), "only-in-state")
			wantNoText(t, c.log.String()+run.err.Error(), "only-in-state")
			c.wantHolds(safeapply.HoldStateNotSaved)
		})
	}
}

func TestAHoldStopsAppliesButNotPlansUntilItEnds(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	r := c.plain()
	_, err := r.SetHold(t.Context(), safeapply.HoldRequest{By: "dba", Reason: "already over", For: time.Nanosecond})
	must(t, err)
	hold, err := r.SetHold(t.Context(), safeapply.HoldRequest{By: "dba", Reason: "failover drill", For: time.Hour})
	must(t, err)

	plan, err := r.Plan(t.Context(), nil)
	must(t, err)
	_, err = r.Apply(t.Context(), plan)
	if failure, ok := errors.AsType[*safeapply.HoldError](err); !ok || len(failure.Holds) != 1 || failure.Holds[0].ID != hold.ID {
		t.Fatalf("error = %v", err)
	}
	if _, err := r.LiftHolds(t.Context(), safeapply.LiftRequest{By: "dba"}); err == nil {
		t.Error("lifted without a reason")
	}
	_, err = r.LiftHolds(t.Context(), safeapply.LiftRequest{By: "dba", Reason: "done"})
	must(t, err)
	_, err = r.Apply(t.Context(), plan)
	must(t, err)
}

func TestNoApplyStartsWhileTheStoreIsDown(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	r := c.runner(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error {
		s.store.Down.Store(true)
		return nil
	}})
	safeapply.SetStorePatience(r, time.Second)
	_, err := r.Run(t.Context(), nil)
	wantError(t, err, testlab.ErrStoreDown)
	s.wantState()
}

func TestAStoreOutageMidApplyDoesNoHarm(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	run := c.start(safeapply.Options{})
	bound := c.awaitBoundRunInFlight("a")
	s.store.Down.Store(true)
	c.awaitOutput("The store is failing")
	c.Release("a")
	c.awaitOutput("Apply complete")
	s.store.Down.Store(false)

	run.ends(safeapply.Applied, nil)
	s.wantState("a")
	c.wantHolds()
	if journal, err := c.ledger().Journal(t.Context(), bound.ID); err != nil || len(journal) != 4 {
		t.Errorf("journal = %+v, %v; want planned, started, provisioning and completed", journal, err)
	}
}

func TestAStoreThatHangsForGoodLeavesTheRecordOpen(t *testing.T) {
	testlab.Once(t, "it waits for store calls to time out")
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	hanging := &testlab.TappedStore{Store: s.store}
	hanging.Tap = func(ctx context.Context, _, _ string) error {
		if c.Has("go.a") {
			<-ctx.Done()
		}
		return ctx.Err()
	}
	r := c.runner(safeapply.Options{Store: hanging})
	safeapply.SetStorePatience(r, 2*time.Second)
	run := background(t, func(ctx context.Context) (*safeapply.Result, error) { return r.Run(ctx, nil) })
	c.AwaitStarted("a")
	c.Release("a")

	if result := run.ends(safeapply.Applied, nil); !result.RecordLeftOpen {
		t.Error("the result does not say that the record is open")
	}
	s.wantState("a")
	c.wantHolds(safeapply.HoldUnfinishedApply)
}
