package attempt

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// An attempt is one try at a Terraform command: its record, and what Terraform has said so far.
type attempt struct {
	*Job
	id     string
	record *ledger.Recorder
	// writes is false for a plan, and isEdit true for a write that has no plan.
	writes, isEdit bool
	migration      MigrationEnd
	// spawned is just before Terraform starts.
	spawned    time.Time
	watchEnded bool
	// started is closed by noteStart, once Terraform has printed something or its process is found.
	started   chan struct{}
	noteStart func()

	mu   sync.Mutex
	fold outcome.Fold
}

// newRecord returns the record of an attempt that starts now, in this process.
func (j *Job) newRecord(operation statelock.Operation) ledger.Attempt {
	rec := ledger.Attempt{
		Run:       liveness.Run{ID: j.nextID(operation), Started: time.Now().UTC(), Supervisor: liveness.ProcessID(proc.Self()), Origin: j.Origin},
		Operation: operation, Who: proc.Who(), Change: j.Change, OutOfSight: !j.Terraform.IsDirect(),
	}
	// Probes call a run dead when its job or pod has ended, but a Terraform that a wrapper runs in a
	// container can outlive both. So the record names them only once Terraform is found on this machine.
	if rec.OutOfSight && rec.Supervisor.BootID != "" {
		rec.Pod = nil
		rec.Instance = nil
		if rec.Job != nil {
			rec.Job = &liveness.Job{URL: rec.Job.URL}
		}
	}
	return rec
}

// open writes an attempt's record and starts its heartbeat.
func (j *Job) open(ctx context.Context, rec ledger.Attempt) (*attempt, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	j.Listener.Attempting(rec.Operation)
	// A write that is cancelled might still land, and be left behind.
	lasting, cancel := background.WithGrace(ctx, 2*time.Second)
	defer cancel()
	recorder, err := j.Session.Ledger.Open(lasting, rec, j.Session.LedgerWithoutRetries(func(err error) {
		j.Listener.Warn("The store is failing. Terraform carries on, and the writes are retried: %v", err)
	}))
	if _, denied := errors.AsType[*store.DeniedError](err); denied && rec.Operation == statelock.OperationPlan {
		// A plan changes nothing, so credentials that may only read the records are enough.
		unseen := ledger.New(memstore.New(), j.Session.State)
		recorder, err = unseen.Open(lasting, rec, unseen)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("refusing to start without a run record; check the store: %w", err), ctx.Err())
	}
	a := &attempt{Job: j, id: rec.ID, record: recorder, writes: rec.Operation == statelock.OperationApply, isEdit: rec.Edit, started: make(chan struct{})}
	a.noteStart = sync.OnceFunc(func() { close(a.started) })
	return a, nil
}

// current returns the record as it would be if it were written now.
func (a *attempt) current() ledger.Attempt {
	rec := a.record.Attempt()
	rec.Beat = time.Now()
	return rec
}

// close records the end of a write, and reports whether it could. The open record blocks
// other writers until it is closed, so any hold is placed first, and there is no gap.
func (a *attempt) close(ctx context.Context, w outcome.Write, lockMayReturn bool) bool {
	mayLeaveLock := w.MayLeaveLock() || lockMayReturn
	rec := a.stopRecording(mayLeaveLock)
	rec.Outcome = string(w.Kind)
	rec.MayHaveUnsavedWork = len(w.Holds) > 0
	write := func(ctx context.Context) error {
		for _, hold := range w.Holds {
			if err := a.Session.Ledger.PlaceHold(ctx, ledger.HoldFor(rec, hold.Cause, hold.Reason)); err != nil {
				return err
			}
		}
		if mayLeaveLock {
			return a.record.Save(ctx, rec) // it proves the lock's holder dead
		}
		return a.record.Close(ctx, rec)
	}
	isClean := !mayLeaveLock && len(w.Holds) == 0
	if isClean {
		write = insist(write, closingTimeouts*a.Session.StoreTimeout)
	}
	closed := a.Session.Persist(ctx, "record the end of the apply", write)
	if !closed && isClean && a.Session.LocalDir != "" {
		_ = a.Session.Ledger.KeepUnsent(ctx, a.Session.LocalDir, rec) // without it, a recovery is needed
	}
	if !closed {
		a.Listener.Warn("The run record is still open, and blocks applies. This run's outcome was %q. "+
			"Once the store is back, check the state's status.", w.Kind)
	}
	return closed
}

// closingTimeouts is how many of the store's timeouts a clean end waits. Its record would
// otherwise stop every later apply, and this machine may be about to go.
const closingTimeouts = 2

// insist returns a write that is tried again each second until limit has passed.
func insist(write func(context.Context) error, limit time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		deadline := time.Now().Add(limit)
		for {
			err := write(ctx)
			if err == nil || time.Now().After(deadline) || !background.Sleep(ctx, time.Second) {
				return err
			}
		}
	}
}

// discard removes the record of a plan, or of a write that changed nothing. If Terraform may have
// left its lock behind, the record is what proves the holder dead, so then it stays open.
func (a *attempt) discard(ctx context.Context, end outcome.Ending) {
	rec := a.stopRecording(end.MayLeaveLock())
	rec.MayHaveUnsavedWork = false
	a.Session.Persist(ctx, "close the run record", func(ctx context.Context) error {
		if end.MayLeaveLock() && (rec.LockID != "" || !rec.LockedBy.IsZero()) {
			return a.record.Save(ctx, rec)
		}
		err := a.record.Discard(ctx)
		if err == nil && a.id == a.RunID {
			a.runIDInUse = false
		}
		return err
	})
}

// stopRecording returns the record as it should be left.
func (a *attempt) stopRecording(mayLeaveLock bool) ledger.Attempt {
	allEnded := mayLeaveLock && a.leavesNothingRunning()
	a.record.Stop()
	rec := a.record.Attempt()
	rec.Finished = time.Now().UTC()
	if allEnded {
		rec.Ended = rec.Finished
	}
	return rec
}

// leavesNothingRunning gives Terraform's children a moment to end. A writer's
// plugins are left alone: they may be in the middle of a change.
func (a *attempt) leavesNothingRunning() bool {
	rec := a.record.Attempt()
	terraform := proc.ID(rec.Terraform)
	deadline := time.Now().Add(2 * time.Second)
	for terraform.Fate() == proc.Exited && time.Now().Before(deadline) {
		if !a.writes {
			_ = holder.End(context.Background(), holder.Leftovers(rec)) // any that stay are seen below
		}
		plugins, others, err := terraform.Survivors(rec.ProcessGroup)
		if err != nil || len(others) == 0 {
			return err == nil && len(plugins) == 0
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}
