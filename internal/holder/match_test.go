package holder_test

import (
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMatch(t *testing.T) {
	start := time.Date(2026, 1, 2, 3, 4, 5, 500_000_000, time.UTC)
	at := start.Add
	type scene struct {
		lock   statelock.Lock
		a      ledger.Attempt
		heldAt time.Time
	}
	edit := func(s *scene, command string, operation statelock.Operation) {
		s.a.Edit = true
		s.a.Command = command
		s.lock.Operation = operation
	}
	for _, c := range []struct {
		name   string
		change func(*scene)
		want   holder.Answer
	}{
		{"the fields fit, and nothing shows that it had the lock", func(*scene) {}, holder.Maybe},
		{"the record has its ID", func(s *scene) { s.a.LockID, s.lock.Who = "lock", "other@host" }, holder.Yes},
		{"the record has another ID", func(s *scene) { s.a.LockID = "earlier" }, holder.No},
		{"another operation", func(s *scene) { s.lock.Operation = statelock.OperationPlan }, holder.No},
		{"another user", func(s *scene) { s.lock.Who = "other@host" }, holder.No},
		{"another user, behind a wrapper", func(s *scene) { s.lock.Who, s.a.OutOfSight = "root@container", true }, holder.Maybe},
		{"a name that the server wrote", func(s *scene) { s.lock.Who = "gitlab-user" }, holder.Maybe},
		{"no time", func(s *scene) { s.lock.Created, s.a.LockedBy = time.Time{}, at(2*time.Second) }, holder.Maybe},
		{"older than the attempt", func(s *scene) { s.lock.Created = at(-time.Second) }, holder.No},
		{"older only by rounding", func(s *scene) { s.lock.Created, s.a.LockedBy = start.Truncate(time.Second), at(time.Second) }, holder.Maybe},
		{"made after it finished", func(s *scene) { s.a.Finished = at(time.Millisecond) }, holder.No},
		{"made long after its last heartbeat", func(s *scene) { s.lock.Created = at(time.Hour) }, holder.No},
		{"made just before it had the lock", func(s *scene) { s.a.LockedBy = at(2 * time.Second) }, holder.Yes},
		{"made long before it had the lock", func(s *scene) { s.a.LockedBy = at(time.Minute) }, holder.Maybe},
		{"made after it had the lock", func(s *scene) { s.a.LockedBy = at(time.Millisecond) }, holder.Maybe},
		{"read while it worked, after a wait", func(s *scene) { s.a.LockedBy, s.heldAt = at(time.Minute), at(time.Hour) }, holder.Yes},
		{"stolen while it worked", func(s *scene) { s.a.LockedBy, s.heldAt = at(time.Millisecond), at(time.Hour) }, holder.Maybe},
		{"only an ID", func(s *scene) { s.lock = statelock.Lock{ID: "lock"} }, holder.Maybe},
		{"only an ID, read at once", func(s *scene) { s.lock.Operation, s.a.LockedBy, s.heldAt = "", start, at(time.Second) }, holder.Yes},
		{"only an ID, read late", func(s *scene) { s.lock.Operation, s.a.LockedBy, s.heldAt = "", start, at(time.Minute) }, holder.Maybe},
		{"an edit's own command", func(s *scene) { edit(s, "state rm", "state-rm") }, holder.Yes},
		{"an edit's other command", func(s *scene) { edit(s, "state rm", "state-mv") }, holder.No},
		{"an edit, and a bare apply", func(s *scene) { edit(s, "state rm", statelock.OperationApply) }, holder.No},
		{"an edit whose Terraform was not found", func(s *scene) { edit(s, "", "state-rm") }, holder.Maybe},
		{"an edit, and an operation that is not known", func(s *scene) { edit(s, "import", "init") }, holder.Maybe},
	} {
		s := scene{
			lock: statelock.Lock{ID: "lock", Operation: statelock.OperationApply, Who: "ci@runner", Created: at(time.Second)},
			a:    ledger.Attempt{Run: liveness.Run{Started: start}, Operation: statelock.OperationApply, Who: "ci@runner", Beat: at(time.Minute)},
		}
		c.change(&s)
		if got := holder.Match(&s.lock, s.a, s.heldAt); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}
