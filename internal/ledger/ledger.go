// Package ledger keeps what tfsafe knows about one state in a store: runs, attempts,
// journals, holds, used plans, copies of the state and the audit trail.
package ledger

import (
	"path"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Ledger is the records of one state.
type Ledger struct {
	store store.Store
	state statelock.State
	// former is set if earlier releases knew the state under another identity.
	former *Ledger
}

// New returns the ledger of state.
func New(s store.Store, state statelock.State) *Ledger {
	return &Ledger{store: s, state: state}
}

// Of returns the ledger of a backend's state. Earlier releases identified some states differently. A hold
// that one of them placed under the former identity is still read there, and lifted there.
func Of(s store.Store, b *statelock.Backend) *Ledger {
	l := New(s, b.State())
	if former, differs := b.FormerState(); differs {
		l.former = New(s, former)
	}
	return l
}

// Identities returns the ledger itself, and then the one under the state's former identity, if any.
func (l *Ledger) Identities() []*Ledger {
	if l.former == nil {
		return []*Ledger{l}
	}
	return []*Ledger{l, l.former}
}

// key puts the area first, so that access rules can single out "secrets/".
func (l *Ledger) key(area string, names ...string) string {
	return path.Join(append([]string{area, l.state.Key()}, names...)...)
}
