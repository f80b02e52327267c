package attempt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// observed is what was seen of a command that has ended, apart from its messages.
type observed struct {
	took      time.Duration
	cancelled bool
	// withdrawn is set if we interrupted Terraform before it had the lock.
	withdrawn *withdrawal
	lock      lockReport
	// incident is true if state versions were being saved.
	incident bool
	unsaved  unsavedState
}

// A withdrawal is why an attempt gave up before it had the lock: someone else has it, or a hold appeared.
type withdrawal struct {
	winner *wait.Blocker
	holds  []ledger.Hold
}

// whyNotLocked says why Terraform never got the lock, if someone else had it or a hold appeared.
func (seen observed) whyNotLocked(end outcome.Ending) (*lostRace, error) {
	switch {
	case seen.cancelled:
	case seen.withdrawn != nil && seen.withdrawn.winner == nil:
		return nil, &holder.HeldError{Holds: seen.withdrawn.holds}
	case seen.withdrawn != nil:
		return &lostRace{winner: seen.withdrawn.winner, waited: seen.took}, nil
	case end.Acquiring != nil && end.Acquiring.Kind == statelock.Contention:
		return &lostRace{winner: wait.ForLock(end.Acquiring.Lock), waited: seen.took}, nil
	}
	return nil, nil
}

// watch runs the command to its end, and meanwhile follows its messages, its
// lock and the state's holds. An error means that it never started.
func (a *attempt) watch(ctx context.Context, command func(context.Context, tfcli.Watcher) error) (seen observed, err error) {
	watching := context.WithoutCancel(ctx) // an interrupted Terraform can run on for long
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)

	var withdrawn atomic.Pointer[withdrawal]
	withdraw := func(why withdrawal) {
		if !a.hadLock() {
			withdrawn.CompareAndSwap(nil, &why)
			interrupt(process.ErrWithdrawn)
		}
	}
	lost := make(chan struct{})
	lose := func(successor *statelock.Lock) {
		a.Listener.LockLost(successor)
		if a.InterruptOnLockLoss {
			interrupt(process.ErrWithdrawn)
		}
		close(lost)
	}

	a.spawned = time.Now()
	stopHoldWatch := background.Start(watching, func(ctx context.Context) { seen.incident = a.watchHolds(ctx, withdraw, lost) })
	defer stopHoldWatch() // in case the command panics
	stopLockWatch := background.Start(watching, func(ctx context.Context) { seen.lock = a.watchLock(ctx, withdraw, lose) })
	defer stopLockWatch()

	encrypted := sync.OnceValue(a.Terraform.MayEncryptState)
	hear := func(m *tfmsg.Message) { a.hear(m, encrypted) }
	ended := sync.OnceFunc(func() {
		seen.took = time.Since(a.spawned)
		stopLockWatch()
		stopHoldWatch()
	})
	err = command(ctx, tfcli.Watcher{
		UserAgent: liveness.UserAgent(a.id), Identified: a.identified, Message: hear, Withheld: a.foresee, Ended: ended, Warn: a.Listener.Warn,
	})
	a.watchEnded = true
	ended()
	seen.withdrawn = withdrawn.Load()
	return seen, err
}

// identified records Terraform's process. An edit may start several, one after another.
func (a *attempt) identified(m proc.Member) {
	isHere := m.SharesOurName()
	command := lockers.Command(m.Args())
	a.record.Update(func(rec *ledger.Attempt) {
		rec.Terraform = liveness.ProcessID(m.ID)
		rec.ProcessGroup = 0
		if m.Group != m.PID {
			rec.ProcessGroup = m.Group
		}
		if isHere {
			rec.OutOfSight = false
			rec.Origin = a.Origin
		}
		if a.isEdit {
			rec.Command = command
			rec.LockID = ""
		}
	})
	a.noteStart()
}

var journalSteps = map[tfmsg.MessageType]ledger.Step{
	tfmsg.TypeApplyStart:     ledger.Started,
	tfmsg.TypeProvisionStart: ledger.Provisioning,
	tfmsg.TypeApplyComplete:  ledger.Completed,
	tfmsg.TypeApplyErrored:   ledger.Errored,
	tfmsg.TypeActionStart:    ledger.Started,
	tfmsg.TypeActionComplete: ledger.Completed,
	tfmsg.TypeActionErrored:  ledger.Errored,
}

// hear journals a step with its secrets masked. Recovery needs them exact, but none may be stored of a state that OpenTofu encrypts.
func (a *attempt) hear(m *tfmsg.Message, encrypted func() bool) {
	a.mu.Lock()
	a.fold.Add(m)
	a.mu.Unlock()
	a.noteStart()
	step, isStep := journalSteps[m.Type]
	if isStep && a.writes && !m.Stderr && (outcome.ChangesObject(m) || step == ledger.Provisioning) {
		entry := ledger.Entry{Time: m.Time.UTC(), Step: step, Address: m.Address, Action: string(m.Action), ID: m.ID}
		if exact := ledger.Name(m.Exact); exact != (ledger.Name{Address: m.Address, ID: m.ID}) {
			entry.Masked = true
			if !encrypted() {
				entry.Exact = a.record.KeepExact(exact)
			}
		}
		a.record.Append(entry)
	}
	a.Listener.Relay(m)
	if c := m.Counts; c != nil && c.FailedActions > 0 {
		a.Listener.Warn("%d of %d actions failed. The apply went on, as their on_failure asks.", c.FailedActions, c.Invoke)
	}
}

func (a *attempt) foresee(m *tfmsg.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fold.Foresee(m)
}

func (a *attempt) lockWindow() outcome.LockWindow {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.fold.LockWindow()
}

// hadLock reports whether Terraform has printed something that shows it to have the lock.
func (a *attempt) hadLock() bool { return !a.lockWindow().Since.IsZero() }
