// Package site is one state, identified once. A call that keeps its Session cannot
// be moved to another state by anything that happens in the directory meanwhile.
package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

const inspectTimeout = 30 * time.Second

// Config says what a [Session] is made of.
type Config struct {
	// Terraform is nil if there is no checkout.
	Terraform *tfcli.CLI
	Backend   *statelock.Backend
	Store     store.Store
	// StorePatience is how long an outage is ridden out, and Warn is told of one.
	StorePatience time.Duration
	Warn          func(format string, args ...any)
	// Inspector may be nil, for the built-in ones.
	Inspector statelock.OpenFunc
}

// A Session is a state and the means to reach it. Do not change its fields.
type Session struct {
	// Terraform stays in the state's workspace. It is nil if there is no checkout.
	Terraform *tfcli.CLI
	Backend   *statelock.Backend
	State     statelock.State
	// Store and Ledger ride out short outages, and never hang.
	Store  store.Store
	Ledger *ledger.Ledger
	// Inspector is nil if there is none, and NoInspector then says why.
	Inspector   statelock.Inspector
	NoInspector error

	config Config
}

// Open identifies the state and builds its inspector. Close the site after use.
func Open(ctx context.Context, config Config) *Session {
	s := &Session{Backend: config.Backend, State: config.Backend.State(), config: config}
	if config.Terraform != nil {
		s.Terraform = config.Terraform.InWorkspace(config.Backend.Workspace())
	}
	s.Store = retry.New(config.Store, config.StorePatience, func(err error) {
		config.Warn("The store is failing, and is tried again for %s: %v", plain.Duration(config.StorePatience), err)
	})
	s.Ledger = ledger.Of(s.Store, s.Backend)
	if inspector, err := openInspector(ctx, config); err != nil {
		s.NoInspector = err
	} else {
		s.Inspector = inspector
	}
	return s
}

func openInspector(ctx context.Context, config Config) (statelock.Inspector, error) {
	if config.Inspector == nil {
		return statelock.Open(ctx, config.Backend)
	}
	inspector, err := config.Inspector(ctx, config.Backend)
	if errors.Is(err, statelock.ErrNoInspector) {
		// Failing that, the caller's reason is the better one.
		if builtIn, builtInErr := statelock.Open(ctx, config.Backend); builtInErr == nil {
			return builtIn, nil
		}
	}
	return inspector, err
}

// Close closes the inspector.
func (s *Session) Close() {
	if closer, ok := s.Inspector.(io.Closer); ok {
		_ = closer.Close()
	}
}

// Inspect reads the lock, within a deadline. There must be an inspector.
func (s *Session) Inspect(ctx context.Context) (*statelock.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	lock, err := s.Inspector.Inspect(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the lock of %s: %w", s.State, err)
	}
	return lock, nil
}

// A HalfInspector is an inspector of a backend that can lock in two places, as
// s3 does with both a lock file and a table. `terraform force-unlock` from a
// checkout that knows of only one removes only that half, and that checkout can
// then take the lock. Inspect still returns the half that is left.
type HalfInspector interface {
	// InspectHalves is Inspect, and also reports whether the lock is in both places. While
	// Terraform locks or unlocks, it is briefly in only one.
	InspectHalves(ctx context.Context) (lock *statelock.Lock, whole bool, err error)
}

// HastyLedger returns a ledger whose calls get one try each, for background
// work that repeats anyway. trouble is told when an outage begins.
func (s *Session) HastyLedger(trouble func(error)) *ledger.Ledger {
	return ledger.Of(retry.New(s.config.Store, 0, trouble), s.Backend)
}

// StorePatience returns how long an outage of the store is ridden out.
func (s *Session) StorePatience() time.Duration { return s.config.StorePatience }

// Persist makes a write that should happen even though ctx has ended, and warns if it does not.
func (s *Session) Persist(ctx context.Context, what string, write func(context.Context) error) bool {
	err := write(context.WithoutCancel(ctx))
	if err != nil {
		s.config.Warn("Could not %s: %v", what, err)
	}
	return err == nil
}

// StoreName names the store, without secrets.
func (s *Session) StoreName() string { return fmt.Sprint(s.Store) }

// SharedStoreName is [Session.StoreName] for a store that other machines can reach, and otherwise "".
func (s *Session) SharedStoreName() string {
	_, isDir := s.config.Store.(*store.Dir)
	if _, isNamed := s.config.Store.(fmt.Stringer); isDir || !isNamed {
		return ""
	}
	return s.StoreName()
}

// LocalDir returns the directory where this machine keeps files for the store:
// the store itself if it is a directory, and otherwise the default store's.
func (s *Session) LocalDir() (string, error) {
	dir, isDir := s.config.Store.(*store.Dir)
	if !isDir {
		var err error
		if dir, err = store.Default(); err != nil {
			return "", err
		}
	}
	return dir.Path(), nil
}
