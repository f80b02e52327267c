// Package session is one state, opened once, with the means to reach it. Nothing that
// happens in the directory meanwhile can move a session to another state.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Config says what a [Session] is made of.
type Config struct {
	// Terraform is nil if there is no checkout.
	Terraform *tfcli.CLI
	Backend   *statelock.Backend
	Store     store.Store
	// StoreTimeout is how long an outage of the store is ridden out.
	StoreTimeout time.Duration
	// Inspector may be nil, for the built-in ones.
	Inspector    statelock.OpenFunc
	Probes       []liveness.Probe
	ProbeTimeout time.Duration
	Timeouts     locktimeout.Options
	ChangeLocks  changelock.Options
	Warn         func(format string, args ...any)
}

// A Session is a state and the means to reach it. It is safe for concurrent use. Do not change its fields.
type Session struct {
	// Judge has the state's identity, its ledger and its inspector.
	holder.Judge
	// NoInspector says why there is no inspector, if there is none.
	NoInspector error
	// Terraform stays in the state's workspace. It is nil if there is no checkout.
	Terraform *tfcli.CLI
	Backend   *statelock.Backend

	// Store, and all that is built on it, rides out short outages and never hangs.
	Store        store.Store
	StoreTimeout time.Duration
	Queue        *queue.Queue
	History      *locktimeout.History
	ChangeLocks  *changelock.Locks

	// given is the store without retries.
	given store.Store
	usual atomic.Pointer[locktimeout.Recommendation]
}

// Open identifies the state and builds its inspector. Close the session after use.
func Open(ctx context.Context, config Config) (_ *Session, err error) {
	state := config.Backend.State()
	records := retry.New(config.Store, config.StoreTimeout, func(err error) {
		config.Warn("The store is failing, and is tried again for %s: %v", plain.Duration(config.StoreTimeout), err)
	})
	s := &Session{
		Judge: holder.Judge{
			State: state, Ledger: ledger.Of(records, config.Backend), StoreName: records.String(), LocalDir: localDir(config.Store),
			Probes: config.Probes, ProbeTimeout: config.ProbeTimeout, Warn: config.Warn,
		},
		Backend: config.Backend, Store: records, StoreTimeout: config.StoreTimeout, given: config.Store,
	}
	s.Queue = queue.Of(s.Ledger)
	if config.Terraform != nil {
		s.Terraform = config.Terraform.InWorkspace(config.Backend.Workspace())
	}
	s.History, err = locktimeout.New(records, &config.Timeouts)
	if err != nil {
		return nil, err
	}
	s.ChangeLocks, err = changelock.New(records, &config.ChangeLocks)
	if err != nil {
		return nil, err
	}
	s.Inspector, s.NoInspector = openInspector(ctx, config)
	return s, nil
}

func openInspector(ctx context.Context, config Config) (statelock.Inspector, error) {
	var why error
	for _, open := range []statelock.OpenFunc{config.Inspector, statelock.Open} {
		if open == nil {
			continue
		}
		inspector, err := open(ctx, config.Backend)
		if err == nil {
			return inspector, nil
		}
		why = cmp.Or(why, err) // the caller's reason is the better one
		if !errors.Is(err, statelock.ErrNoInspector) {
			break
		}
	}
	return nil, why
}

// localDir returns the store itself if it is a directory, and otherwise the default store's, if there is one.
func localDir(s store.Store) string {
	if dir, isDir := s.(*store.Dir); isDir {
		return dir.Path()
	}
	if dir, err := store.Default(); err == nil {
		return dir.Path()
	}
	return ""
}

// Close closes the inspector.
func (s *Session) Close() {
	if closer, ok := s.Inspector.(io.Closer); ok {
		_ = closer.Close()
	}
}

// Usual returns how long applies here take, and the lock timeout that follows. It reads the history only once.
func (s *Session) Usual(ctx context.Context) (locktimeout.Recommendation, error) {
	if known := s.usual.Load(); known != nil {
		return *known, nil
	}
	usual, err := s.History.Recommend(ctx, s.State)
	if err == nil {
		s.usual.Store(&usual)
	}
	return usual, err
}

// Target is the state, as change locks know it.
func (s *Session) Target() changelock.Target { return changelock.TargetOf(s.Backend) }

// LedgerWithoutRetries returns a ledger whose calls get one try each, for background
// work that repeats anyway. onOutage is told when an outage begins.
func (s *Session) LedgerWithoutRetries(onOutage func(error)) *ledger.Ledger {
	return s.Ledger.WithStore(retry.New(s.given, 0, onOutage))
}

// Persist makes a write that should happen even though ctx has ended, and warns if it does not.
func (s *Session) Persist(ctx context.Context, what string, write func(context.Context) error) bool {
	err := write(context.WithoutCancel(ctx))
	if err != nil {
		s.Warn("Could not %s: %v", what, err)
	}
	return err == nil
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

// Redact masks the secrets that the session knows of. There must be a checkout.
func (s *Session) Redact(text string) string { return s.Terraform.KnownSecrets().Redact(text) }

// Tidy keeps the state's records few. lockedAt is when a successful apply started Terraform, and
// otherwise zero. What it leaves undone, for an error or a cancellation, a later call does.
func (s *Session) Tidy(ctx context.Context, lockedAt time.Time) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_ = s.LedgerWithoutRetries(func(error) {}).Tidy(ctx, lockedAt)
}
