package ledger

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// This file is for readers that have a store, and do not know what states it has.

// listTimeout bounds the listing of one area for every state.
const listTimeout = 5 * time.Minute

// A Listing is the keys that one state had when its store was listed, by area.
type Listing struct {
	StateKey string
	keys     map[string][]string
}

// List finds every state that has a record in s, sorted by key. Its cost does not grow with archived history.
func List(ctx context.Context, s store.Store) ([]Listing, error) {
	return list(ctx, s, openArea, runArea, auditArea, deployedName, "holds", "archive", "history", "queue", "home")
}

func list(ctx context.Context, s store.Store, areas ...string) ([]Listing, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var mu sync.Mutex
	found := map[string]Listing{}
	err := forEach(ctx, areas, func(ctx context.Context, _ int, area string) error {
		keys, err := s.List(ctx, area)
		if err != nil {
			return fmt.Errorf("listing %s in the store: %w", area, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			stateKey, _, _ := strings.Cut(strings.TrimPrefix(key, area+"/"), "/")
			if _, err := hex.DecodeString(stateKey); err != nil || len(stateKey) != len(statelock.State{}.Key()) {
				continue
			}
			if found[stateKey].keys == nil {
				found[stateKey] = Listing{StateKey: stateKey, keys: map[string][]string{}}
			}
			found[stateKey].keys[area] = append(found[stateKey].keys[area], key)
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(found), func(a, b Listing) int { return strings.Compare(a.StateKey, b.StateKey) }), err
}

// Has reports whether the state had a record in an area.
func (x Listing) Has(area string) bool { return len(x.keys[area]) > 0 }

// At returns the ledger under a state's key. named may be zero, or name the state by another key.
func At(s store.Store, stateKey string, named locator.Locator) *Ledger {
	l := New(s, named.State)
	l.stateKey = stateKey
	return l
}

// Locator returns how to reach the state. It is zero unless the ledger came from [Of].
func (l *Ledger) Locator() locator.Locator { return l.locator }

// ListedAttempts returns the listed attempts that are still open.
func (l *Ledger) ListedAttempts(ctx context.Context, x Listing) ([]Attempt, error) {
	return attemptFormat.Each(ctx, l.store, x.keys[openArea])
}

// ListedRuns returns the listed runs that began after since and have not ended, oldest first.
func (l *Ledger) ListedRuns(ctx context.Context, x Listing, since time.Time) ([]Run, error) {
	oldest := record.IDAt(since, [6]byte{})
	runs, err := runFormat.Each(ctx, l.store, slices.DeleteFunc(x.runKeys(), func(key string) bool { return path.Base(key) < oldest }))
	runs = slices.DeleteFunc(runs, func(run Run) bool { return !run.Finished.IsZero() })
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i], err = l.withLatestBeat(ctx, runs[i])
	}
	return slices.DeleteFunc(runs, func(run Run) bool { return !run.Finished.IsZero() }), err
}

// runKeys are oldest first.
func (x Listing) runKeys() []string {
	keys := withoutRequests(x.keys[runArea])
	slices.SortFunc(keys, func(a, b string) int { return strings.Compare(path.Base(a), path.Base(b)) })
	return keys
}

// FindLocator looks through the records for one that names the state, and returns zero if none does.
// Earlier releases named it only in a run's plan and in the audit trail.
func (l *Ledger) FindLocator(ctx context.Context, x Listing) (locator.Locator, error) {
	if x.Has("archive") {
		if index, err := l.readIndex(ctx); err != nil || !index.Locator.IsZero() {
			return index.Locator, err
		}
	}
	for _, key := range slices.Backward(x.runKeys()) {
		run, _, err := runFormat.Get(ctx, l.store, key)
		if named := run.names(); err != nil || !named.IsZero() {
			return named, err
		}
	}
	if !x.Has(auditArea) {
		return locator.Locator{}, nil
	}
	entry, _, err := auditFormat.Get(ctx, l.store, x.keys[auditArea][0])
	return locator.Locator{State: entry.State}, err
}

func (run Run) names() locator.Locator {
	named := run.Locator
	if named.IsZero() {
		_ = json.Unmarshal(run.Plan, &named) // a plan has the state under the same name, and it may have none
	}
	return named
}

// FindRun returns the ledger that has a run, or nil if none in s does.
func FindRun(ctx context.Context, s store.Store, id string) (*Ledger, error) {
	// In the order in which a record moves, so that it cannot be missed.
	open, err := list(ctx, s, runArea)
	if err != nil {
		return nil, err
	}
	for _, x := range open {
		if slices.ContainsFunc(x.keys[runArea], func(key string) bool { return path.Base(key) == id }) {
			return withRun(ctx, s, x.StateKey, id)
		}
	}
	archives, err := list(ctx, s, "archive")
	if err != nil {
		return nil, err
	}
	has := make([]bool, len(archives))
	errs := make([]error, len(archives)) // another state's damage must not hide the run
	_ = forEach(ctx, archives, func(ctx context.Context, i int, x Listing) error {
		index, err := At(s, x.StateKey, locator.Locator{}).readIndex(ctx)
		has[i] = index.keeps(runName(ToApply, id)) || index.keeps(runName(ToPlan, id))
		errs[i] = err
		return nil
	})
	if i := slices.Index(has, true); i >= 0 {
		return withRun(ctx, s, archives[i].StateKey, id)
	}
	return nil, cmp.Or(errs...)
}

func withRun(ctx context.Context, s store.Store, stateKey, id string) (*Ledger, error) {
	run, err := At(s, stateKey, locator.Locator{}).Run(ctx, id)
	if err != nil {
		return nil, err
	}
	return At(s, stateKey, run.names()), nil
}
