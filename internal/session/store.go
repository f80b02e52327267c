package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// ErrNoStore means that the store with the state's records cannot be used.
var ErrNoStore = errors.New("the state's records cannot be reached")

// A noStoreError has its cause's words, which say what to do.
type noStoreError struct{ error }

func (e noStoreError) Unwrap() []error { return []error{e.error, ErrNoStore} }

// Stores say where a state's records may be.
type Stores struct {
	// Named is the store that the user chose, or nil.
	Named store.Store
	// Beside opens the store beside a state. It may be nil.
	Beside func(context.Context, *statelock.Backend) (store.Store, error)
	// NoDefault, if set, is why the user's directory may not serve a local state.
	NoDefault error
	// Timeout is how long an outage is ridden out.
	Timeout time.Duration
}

var errNotLinked = fmt.Errorf("safeapply.New has %w, as auto.Open has on s3, gcs, azurerm and pg", home.ErrNoPlace)

// openStores finds the store that has the state's records, and writes nothing of its own.
// It returns the store without retries.
func (s *Session) openStores(ctx context.Context, from Stores) (store.Store, error) {
	named, err := from.namedFor(s.State)
	if err != nil {
		return nil, err
	}
	s.stores = home.Stores{State: s.State, NoBeside: errNotLinked}
	if named != nil {
		s.stores.Named = s.withRetries(named)
		_, s.stores.NamedIsDir = named.(*store.Dir)
	}
	if from.Beside != nil {
		s.beside, s.stores.NoBeside = from.Beside(ctx, s.Backend)
	}
	if s.beside != nil {
		s.stores.Beside = s.withRetries(s.beside)
	}

	s.choice, err = home.Choose(ctx, s.stores, home.Read)
	if err != nil {
		return nil, err
	}
	s.Ledger, err = s.ledgerIn(s.choice.Store, named, s.choice.Beside)
	if err != nil {
		return nil, err
	}
	if s.choice.Beside {
		return s.beside, s.carryOver(ctx)
	}
	return named, s.carryOver(ctx)
}

func (from Stores) namedFor(state statelock.State) (store.Store, error) {
	switch {
	case from.Named != nil, !home.IsLocal(state):
		return from.Named, nil
	case from.NoDefault != nil:
		return nil, from.NoDefault
	}
	return store.Default()
}

func (s *Session) withRetries(records store.Store) *retry.Store {
	return retry.New(records, s.StoreTimeout, func(err error) {
		s.Warn("The store is failing, and is tried again for %s: %v", plain.Duration(s.StoreTimeout), err)
	})
}

// useStore builds all that rests on the store. With none, a call that only reads or plans can
// still go on, so it gets an empty one that nobody else sees.
func (s *Session) useStore(ctx context.Context, config Config) {
	var err error
	if !config.WithoutRecords {
		s.given, err = s.openStores(ctx, config.Stores)
	}
	if err != nil {
		s.NoStore = noStoreError{err}
	}
	if err != nil || config.WithoutRecords {
		s.given = memstore.New()
		s.choice = home.Choice{Store: s.given}
		s.StoreName = "no store"
		s.Ledger = ledger.Of(s.given, s.Backend)
	} else {
		s.StoreName = fmt.Sprint(s.choice.Store)
	}
	s.Store = s.choice.Store
	s.Beside = s.choice.Beside
	s.LocalDir = LocalDir(s.given)
}

// Claim must come before any write. It makes the session's store the state's home, unless
// the state has one. unclaimed, if not nil, is why another run could still use a different store.
func (s *Session) Claim(ctx context.Context) (unclaimed, err error) {
	if s.NoStore != nil {
		return nil, s.NoStore
	}
	if s.LocalDir != "" {
		_ = s.Ledger.SendUnsent(ctx, s.LocalDir) // a record that stays open is found as a hold
	}
	if s.choice.IsHome {
		return nil, nil
	}
	choice := s.choice
	if !choice.IsFinal {
		choice, err = home.Choose(ctx, s.stores, home.Write)
	}
	if err != nil {
		return nil, noStoreError{err}
	}
	s.choice.IsHome = choice.Unclaimed == nil || choice.IsFinal
	return choice.Unclaimed, s.carryOver(ctx)
}

// carryOver brings along what this user's directory has on a remote state. Earlier
// releases kept its records there, and nothing that blocked applies may stop blocking.
func (s *Session) carryOver(ctx context.Context) error {
	dir, err := userDir(s.given)
	if err != nil || home.IsLocal(s.State) || dir.String() == fmt.Sprint(s.choice.Store) {
		return nil //nolint:nilerr // a user with no such directory has nothing in it
	}
	// Until the state has a home, its records may yet be wanted in another store.
	_, err = ledger.CarryOver(ctx, ledger.Of(dir, s.Backend), s.Ledger, combine, s.choice.IsHome)
	if err != nil {
		return fmt.Errorf("carrying this state's records over from %s: %w", dir, err)
	}
	return nil
}

// combine is a [ledger.Combine]. Of recovery's records, the destination's stand.
func combine(name string, from, to []byte) ([]byte, error) {
	if name == "deployed" {
		return deployed.MergeEncoded(from, to)
	}
	return to, nil
}

// userDir returns this user's default store, which a store made for tests keeps them away from.
func userDir(given store.Store) (*store.Dir, error) {
	if fake, ok := given.(interface{ LocalDir() string }); ok {
		return store.NewDir(fake.LocalDir())
	}
	return store.Default()
}

// LocalDir returns the store itself if it is a directory, and otherwise the default store's, if there is one.
func LocalDir(s store.Store) string {
	if dir, isDir := s.(*store.Dir); isDir {
		return dir.Path()
	}
	if dir, err := userDir(s); err == nil {
		return dir.Path()
	}
	return ""
}

// KeepStore leaves the store open past [Session.Close], and returns what closes it.
func (s *Session) KeepStore() func() {
	closer, ok := s.beside.(io.Closer)
	s.beside = nil
	return func() {
		if ok {
			_ = closer.Close()
		}
	}
}

// LedgerWithoutRetries returns a ledger whose calls get one try each, for background
// work that repeats anyway. onOutage is told when an outage begins.
func (s *Session) LedgerWithoutRetries(onOutage func(error)) *ledger.Ledger {
	return s.Ledger.WithStore(retry.New(s.given, 0, onOutage))
}

// SharedStoreName returns the store's name if other machines can reach it, and otherwise "".
func (s *Session) SharedStoreName() string {
	_, isDir := s.given.(*store.Dir)
	_, isNamed := s.given.(fmt.Stringer)
	if isDir || !isNamed {
		return ""
	}
	return s.StoreName
}
