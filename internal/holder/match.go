package holder

import (
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// An Answer says whether an attempt took a lock.
type Answer int

// The answers.
const (
	No Answer = iota
	Maybe
	Yes
)

// lockWindow is the longest that a Terraform which did not wait takes from
// asking for its lock to showing that it has it.
const lockWindow = 2 * time.Second

// Match says whether the attempt took the lock. It is the only code that does.
//
// Terraform never says which lock is its own. So unless the record has the lock's ID,
// Match goes by user, operation and time, which another Terraform under the same
// name can share. Before acting on such a Yes, ask [Judge.AnotherMayHold].
//
// heldAt, if it is not zero, is when the lock was read while the attempt's Terraform
// was known to be at work. That makes it the attempt's lock, unless it was stolen.
func Match(lock *statelock.Lock, a ledger.Attempt, heldAt time.Time) Answer {
	wasHeld := !heldAt.IsZero()
	sameName := lock.Who == a.Who
	switch {
	case a.LockID != "" && a.LockID == lock.ID:
		return Yes
	case a.LockID != "":
		return No

	// GitLab keeps only the ID, so all that there is to go by is that nobody had time to steal it.
	case lock.Operation == "" && wasHeld && heldAt.Sub(a.LockedBy) < lockWindow:
		return Yes
	case lock.Operation == "":
		return Maybe

	case !couldLockFor(a, lock.Operation):
		return No
	// A Terraform that was not found here may run as another user, or in a container with another name.
	case !sameName && strings.Contains(lock.Who, "@") && !a.OutOfSight:
		return No
	case lock.Created.IsZero():
		return Maybe
	// Times compare only under one name, which stands for one clock. Some servers drop fractions of a second.
	case sameName && (lock.Created.Before(a.Started.Truncate(time.Second)) || lock.Created.After(lastAlive(a))):
		return No
	case !lock.Created.After(a.Started):
		return Maybe

	case a.Edit && sameName && lockers.Takes(a.Command, lock.Operation):
		return Yes
	// Terraform's messages, from which LockedBy comes, cut their times to microseconds.
	case lock.Created.Truncate(time.Microsecond).After(a.LockedBy):
		return Maybe
	case wasHeld && (sameName || a.OutOfSight), sameName && a.LockedBy.Sub(lock.Created) < lockWindow:
		return Yes
	}
	return Maybe
}

func couldLockFor(a ledger.Attempt, operation statelock.Operation) bool {
	switch {
	case !a.Edit:
		return operation == a.Operation
	case a.Command == "":
		return operation != statelock.OperationInspect
	}
	return lockers.CouldTake(a.Command, operation)
}

// lastAlive is the latest time at which the attempt can have started a Terraform, by its record.
func lastAlive(a ledger.Attempt) time.Time {
	if !a.Finished.IsZero() {
		return a.Finished
	}
	last := a.LastBeat()
	if a.LockedBy.After(last) {
		last = a.LockedBy
	}
	return last.Add(liveness.HeartbeatInterval)
}

// MayWrite reports whether a lock's holder could have changed anything.
func MayWrite(lock *statelock.Lock) bool {
	return lock.Operation != statelock.OperationPlan && lock.Operation != statelock.OperationInspect
}
