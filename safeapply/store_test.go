package safeapply_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestARequestThatIsNeverAnsweredIsTriedAgain(t *testing.T) {
	testlab.Once(t, "it waits out two deadlines of the store's")
	s := newSite(t)
	c := s.checkout(resources("a"))
	var swallowed sync.Map
	s.store.Tap = func(ctx context.Context, method, key string) error {
		area, _, _ := strings.Cut(key, "/")
		if method == "Put" && (area == "queue" || area == "archive") {
			if _, again := swallowed.LoadOrStore(area, true); !again {
				<-ctx.Done()
			}
		}
		return ctx.Err()
	}
	if result := c.run(safeapply.Options{}); result.RecordLeftOpen {
		t.Error("the record was left open")
	}
	c.wantHolds()
}

func TestThrottlingIsRiddenOut(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 30))
	s.store.Tap = func(context.Context, string, string) error {
		mu.Lock()
		defer mu.Unlock()
		return map[bool]error{true: testlab.ErrStoreDown}[random.IntN(10) < 3]
	}
	c.savedPlan(safeapply.Options{Change: "1"})
	_, err := c.loadAndApply(safeapply.Options{})
	must(t, err)
	s.wantState("a")
	c.wantHolds()
}

// elsewhere records an apply on another machine, whose heartbeat stands still.
func (c *checkout) elsewhere() ledger.Attempt {
	run := ledger.Attempt{
		Run:       liveness.Run{ID: record.NewID(), Started: time.Now(), Supervisor: liveness.ProcessID{Host: "runner-7", PID: 7}},
		Operation: statelock.OperationApply, Who: "ci@runner-7", MayHaveUnsavedWork: true,
	}
	_, err := c.ledger().SaveAttempt(c.t.Context(), run, store.Absent)
	must(c.t, err)
	return run
}

func TestARunThatStartedNothingBlocksNobody(t *testing.T) {
	testlab.Once(t, "it watches a heartbeat")
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.savedPlan(safeapply.Options{})
	c.elsewhere() // and then its store died, before it could journal its plan
	_, err := c.loadAndApply(safeapply.Options{})
	must(t, err)
	if open, err := c.ledger().OpenAttempts(t.Context()); len(open) > 0 || err != nil {
		t.Errorf("still open: %+v, %v", open, err)
	}
}

func TestAWaiterOutlastsTheHoldersOutageButNotItsDeath(t *testing.T) {
	testlab.Once(t, "it watches a heartbeat")
	s := newSite(t)
	c := s.checkout(resources("a"))
	silent := c.elsewhere()
	must(t, c.ledger().WriteJournal(t.Context(), silent.ID, 0, []ledger.Entry{{Step: ledger.Planned, Address: "a.b", Action: "create"}}))
	hasty := c.plain()
	safeapply.SetStorePatience(hasty, time.Second)
	_, err := hasty.Run(t.Context(), nil)
	wantError(t, err, safeapply.ErrOnHold)

	run := c.start(safeapply.Options{})
	c.awaitOutput("which has gone silent")
	silent.MayHaveUnsavedWork, silent.Outcome = false, "applied"
	must(t, c.ledger().CloseAttempt(t.Context(), silent))
	run.ends(safeapply.Applied, nil)
}

func TestStatusAnswersAndNamesACorruptRecord(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	for _, area := range []string{"history", "queue"} {
		must(t, os.WriteFile(filepath.Join(s.storeDir, area, c.state().Key()+".json"), []byte("{"), 0o600))
	}
	wantText(t, fmt.Sprint(c.status().Notes), "record history/", "record queue/")
}

func TestPruningHoldsNobodyUp(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	leftOpen := ledger.Attempt{Run: liveness.Run{ID: record.NewID()}, Operation: statelock.OperationPlan, Finished: time.Now()}
	_, err := c.ledger().SaveAttempt(t.Context(), leftOpen, store.Absent) // so that the run prunes
	must(t, err)
	var queued atomic.Int32
	queued.Store(-1)
	s.store.Tap = func(ctx context.Context, method, key string) error {
		if method == "List" && strings.HasPrefix(key, "finished/") {
			data, _, _ := s.store.Store.Get(ctx, "queue/"+c.state().Key())
			queued.Store(int32(strings.Count(string(data), `"who"`)))
			<-ctx.Done()
		}
		return ctx.Err()
	}
	if c.run(safeapply.Options{}); queued.Load() != 0 {
		t.Errorf("the queue had %d entries during the pruning", queued.Load())
	}
}

func TestAHoldByHandCopiesNoState(t *testing.T) {
	s := newSite(t)
	s.backend.SetState(stateWith("base"))
	c := s.checkout(resources("base") + testlab.Gated("a"))
	run := c.start(safeapply.Options{})
	bound := c.awaitBoundRunInFlight("a")
	_, err := c.plain().SetHold(t.Context(), safeapply.HoldRequest{By: "dba", Reason: "freeze", For: time.Hour})
	must(t, err)
	c.awaitOutput("A hold appeared")
	c.Release("a")
	run.ends(safeapply.Applied, nil)
	if copies, err := c.ledger().Snapshots(t.Context(), bound.ID); len(copies) > 0 || err != nil {
		t.Errorf("%d copies, %v", len(copies), err)
	}
}

func TestLiftingManualHoldsLeavesAnIncidents(t *testing.T) {
	c := newSite(t).checkout("")
	r := c.plain()
	_, err := r.SetHold(t.Context(), safeapply.HoldRequest{By: "dba", Reason: "freeze", For: time.Hour})
	must(t, err)
	wantText(t, c.log.String(), "WARNING: The hold may stop nothing", "no record of any run")
	must(t, c.ledger().PlaceHold(t.Context(), ledger.Hold{ID: "incident", Cause: ledger.LockLost}))
	_, err = r.LiftHolds(t.Context(), safeapply.LiftRequest{By: "dba", Reason: "thaw", ManualOnly: true})
	must(t, err)
	c.wantHolds(safeapply.HoldLockLost)
	_, err = r.LiftHolds(t.Context(), safeapply.LiftRequest{By: "dba", Reason: "thaw"})
	must(t, err)
	c.wantHolds(safeapply.HoldLockLost)
	wantText(t, c.log.String(), "Hold incident still stops applies")
}

func TestASlowConsumerDelaysAnApprovalOnlySoLong(t *testing.T) {
	c := newSite(t).checkout(`resource "terraform_data" "a" { count = 200 }`)
	var taken atomic.Int32
	c.start(safeapply.Options{
		Output:        writerFunc(func(p []byte) (int, error) { taken.Add(1); time.Sleep(300 * time.Millisecond); return len(p), nil }),
		OutputTimeout: 500 * time.Millisecond, Approve: func(context.Context, *safeapply.Plan) error { return os.ErrClosed },
	}).ends("", safeapply.ErrNotApproved)
	if taken.Load() >= 200 {
		t.Errorf("the call waited for all %d lines", taken.Load())
	}
}
