package safeapply_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/queue"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/storelab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestTwentyProcessesApplyInArrivalOrder(t *testing.T) {
	for _, kind := range storelab.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			s := newSite(t)
			address := kind.Start(t)
			records, err := storelab.Open(t.Context(), address)
			must(t, err)
			// Job n wants objects 0 to n, so one that ran out of order would destroy something.
			config := testlab.Gated("first") + `
variable "n" {}
resource "terraform_data" "object" { count = var.n + 1 }`
			var jobs []*testlab.Process
			var first *checkout
			for n := range 20 {
				c := s.localCheckout(s.backend.Block() + config)
				j := c.job()
				j.Store, j.Vars = address, map[string]string{"n": strconv.Itoa(n)}
				if jobs = append(jobs, j.start(t)); n == 0 {
					first = c
					c.AwaitStarted("first")
				}
				testlab.Eventually(t, "the job to join", func() bool {
					entries, err := queue.New(records, first.state()).List(t.Context())
					return err == nil && len(entries) == n+1
				})
			}
			first.Release("first")

			for n, job := range jobs {
				if code := job.Wait(t); code != 0 {
					t.Fatalf("job %d exited %d:\n%s", n, code, job.Output())
				}
				if n > 0 {
					wantText(t, job.Output(), fmt.Sprintf("Queued with %d ahead", n), "Planned: 1 to add, 0 to change, 0 to destroy")
				}
				wantNoText(t, job.Output(), "stale", "WARNING")
			}
			if objects := strings.Count(string(s.backend.State()), `"index_key"`); objects != 20 {
				t.Errorf("the state holds %d objects", objects)
			}
		})
	}
}

func TestWaitersThatCancelOrCrashLeaveTheQueue(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	config := resources("a") + testlab.Gated("b")
	holder, cancelled, crashed, last := s.checkout(config), s.checkout(config), s.checkout(config), s.checkout(config)
	holding := holder.start(safeapply.Options{})
	holder.AwaitStarted("b")
	cancelling := cancelled.start(safeapply.Options{})
	cancelled.awaitEvent(safeapply.EventQueued)
	crashing := crashed.job().start(t)
	testlab.Eventually(t, "the job to queue", func() bool { return strings.Contains(crashing.Output(), "Queued") })
	waiting := last.start(safeapply.Options{})
	if place := last.awaitEvent(safeapply.EventQueued).Queue; place.Ahead != 3 || place.ExpectedWait == 0 {
		t.Errorf("place = %+v", place)
	}

	cancelling.cancel()
	cancelling.ends("", context.Canceled)
	if entries := c.status().Queue; len(entries) != 3 {
		t.Errorf("queue = %+v", entries)
	}
	crashing.Kill()
	last.awaitOutput("Queued with 1 ahead")
	holder.Release("b")
	holding.ends(safeapply.Applied, nil)
	waiting.ends(safeapply.NoChanges, nil)
}

func TestDifferentStatesNeverWaitForEachOther(t *testing.T) {
	s := newSite(t)
	busy := s.checkout(testlab.Gated("a"))
	run := busy.start(safeapply.Options{})
	busy.AwaitStarted("a")
	s.localCheckout(resources("a")).run(safeapply.Options{LockTimeout: safeapply.NoWait})
	busy.Release("a")
	run.ends(safeapply.Applied, nil)
}

func TestTwoPullRequestsOnOneState(t *testing.T) {
	s := newSite(t)
	one, two := s.checkout(resources("one")), s.checkout(resources("two"))
	locks, err := changelock.New(s.store, nil)
	must(t, err)
	one.run(safeapply.Options{Change: "1"})

	two.savedPlan(safeapply.Options{Change: "2"}) // plans are never blocked
	_, err = two.loadAndApply(safeapply.Options{})
	if held, ok := errors.AsType[*changelock.HeldError](err); !ok || held.Lock.Change != "1" {
		t.Fatalf("change 2: %v", err)
	}
	two.start(safeapply.Options{}).ends("", changelock.ErrHeld)
	_, err = two.loadAndApply(safeapply.Options{Change: "1"})
	wantError(t, err, safeapply.ErrOtherChange)

	must(t, locks.Merged(t.Context(), "1"))
	_, err = two.loadAndApply(safeapply.Options{Change: "2"})
	wantError(t, err, safeapply.ErrPlanStale)
	two.Write("main.tf", resources("one", "two"))
	two.run(safeapply.Options{Change: "2"})
	must(t, locks.Merged(t.Context(), "2"))

	s.wantState("one", "two")
	if held, err := locks.List(t.Context()); len(held) > 0 || err != nil {
		t.Errorf("still held: %+v, %v", held, err)
	}
}

func TestAChangeCannotBeUnlockedWhileItsApplyIsAlive(t *testing.T) {
	s := newSite(t)
	c := s.checkout(testlab.Gated("a"))
	locks, err := changelock.New(s.store, nil)
	must(t, err)
	request := changelock.UnlockRequest{Change: "1", By: "oncall"}
	run := c.start(safeapply.Options{Change: "1"})
	c.AwaitStarted("a")
	_, err = locks.Unlock(t.Context(), request)
	wantError(t, err, changelock.ErrUnlockRefused)

	run.cancel()
	run.ends(safeapply.Interrupted, context.Canceled)
	removed, err := locks.Unlock(t.Context(), request)
	if err != nil || !slices.ContainsFunc(removed, func(l changelock.Lock) bool { return l.Change == "1" }) {
		t.Errorf("a failed apply should have kept its lock until now: %+v, %v", removed, err)
	}
}
