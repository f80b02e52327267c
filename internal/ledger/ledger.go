// Package ledger keeps what tfsafe knows about one state in a store: run
// records, journals, holds, used plans, saved state versions and the audit trail.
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
}

// New returns the ledger of state.
func New(s store.Store, state statelock.State) *Ledger {
	return &Ledger{store: s, state: state}
}

// key puts the area first, so that access rules can single out "secrets/".
func (l *Ledger) key(area string, names ...string) string {
	return path.Join(append([]string{area, l.state.Key()}, names...)...)
}
