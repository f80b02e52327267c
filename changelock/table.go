package changelock

import (
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

const tableKey = "changes/locks"

var tableFormat = record.Format[table]{Kind: "change-locks", Version: 1}

// The table holds every lock in one record, so that one compare-and-swap takes
// all of a change's targets or none.
type table struct {
	// Clock counts the writes to the table.
	Clock   Generation `json:"clock"`
	Entries []entry    `json:"locks"`
	History history    `json:"history"`
}

// An entry is one change's lock on one target.
type entry struct {
	Change string    `json:"change"`
	Target Target    `json:"target"`
	Policy Policy    `json:"policy"`
	Since  time.Time `json:"since"`
	// Taken is the latest event that needed the lock.
	Taken Generation `json:"taken"`
	// Claims are the applies that took the lock and may yet give it back. There
	// are none once it rests on something that has happened, unless it is by
	// resource: see [resourceClaim].
	Claims []string `json:"claims,omitempty"`
}

// rival returns another change's lock that stands in the way of c's apply on t,
// and the addresses that do, if it is not the lock as a whole.
func (tb *table) rival(c change, t Target, r reach) (e entry, conflicts []string, found bool) {
	for _, p := range append([]part{{Target: t}}, c.due()...) {
		for _, e := range tb.Entries {
			if e.Change == c.ID || !e.Target.same(p.Target) {
				continue
			}
			if conflicts, met := r.meets(&e); met {
				return e, conflicts, true
			}
		}
		r = r.elsewhere()
	}
	return entry{}, nil, false
}

// claim takes c's locks for an apply on t, in a way that withdraw can reverse.
func (tb *table) claim(c change, id string, t Target, r reach) {
	for _, p := range c.due() {
		claim := id
		switch {
		case !r.byResource:
		case !p.Target.same(t):
			claim = resourceClaim(id, nil)
		case tb.hasRoomFor(resourceClaim(id, r.addresses)):
			claim = resourceClaim(id, r.addresses)
		}
		if e, fresh := tb.take(c.ID, p); fresh || len(e.Claims) > 0 {
			e.Claims = append(e.Claims, claim)
		}
	}
}

// withdraw takes back a claim, and removes the locks that rest on it alone.
func (tb *table) withdraw(id string) {
	isWithdrawn := func(claim string) bool { return claimID(claim) == id }
	tb.Entries = slices.DeleteFunc(tb.Entries, func(e entry) bool { return len(e.Claims) == 1 && isWithdrawn(e.Claims[0]) })
	for i, e := range tb.Entries {
		tb.Entries[i].Claims = slices.DeleteFunc(e.Claims, isWithdrawn)
	}
}

// settle records that c has been applied or merged on the touched targets, and
// leaves it with the locks that it is due. What has happened cannot be refused,
// so it may become their second owner, but not that of a target it has only planned.
func (tb *table) settle(c change, scope Scope, touched ...part) {
	for _, p := range touched {
		tb.History.add(p.Target, event{Change: c.ID, At: tb.Clock})
	}
	for _, p := range c.due() {
		owners := tb.owners(p.Target)
		isTouched := slices.ContainsFunc(touched, p.sameTarget)
		if len(owners) > 0 && !slices.Contains(owners, c.ID) && !isTouched {
			continue
		}
		e, fresh := tb.take(c.ID, p)
		addresses, byResource := e.addresses()
		if fresh {
			byResource = scope == ScopeResource && !isTouched
		}
		// Nobody knows which resources a merge alters until it is applied.
		e.Claims = nil
		if byResource && (p.Applied || !c.Merged) {
			e.Claims = []string{resourceClaim(settledClaim, addresses)}
		}
	}
	tb.release(c.ID, tb.Clock-1)
}

func (tb *table) owners(t Target) (ids []string) {
	for _, e := range tb.Entries {
		if e.Target.same(t) {
			ids = append(ids, e.Change)
		}
	}
	return ids
}

func (tb *table) take(id string, p part) (e *entry, fresh bool) {
	i := slices.IndexFunc(tb.Entries, func(e entry) bool { return e.Change == id && e.Target.same(p.Target) })
	fresh = i < 0
	if fresh {
		i = len(tb.Entries)
		tb.Entries = append(tb.Entries, entry{Change: id, Since: time.Now().UTC()})
	}
	e = &tb.Entries[i]
	e.Target, e.Policy, e.Taken = p.Target, p.Policy, tb.Clock
	return e, fresh
}

// release removes and returns a change's locks that no event after asOf needed.
func (tb *table) release(id string, asOf Generation) (released []entry) {
	tb.Entries = slices.DeleteFunc(tb.Entries, func(e entry) bool {
		old := e.Change == id && e.Taken <= asOf
		if old {
			released = append(released, e)
		}
		return old
	})
	return released
}
