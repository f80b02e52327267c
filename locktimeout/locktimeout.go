// Package locktimeout turns the measured durations of past applies into a lock
// timeout, and into an estimate of how long a running apply has left.
//
// A timeout only says how long to wait before giving up. That a holder has
// outlasted it is no evidence that the holder is dead, and no reason to remove
// its lock.
package locktimeout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Options shape a recommendation. Zero fields take their defaults.
type Options struct {
	// Multiplier scales the longest apply. It is from 1 to 100, and 1.5 by default.
	Multiplier float64
	// Floor is the shortest timeout. The default is 10 minutes, or Ceiling if that is lower.
	Floor time.Duration
	// Ceiling is the longest timeout. The default is none.
	Ceiling time.Duration
	// Default is the timeout until an apply has run to its end. It is 2 hours by default.
	Default time.Duration
}

// A History records apply durations per state. It is safe for concurrent use,
// also by processes that share the store.
type History struct {
	store store.Store
	opts  Options
	// lastRead saves Record a read, since a run asks for a recommendation first.
	lastRead atomic.Pointer[reading]
}

type reading struct {
	key string
	record.Copy[durations]
}

// New returns the history kept in s. opts may be nil.
func New(s store.Store, opts *Options) (*History, error) {
	o := *cmp.Or(opts, &Options{})
	o.Multiplier = cmp.Or(o.Multiplier, 1.5)
	o.Default = cmp.Or(o.Default, 2*time.Hour)
	o.Floor = cmp.Or(o.Floor, min(10*time.Minute, cmp.Or(o.Ceiling, 10*time.Minute)))
	switch {
	case s == nil:
		return nil, errors.New("a history of applies needs a store")
	case !(o.Multiplier >= 1 && o.Multiplier <= 100):
		return nil, fmt.Errorf("the lock timeout's multiplier is %v; give one from 1 to 100", o.Multiplier)
	case o.Floor < 0 || o.Ceiling < 0 || o.Default < 0:
		return nil, errors.New("the lock timeout's floor, ceiling and default cannot be negative")
	case o.Ceiling > 0 && o.Ceiling < o.Floor:
		return nil, fmt.Errorf("the lock timeout's ceiling, %s, is below its floor, %s", o.Ceiling, o.Floor)
	}
	return &History{store: s, opts: o}, nil
}

// A Sample is how long one apply held the lock, not counting its wait for it.
type Sample struct {
	// Duration is above zero and at most 30 days.
	Duration time.Duration
	// LowerBound marks an apply that failed or was interrupted, and so might have run longer.
	LowerBound bool
	// Ended is when the apply ended. The default, and the latest, is now.
	// It must be within the last year.
	Ended time.Time
}

const maxDuration = 30 * 24 * time.Hour

// Record adds a sample to the history of state. Samples count for about a year.
func (h *History) Record(ctx context.Context, state statelock.State, s Sample) error {
	if s.Duration <= 0 || s.Duration > maxDuration {
		return fmt.Errorf("cannot record an apply of %s: give a duration above zero and up to 30 days", s.Duration)
	}
	now := time.Now()
	if s.Ended.IsZero() || s.Ended.After(now) {
		s.Ended = now
	}
	if expired(s.Ended, now) {
		return fmt.Errorf("cannot record an apply that ended on %s: the history covers only the last year", s.Ended.Format(time.DateOnly))
	}
	var guess *record.Copy[durations]
	if last := h.lastRead.Swap(nil); last != nil && last.key == key(state) {
		guess = &last.Copy
	}
	_, err := historyFormat.UpdateFrom(ctx, h.store, key(state), guess, func(d *durations) error {
		d.add(sample{Duration: s.Duration, LowerBound: s.LowerBound, Ended: s.Ended.UTC()})
		d.expire(now)
		return nil
	})
	return err
}

// Import adds to the history of state that of source, which is kept in from. Repeating it changes nothing.
func (h *History) Import(ctx context.Context, state statelock.State, from store.Store, source statelock.State) error {
	other, version, err := historyFormat.Get(ctx, from, key(source))
	if err != nil || version == store.Absent {
		return err
	}
	_, err = historyFormat.Update(ctx, h.store, key(state), func(d *durations) error {
		d.merge(other)
		return nil
	})
	return err
}

// Recommend returns the timeout for waiting behind one apply on state.
func (h *History) Recommend(ctx context.Context, state statelock.State) (Recommendation, error) {
	d, version, err := historyFormat.Get(ctx, h.store, key(state))
	if err != nil {
		return Recommendation{}, err
	}
	d.expire(time.Now())
	r := recommend(d, h.opts)
	h.lastRead.Store(&reading{key(state), record.Copy[durations]{Value: d, Version: version}})
	return r, nil
}

func key(state statelock.State) string { return "history/" + state.Key() }
