// Package supervise sees one plan or apply through, from its run record to its
// finish: heartbeat, journal, lock watch and holds. It needs only a [Job].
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
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tap"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Listener is told what happens. It must be safe for concurrent use, and must not block.
type Listener interface {
	Relay(*tfmsg.Message)
	Warn(format string, args ...any)
	// LockLost comes at most once. successor may be nil.
	LockLost(successor *statelock.Lock)
}

// A Job is where a plan or an apply runs, and for whom.
type Job struct {
	Session  *session.Session
	Listener Listener
	Origin   liveness.Origin
	Change   string
	// Defend signs the lock, and takes an apply's back, where the inspector can.
	// Typical and Longest are how long applies here take, for the signature.
	Defend           bool
	Typical, Longest time.Duration
	// InterruptOnLockLoss stops an apply whose lock was taken away.
	InterruptOnLockLoss bool
	// Call, if set, is the call that the job's runs belong to.
	Call *Call
}

// A run is one Terraform process, its record, and what it has said so far.
type run struct {
	Job
	record  *ledger.Recorder
	isApply bool
	// spawned is just before the process starts.
	spawned time.Time
	// An s3 lock can be both a file and a DynamoDB item. seenWhole is the ID of the last lock that was
	// found in both.
	seenWhole string

	mu   sync.Mutex
	fold outcome.Fold
}

// NewRecord returns the record of a run that starts now, in this process.
func (j Job) NewRecord(operation statelock.Operation) ledger.Attempt {
	rec := ledger.Attempt{
		Run:       liveness.Run{ID: j.Call.nextID(operation), Started: time.Now().UTC(), Supervisor: liveness.ProcessID(proc.Self()), Origin: j.Origin},
		Operation: operation, Who: proc.Who(), Change: j.Change, OutOfSight: !j.Session.Terraform.IsDirect(),
	}
	// Probes call a run dead when its job or pod has ended, but a Terraform that a wrapper runs in a
	// container can outlive both. So the record names them only once Terraform is found on this machine.
	if rec.OutOfSight && rec.Supervisor.BootID != "" {
		if rec.Pod = nil; rec.Job != nil {
			rec.Job = &liveness.Job{URL: rec.Job.URL}
		}
	}
	return rec
}

// Open writes a run's record and starts its heartbeat.
func (j Job) Open(ctx context.Context, rec ledger.Attempt) (*ledger.Recorder, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A write that is cancelled might still land, and be left behind.
	lasting, cancel := background.WithGrace(ctx, 2*time.Second)
	defer cancel()
	recorder, err := j.Session.Ledger.Open(lasting, rec, j.Session.HastyLedger(func(err error) {
		j.Listener.Warn("The store is failing. Terraform carries on, and the writes are retried: %v", err)
	}))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("refusing to start without a run record; check the store: %w", err), ctx.Err())
	}
	return recorder, nil
}

func (j Job) start(ctx context.Context, rec ledger.Attempt) (*run, error) {
	recorder, err := j.Open(ctx, rec)
	return &run{Job: j, record: recorder, isApply: rec.Operation == statelock.OperationApply}, err
}

// An execution is a process that has ended, and what its watchers saw.
type execution struct {
	exit tfcli.Exit
	took time.Duration
	// withdrawn is why we interrupted Terraform, if we did. Before it has the lock, that is a lost race or
	// a new hold.
	withdrawn error
	lock      lockReport
	// sawIncident is true if state versions were being saved.
	sawIncident bool
}

// execute runs the command to its end. An error means that it never started.
func (r *run) execute(ctx context.Context, command func(context.Context, tfcli.Watcher) (tfcli.Exit, error)) (x execution, err error) {
	watching := context.WithoutCancel(ctx) // an interrupted Terraform can run on for long
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	// withdraw interrupts a Terraform that does not have the lock yet.
	withdraw := func(why error) {
		if r.tenure().Since.IsZero() {
			interrupt(errors.Join(process.ErrWithdrawn, why))
		}
	}
	lost := make(chan struct{})
	r.spawned = time.Now()
	stopLockWatch := background.Start(watching, func(ctx context.Context) {
		x.lock = r.watchLock(ctx, withdraw, func(successor *statelock.Lock) {
			if r.Listener.LockLost(successor); r.InterruptOnLockLoss {
				interrupt(process.ErrWithdrawn)
			}
			close(lost)
		})
	})
	stopIncidentWatch := background.Start(watching, func(ctx context.Context) { x.sawIncident = r.watchIncident(ctx, withdraw, lost) })
	overhear := tap.From(ctx)
	exit, err := command(ctx, tfcli.Watcher{
		UserAgent: liveness.UserAgent(r.record.Attempt().ID), Identified: r.identified, Warn: r.Listener.Warn,
		Message: func(m *tfmsg.Message) { r.hear(m); overhear(m) },
	})
	took := time.Since(r.spawned)
	stopLockWatch()
	stopIncidentWatch()
	if x.exit, x.took = exit, took; errors.Is(context.Cause(ctx), process.ErrWithdrawn) {
		x.withdrawn = context.Cause(ctx)
	}
	return x, err
}

func (r *run) identified(m proc.Member) {
	isHere := m.SharesOurName()
	r.record.Update(func(rec *ledger.Attempt) {
		if rec.Terraform = liveness.ProcessID(m.ID); m.Group != m.PID {
			rec.ProcessGroup = m.Group
		}
		if isHere {
			rec.OutOfSight, rec.Origin = false, r.Origin
		}
	})
}

var journalSteps = map[tfmsg.MessageType]ledger.Step{
	tfmsg.TypeApplyStart:     ledger.Started,
	tfmsg.TypeApplyComplete:  ledger.Completed,
	tfmsg.TypeApplyErrored:   ledger.Errored,
	tfmsg.TypeActionStart:    ledger.Started,
	tfmsg.TypeActionComplete: ledger.Completed,
	tfmsg.TypeActionErrored:  ledger.Errored,
}

func (r *run) hear(m *tfmsg.Message) {
	r.mu.Lock()
	r.fold.Add(m)
	r.mu.Unlock()
	if step, ok := journalSteps[m.Type]; ok && r.isApply && !m.Stderr && outcome.ChangesObject(m) {
		// Recovery matches these with state, so they are not masked.
		r.record.Append(ledger.Entry{Time: m.Time.UTC(), Step: step, Address: m.Exact.Address, Action: string(m.Action), ID: m.Exact.ID})
	}
	// An apply starts by repeating its plan.
	if !r.isApply || m.Type != tfmsg.TypePlannedChange {
		r.Listener.Relay(m)
	}
}

func (r *run) tenure() outcome.Tenure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fold.Tenure()
}

// beaten returns why Terraform never got the lock, if someone else had it or a hold appeared.
func (x execution) beaten(end outcome.Ending) error {
	if race, ok := errors.AsType[*wait.LostRaceError](x.withdrawn); ok {
		race.Waited = x.took
		return race
	}
	if held, ok := errors.AsType[*holder.HeldError](x.withdrawn); ok {
		return held
	}
	if d := end.Acquiring; d != nil && d.Kind == statelock.Contention {
		return &wait.LostRaceError{Obstacle: wait.LockObstacle(d.Lock), Waited: x.took}
	}
	return nil
}

// stopRecording returns the record as it should be left.
func (r *run) stopRecording(end outcome.Ending) ledger.Attempt {
	var ended time.Time
	if end.MayLeaveLock() && r.leavesNothingRunning() {
		ended = time.Now().UTC()
	}
	r.record.Stop()
	rec := r.record.Attempt()
	rec.Ended, rec.Finished = ended, time.Now().UTC()
	return rec
}

// leavesNothingRunning gives Terraform's children a moment to end. An apply's
// plugins are left alone: they may be in the middle of a change.
func (r *run) leavesNothingRunning() bool {
	rec := r.record.Attempt()
	process := proc.ID(rec.Terraform)
	for deadline := time.Now().Add(2 * time.Second); process.Fate() == proc.Exited && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if !r.isApply {
			_ = holder.End(context.Background(), holder.Leftovers(rec)) // any that stay are seen below
		}
		plugins, others, err := process.Survivors(rec.ProcessGroup)
		if err != nil || len(others) == 0 {
			return err == nil && len(plugins) == 0
		}
	}
	return false
}

// retire removes the record of a plan, or of an apply that changed nothing. If Terraform may have left
// its lock behind, the record is what proves the holder dead, so then it stays open.
func (r *run) retire(ctx context.Context, end outcome.Ending) {
	rec := r.stopRecording(end)
	rec.MayHaveUnsavedWork = false
	r.Session.Persist(ctx, "close the run record", func(ctx context.Context) error {
		if !end.MayLeaveLock() || rec.LockID == "" && rec.LockedBy.IsZero() {
			err := r.record.Discard(ctx)
			if err == nil {
				r.Call.release(rec.ID)
			}
			return err
		}
		return r.record.Save(ctx, rec) // it proves the lock's holder dead
	})
}
