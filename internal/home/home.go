// Package home sees that one state has one store.
//
// Runs that use different stores miss each other's holds and crashes. So the
// first write leaves a record beside the state that says which store is its
// home, and every later call is checked against that record. The record names
// a store by an ID that the store holds, since one store has many addresses. It
// is never a reason to open a store: whoever can write it would choose where
// credentials are sent.
package home

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Stores are those that a caller has for one state. Each call to them is made
// once, so pass stores that wait out an outage.
type Stores struct {
	State statelock.State
	// Beside is the store beside the state. If it is nil, NoBeside says why.
	Beside   store.Store
	NoBeside error
	// Named is the store that the user named, or nil. For a local state it defaults to the user's directory.
	Named store.Store
	// NamedIsDir means that Named is a directory, which may vanish with its machine.
	NamedIsDir bool
}

// An Intent is what a caller will do to a state.
type Intent int

const (
	// Read is for plans, outputs and status. [Choose] then writes nothing.
	Read Intent = iota
	// Write is for applies, guarded writes, unlocks, holds and recovery.
	Write
)

// A Choice is the store to use.
type Choice struct {
	Store store.Store
	// Beside means that Store is [Stores.Beside].
	Beside bool
	// IsHome means that a write would change nothing about the choice.
	IsHome bool
	// IsFinal means that the state can have no home, and that the store is ready for writes.
	IsFinal bool
	// Unclaimed, if not nil, is why nothing stops another run from using a different store. Say it once.
	Unclaimed error
}

// Choose returns the store that holds the state's records. For a first write,
// it checks that store with [CheckConditions] and makes it the home. After that
// it costs one read, or with a named store two at once.
//
// After any error a writer must refuse, and a reader must say that holds are
// unknown. It is an [*ElsewhereError] if the home is another store, and a
// [*NoStoreError] if none is named and none can be used beside the state.
func Choose(ctx context.Context, s Stores, intent Intent) (Choice, error) {
	choose := s.chooseBeside
	if s.Named != nil {
		choose = s.chooseNamed
	}
	choice, err := choose(ctx, intent)
	if err != nil && ctx.Err() != nil {
		return Choice{}, ctx.Err() // what failed meanwhile says nothing about the stores
	}
	return choice, err
}

func (s Stores) chooseBeside(ctx context.Context, intent Intent) (Choice, error) {
	home, err := s.Home(ctx)
	if err == nil && !home.Exists() && intent == Write {
		home, err = s.claimBeside(ctx)
	}
	switch {
	case isUnusable(ctx, err):
		return Choice{}, &NoStoreError{Err: err}
	case err != nil:
		return Choice{}, err
	case home.Exists() && !home.Beside:
		return Choice{}, &ElsewhereError{Home: home}
	}
	return Choice{Store: s.Beside, Beside: true, IsHome: home.Exists()}, nil
}

func (s Stores) claimBeside(ctx context.Context) (Home, error) {
	if err := CheckConditions(ctx, s.Beside, s.State); err != nil {
		return Home{}, err
	}
	return s.claim(ctx, Home{Beside: true})
}

func (s Stores) chooseNamed(ctx context.Context, intent Intent) (Choice, error) {
	var id string
	var idErr error
	var reads sync.WaitGroup
	reads.Go(func() { id, idErr = readID(ctx, s.Named) })
	home, homeErr := s.Home(ctx)
	reads.Wait()
	if idErr != nil {
		return Choice{}, idErr
	}

	if !home.Exists() && intent == Write && !s.NamedIsDir {
		id, idErr = s.ensureID(ctx, id)
		if idErr != nil {
			return Choice{}, idErr
		}
		if homeErr == nil {
			home, homeErr = s.claim(ctx, Home{StoreID: id, Name: nameOf(s.Named)})
		}
	}
	if home.Exists() && !home.Beside && id == "" {
		// The two reads were made at once, so a first writer may have come between them.
		id, idErr = readID(ctx, s.Named)
		if idErr != nil {
			return Choice{}, idErr
		}
	}

	switch {
	case IsLocal(s.State):
		return Choice{Store: s.Named, IsHome: s.NamedIsDir || id != ""}, nil
	case isUnusable(ctx, homeErr):
		return Choice{Store: s.Named, Unclaimed: homeErr, IsFinal: errors.Is(homeErr, ErrNoPlace) && (s.NamedIsDir || id != "")}, nil
	case homeErr != nil:
		return Choice{}, homeErr
	case home.Exists() && (home.Beside || home.StoreID != id):
		return Choice{}, &ElsewhereError{Home: home, Named: nameOf(s.Named)}
	case !home.Exists() && s.NamedIsDir:
		return Choice{Store: s.Named, Unclaimed: ErrDirectory}, nil
	}
	return Choice{Store: s.Named, IsHome: home.Exists()}, nil
}

// SetHome makes s.Named the state's home, even if it is a directory, or with
// none named the store beside the state. It moves no records. from is what
// [Stores.Home] returned before they were moved, and if the home has changed
// since, the error wraps [store.ErrConflict].
func SetHome(ctx context.Context, s Stores, from Home) error {
	if s.Beside == nil {
		return s.noBeside()
	}
	to, err := s.prepare(ctx)
	if err != nil {
		return err
	}
	return s.write(ctx, to, from.version)
}

// prepare checks the store that [SetHome] is to name, and returns its record.
func (s Stores) prepare(ctx context.Context) (Home, error) {
	if s.Named == nil {
		return Home{Beside: true}, CheckConditions(ctx, s.Beside, s.State)
	}
	id, err := readID(ctx, s.Named)
	if err != nil {
		return Home{}, err
	}
	id, err = s.ensureID(ctx, id)
	return Home{StoreID: id, Name: nameOf(s.Named)}, err
}

// isUnusable reports whether err means that the place beside the state cannot
// be used. A home that is unreadable, or that a rival just wrote, may name any store, so those do not.
func isUnusable(ctx context.Context, err error) bool {
	_, unreadable := errors.AsType[*store.RecordError](err)
	return err != nil && !unreadable && !errors.Is(err, store.ErrConflict) && ctx.Err() == nil
}

// IsLocal reports whether only this machine can reach a state, so that it needs no home.
func IsLocal(state statelock.State) bool {
	return state.Backend == statelock.Local || state.Backend == "inmem"
}

func nameOf(s store.Store) string {
	if named, ok := s.(fmt.Stringer); ok {
		return named.String()
	}
	return "a program's own store"
}
