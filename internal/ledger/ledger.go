// Package ledger keeps what tfsafe knows about one state in a store: runs, attempts,
// journals, holds, used plans, copies of the state and the audit trail.
package ledger

import (
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Ledger is the records of one state. One serves at most one run at a time.
type Ledger struct {
	store store.Store
	state statelock.State
	// stateKey is the segment of its keys, and locator goes into the records that listings read.
	stateKey string
	locator  locator.Locator
	// former is set if earlier releases knew the state under another identity.
	former  *Ledger
	secrecy Secrecy
	*shared
}

// shared is what a ledger has in common with those that [Ledger.WithStore] makes of it.
type shared struct {
	inlineLimit int
	cache       cache
	heartbeat   heartbeat
	// silences has a [silence] for each attempt ID.
	silences sync.Map
	onHold   func(Hold)
	// These tell [Ledger.Tidy] that it has work to do.
	untidy, sawOpenAttempt, sawExpiredHold atomic.Bool
}

// New returns the ledger of state.
func New(s store.Store, state statelock.State) *Ledger {
	l := &Ledger{store: s, state: state, stateKey: state.Key(), shared: &shared{inlineLimit: inlineLimit}}
	l.cache.segments = map[string]record.Copy[packed]{}
	return l
}

// Of returns the ledger of a backend's state. Earlier releases identified some states differently. A hold
// that one of them placed under the former identity is still read there, and lifted there.
func Of(s store.Store, b *statelock.Backend) *Ledger {
	l := New(s, b.State())
	l.locator = locator.Of(b)
	if former, differs := b.FormerState(); differs {
		l.former = New(s, former)
	}
	return l
}

// WithStore returns the same ledger, reached through s, which is its store with other timeouts or retries.
func (l *Ledger) WithStore(s store.Store) *Ledger {
	other := *l
	other.store = l.secrecy.wrap(s)
	if l.former != nil {
		other.former = l.former.WithStore(s)
	}
	return &other
}

// Store returns the ledger's store.
func (l *Ledger) Store() store.Store { return l.store }

// State returns the state that the records are about.
func (l *Ledger) State() statelock.State { return l.state }

// Identities returns the ledger itself, and then the one under the state's former identity, if any.
func (l *Ledger) Identities() []*Ledger {
	if l.former == nil {
		return []*Ledger{l}
	}
	return []*Ledger{l, l.former}
}

// key puts the area first, so that access rules can single out "secrets/".
func (l *Ledger) key(area string, names ...string) string {
	return path.Join(append([]string{area, l.stateKey}, names...)...)
}

// keyOf returns the key that a record has while it is loose.
func (l *Ledger) keyOf(name string) string {
	area, rest, _ := strings.Cut(name, "/")
	return l.key(area, rest)
}
