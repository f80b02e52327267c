package attempt

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// Terraform is what a [Job] needs of the binary. A [tfcli.CLI] is one.
type Terraform interface {
	Dir() string
	IsDirect() bool
	MayEncryptState() bool
	Plan(context.Context, tfcli.PlanArgs, tfcli.Watcher) (tfcli.Exit, error)
	Apply(context.Context, tfcli.ApplyArgs, tfcli.Watcher) (tfcli.Exit, error)
	Edit(context.Context, tfcli.EditArgs, tfcli.Watcher) (tfcli.EditExit, error)
	Pull(context.Context, statelock.State) ([]byte, error)
}

// A Listener is told what happens. It must be safe for concurrent use, and must not block.
type Listener interface {
	// Attempting comes when an attempt begins, and Retrying when one lost the race for the lock.
	Attempting(statelock.Operation)
	Retrying()
	// Relay gets each of Terraform's messages.
	Relay(*tfmsg.Message)
	Warn(format string, args ...any)
	// LockLost comes at most once an attempt. successor may be nil.
	LockLost(successor *statelock.Lock)
}

// A Job makes the attempts of one run, one after another.
type Job struct {
	Session   *session.Session
	Terraform Terraform
	Waiter    *wait.Waiter
	Listener  Listener

	// RunID is also the ID of the run's write, so that locks, holds and results name the run that users know.
	RunID  string
	Origin liveness.Origin
	Change string
	// Defend signs the lock, and takes an apply's back, where the inspector can.
	Defend bool
	// InterruptOnLockLoss stops a write whose lock was taken away.
	InterruptOnLockLoss bool

	attempts int
	// runIDInUse is true while a record with the run's own ID may be in the store.
	runIDInUse bool
}

// A lostRace is an attempt that started nothing, because someone got in first.
type lostRace struct {
	winner *wait.Blocker
	// waited is how long Terraform itself waited.
	waited time.Duration
}

// untilLocked waits for the state to be free and calls try, until try does not lose the race for it.
// first is what to wait for before the first try, and later before the others.
func untilLocked[T any](ctx context.Context, j *Job, first, later wait.Writers, try func(lockTimeout time.Duration) (T, *lostRace, error)) (T, error) {
	var none T
	race := j.Waiter.Race()
	for writers := first; ; writers = later {
		lockTimeout, err := race.UntilFree(ctx, writers)
		if err != nil {
			return none, err
		}
		result, lost, err := try(lockTimeout)
		if lost == nil {
			return result, err
		}
		j.Listener.Retrying()
		if err := race.Lost(ctx, lost.winner, lost.waited); err != nil {
			return none, err
		}
	}
}

func (j *Job) nextID(operation statelock.Operation) string {
	j.attempts++
	switch {
	case operation != statelock.OperationApply:
		return ledger.AttemptID(j.RunID, ledger.ToPlan, j.attempts)
	case j.runIDInUse:
		return ledger.AttemptID(j.RunID, ledger.ToApply, j.attempts)
	}
	j.runIDInUse = true
	return j.RunID
}
