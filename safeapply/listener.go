package safeapply

import (
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// A listener turns what a wait and an attempt report into events.
type listener struct {
	*reporter
	call *call
}

func (l listener) Queued(ctx context.Context, ahead int, first string) {
	usual, _ := l.call.session.Usual(ctx) // a job has read it already
	l.movedUp()
	// The run ahead may be dead, or take far longer than usual, so the text gives no estimate.
	place := &QueuePlace{Ahead: ahead, ExpectedWait: time.Duration(ahead) * usual.Typical}
	l.announce(Event{Type: EventQueued, Queue: place}, fmt.Sprintf("Queued with %d ahead; it is the turn of %s.", ahead, first))
}

func (l listener) Waiting(ctx context.Context, f *holder.Finding) {
	status := l.call.statusOf(ctx, f)
	l.call.addProgress(ctx, status, f)
	l.announce(Event{Type: EventWaiting, Status: status}, "Waiting: "+status.String()+".")
}

func (l listener) Reclaimed(ctx context.Context, f *holder.Finding) {
	l.announce(Event{Type: EventReclaimed, Status: l.call.statusOf(ctx, f)}, "Removed the lock of "+holder.Describe(f.Lock)+", which is dead.")
}

func (l listener) Attempting(operation statelock.Operation) {
	if operation == statelock.OperationApply {
		l.enter(PhaseApplying)
	} else {
		l.enter(PhasePlanning)
	}
}

func (l listener) Retrying() { l.enter(PhaseWaiting) }

func (l listener) Relay(m *tfmsg.Message) {
	l.reporter.Relay(m)
	if dropIn := bridge.To(l.call.runner).DropIn; dropIn != nil {
		dropIn.Message(m)
	}
}

func (l listener) LockLost(successor *statelock.Lock) {
	text := "LOCK LOST: this apply's lock was removed while it ran"
	if successor != nil {
		text += ", and now belongs to " + holder.Describe(successor)
	}
	l.announce(Event{Type: EventLockLost}, text+". Two writers can overwrite each other's state. Further applies are put on hold.")
}
