// Package session is one state, opened once, with the means to reach it. Nothing that
// happens in the directory meanwhile can move a session to another state.
package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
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
	Stores    Stores
	// WithoutRecords opens no store, for a call that needs none.
	WithoutRecords bool
	// Puller stands in for Terraform, in tests.
	Puller Puller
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
	// Beside is true if the store is beside the state, and so has its encryption.
	Beside bool
	// NoStore, if set, is why the state's records cannot be reached. Store is then empty, and proves nothing.
	NoStore error

	stores home.Stores
	choice home.Choice
	// given is Store without retries, and beside is the same of the store beside the state.
	given, beside store.Store
	puller        Puller
	deployed      *deployed.Keeper
	usual         atomic.Pointer[locktimeout.Recommendation]
}

// Open identifies the state, finds its store and builds its inspector. Close the session after use.
func Open(ctx context.Context, config Config) (_ *Session, err error) {
	s := &Session{
		Judge:   holder.Judge{State: config.Backend.State(), Probes: config.Probes, ProbeTimeout: config.ProbeTimeout, Warn: config.Warn},
		Backend: config.Backend, StoreTimeout: config.Stores.Timeout, puller: config.Puller,
	}
	if config.Terraform != nil {
		s.Terraform = config.Terraform.InWorkspace(config.Backend.Workspace())
		s.puller = s.Terraform
	}
	s.useStore(ctx, config)
	s.Queue = queue.Of(s.Ledger)
	s.deployed = deployed.In(s.Store, s.State.Key())
	var timeoutsErr, rulesErr error
	s.History, timeoutsErr = locktimeout.New(s.Store, &config.Timeouts)
	s.ChangeLocks, rulesErr = changelock.New(s.Store, &config.ChangeLocks)
	if err := cmp.Or(ctx.Err(), timeoutsErr, rulesErr); err != nil {
		s.Close()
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

// Close closes the inspector, and the store beside the state.
func (s *Session) Close() {
	s.KeepStore()()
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

// Persist makes a write that should happen even though ctx has ended, and warns if it does not.
func (s *Session) Persist(ctx context.Context, what string, write func(context.Context) error) bool {
	err := write(context.WithoutCancel(ctx))
	if err != nil {
		s.Warn("Could not %s: %v", what, err)
	}
	return err == nil
}

// Tidy keeps the state's records few. lockedAt is when a successful apply started Terraform, and
// otherwise zero. What it leaves undone, for an error or a cancellation, a later call does.
func (s *Session) Tidy(ctx context.Context, lockedAt time.Time) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_ = s.LedgerWithoutRetries(func(error) {}).Tidy(ctx, lockedAt)
}
