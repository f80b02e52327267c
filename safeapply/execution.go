package safeapply

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/record"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// An execution is one Terraform plan or apply, its run record, and those that watch it.
type execution struct {
	s       *session
	isApply bool
	record  *ledger.Recorder
	seen    *transcript

	spawned, exited time.Time
	exit            terraform.Exit
	// interrupt stops Terraform. Its cause says why, and wraps [terraform.ErrWithdrawn].
	interrupt context.CancelCauseFunc
	withdrawn error
	lostLock  atomic.Bool
	// alarm wakes the incident watch.
	alarm chan struct{}
	// saving is true once state versions are being saved, and lastSaved is the latest's digest.
	saving    bool
	lastSaved string
}

func (s *session) newRun(operation statelock.Operation) ledger.Run {
	return ledger.Run{
		Run:       liveness.Run{ID: record.NewID(), Started: time.Now().UTC(), Supervisor: liveness.ProcessID(proc.Self()), Origin: s.origin},
		Operation: operation, Who: proc.Who(), Change: s.change,
	}
}

func (s *session) openExecution(ctx context.Context, run ledger.Run) (*execution, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A write that was cancelled might still land, and block applies.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.storePatience)
	defer cancel()
	recorder, err := s.ledger.Open(lasting, run, func(err error) {
		s.warn("The store is failing. Terraform carries on, and the writes are retried: %v", err)
	})
	if err != nil {
		_ = s.ledger.DiscardRun(lasting, run.ID) // the write may have happened
		return nil, fmt.Errorf("refusing to start without a run record; check the store: %w", err)
	}
	return &execution{
		s: s, isApply: run.Operation == statelock.OperationApply, record: recorder,
		seen: newTranscript(), alarm: make(chan struct{}, 1),
	}, nil
}

// run runs the command to its end. An error means that it never started.
func (x *execution) run(ctx context.Context, command func(context.Context, terraform.Watcher) (terraform.Exit, error)) (err error) {
	watching := context.WithoutCancel(ctx) // an interrupted Terraform can run on for long
	ctx, x.interrupt = context.WithCancelCause(ctx)
	defer x.interrupt(nil)
	x.spawned = time.Now()
	if x.s.inspector != nil {
		defer background(watching, x.watchLock)()
	}
	if x.isApply {
		defer background(watching, x.watchIncident)()
	}
	x.exit, err = command(ctx, terraform.Watcher{
		UserAgent: liveness.UserAgent(x.record.Run().ID),
		Started: func(id proc.ID) {
			x.record.Update(func(run *ledger.Run) { run.Terraform = liveness.ProcessID(id) })
		},
		Message: x.hear,
	})
	x.exited = time.Now()
	if cause := context.Cause(ctx); errors.Is(cause, terraform.ErrWithdrawn) {
		x.withdrawn = cause
	}
	return err
}

var journalSteps = map[terraform.MessageType]ledger.Step{
	terraform.TypeApplyStart:    ledger.Started,
	terraform.TypeApplyComplete: ledger.Completed,
	terraform.TypeApplyErrored:  ledger.Errored,
}

func (x *execution) hear(m *terraform.Message) {
	x.seen.add(m)
	if step, ok := journalSteps[m.Type]; ok && x.isApply && changesObject(m) {
		x.record.Append(ledger.Entry{Time: m.Time.UTC(), Step: step, Address: m.Address, Action: string(actionOf(m)), ID: m.ID})
	}
	// An apply starts by repeating its plan.
	if !x.isApply || m.Type != terraform.TypePlannedChange {
		x.s.relay(m)
	}
}

// withdraw interrupts a Terraform that does not have the lock yet.
func (x *execution) withdraw(why error) {
	if _, lockedBy := x.seen.lockProgress(); lockedBy.IsZero() {
		x.interrupt(errors.Join(terraform.ErrWithdrawn, why))
	}
}

// endedAbruptly is true if Terraform may have skipped saving and unlocking.
func (x *execution) endedAbruptly() bool {
	explained := x.exit.Code == 1 && (len(x.seen.errors) > 0 || x.seen.interrupts > 0)
	return x.exit.Code != 0 && !explained || x.seen.interrupts > 1
}

func (x *execution) mayHaveLeftLock() bool {
	return x.endedAbruptly() || x.seen.releasing != nil && !x.seen.releasing.Lost
}

// retire ends the record of a plan, or of an apply that started nothing.
func (x *execution) retire(ctx context.Context) {
	run := x.stopRecording()
	run.Unsettled = false
	x.s.persist(ctx, "close the run record", func(ctx context.Context) error {
		if run.LockID == "" || !x.mayHaveLeftLock() {
			return x.s.ledger.DiscardRun(ctx, run.ID)
		}
		_, err := x.s.ledger.SaveRun(ctx, run, store.Absent) // it proves the lock's holder dead
		return err
	})
}

// stopRecording returns the record as it should be left.
func (x *execution) stopRecording() ledger.Run {
	var ended time.Time
	if x.mayHaveLeftLock() && groupEmpties(x.exit.Process) {
		ended = time.Now().UTC()
	}
	x.record.Stop()
	run := x.record.Run()
	run.Ended, run.Finished = ended, time.Now().UTC()
	return run
}

// groupEmpties gives providers a moment to notice that Terraform is gone. Any
// that stay are left alone: they may be in the middle of a change.
func groupEmpties(leader proc.ID) bool {
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if members, err := leader.Group(); err != nil || len(members) == 0 {
			return err == nil
		}
	}
	return false
}
