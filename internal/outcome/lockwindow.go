package outcome

import (
	"time"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// LockWindow returns what the stream shows about the lock so far.
func (f *Fold) LockWindow() LockWindow { return f.window }

// Foresee is told early of a message that [Fold.Add] gets late, since what it shows of the lock cannot wait.
func (f *Fold) Foresee(m *tfmsg.Message) { f.window.add(m) }

// A LockWindow is what the stream shows of Terraform holding the lock. Nothing
// announces that, but some messages are only printed while it does.
type LockWindow struct {
	// Contended is true once Terraform says that the lock is slow in coming.
	Contended bool
	// Since is a time by which Terraform had the lock, and Until one at which it still had it.
	Since, Until time.Time
	// Closing is true once it has printed its summary or an error, and is about to unlock or has.
	Closing bool
	// Starts counts the resources that it has begun work on.
	Starts int
	// LastEnd is when it last finished with one, which is when it may save its state.
	LastEnd time.Time
	// inFlight numbers those that it is still working on.
	inFlight map[string]int
}

func (t *LockWindow) add(m *tfmsg.Message) {
	switch m.Type {
	case tfmsg.TypeApplyStart, tfmsg.TypeRefreshStart, tfmsg.TypeActionStart:
		t.Starts++
		if t.inFlight == nil {
			t.inFlight = map[string]int{}
		}
		t.inFlight[m.Exact.Address] = t.Starts
	case tfmsg.TypeApplyComplete, tfmsg.TypeRefreshComplete, tfmsg.TypeApplyErrored,
		tfmsg.TypeActionComplete, tfmsg.TypeActionErrored:
		t.LastEnd = m.Time
		delete(t.inFlight, m.Exact.Address)
	case tfmsg.TypePlannedChange, tfmsg.TypePlannedAction, tfmsg.TypeDrift, tfmsg.TypeApplyProgress, tfmsg.TypeActionProgress:
	case tfmsg.TypeChangeSummary:
		t.Closing = true
		if m.Counts == nil || m.Counts.Operation != "plan" { // an apply has unlocked by now
			t.Since = firstSet(t.Since, m.Time)
			return
		}
	default:
		t.Contended = t.Contended || m.Type == tfmsg.TypeLockWait
		// Errors come last, and a failed refresh has no other end. After two interrupts it unlocks without waiting.
		if m.Diagnostic != nil && m.Diagnostic.IsError || m.Interrupts() > 1 {
			t.Closing = true
		}
		return
	}
	t.Since = firstSet(t.Since, m.Time)
	t.Until = m.Time
}

func firstSet(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	return a
}

// InFlightSince reports whether one of the first n resources to start is still in progress.
func (f *Fold) InFlightSince(n int) bool {
	for _, start := range f.window.inFlight {
		if start <= n {
			return true
		}
	}
	return false
}
