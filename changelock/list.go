package changelock

import (
	"context"
	"encoding/json"
	"time"
)

// A Lock is one change's ownership of one target.
type Lock struct {
	// Change is the ID of the owner.
	Change string    `json:"change"`
	Status Status    `json:"status"`
	Target Target    `json:"target"`
	Policy Policy    `json:"policy"`
	Since  time.Time `json:"since"`
	// Resources is nil for a lock on the whole state.
	Resources *Resources `json:"resources,omitempty"`
}

// Resources are what a lock by resource covers.
type Resources struct {
	// Addresses are sorted. There are none on a target where the change has altered nothing.
	Addresses []string `json:"addresses"`
}

// Age returns how long the lock has been held. It says nothing about liveness.
func (l Lock) Age() time.Duration { return max(0, time.Since(l.Since)) }

// MarshalJSON adds the age, as age_seconds.
func (l Lock) MarshalJSON() ([]byte, error) {
	type fields Lock
	return json.Marshal(struct {
		fields
		AgeSeconds int64 `json:"age_seconds"`
	}{fields(l), int64(l.Age().Seconds())})
}

// List returns every lock, the longest held first.
func (l *Locks) List(ctx context.Context) ([]Lock, error) {
	tb, err := l.readTable(ctx)
	if err != nil {
		return nil, err
	}
	locks := make([]Lock, 0, len(tb.Entries))
	owners := map[string]change{}
	for _, e := range tb.Entries {
		if _, known := owners[e.Change]; !known {
			owners[e.Change], err = l.readChange(ctx, e.Change)
			if err != nil {
				return nil, err
			}
		}
		locks = append(locks, e.describe(owners[e.Change]))
	}
	return locks, nil
}

func (e entry) describe(owner change) Lock {
	lock := Lock{Change: e.Change, Status: owner.status(), Target: e.Target, Policy: e.Policy, Since: e.Since}
	if addresses, byResource := e.addresses(); byResource {
		lock.Resources = &Resources{Addresses: addresses}
	}
	return lock
}
