// Package deployed remembers what was last deployed to a state, so that a run
// neither builds on a lost state nor undoes newer work.
//
// Before an apply, [Record.Lost] judges the state and [Record.Check] the plan. After
// any write, one of the methods in update.go gives the next record, and a [Keeper] stores it.
package deployed

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/store"
)

var format = record.Format[Record]{Kind: "deployed", Version: 1}

// A Record is what is known to be deployed to one state. The zero value knows nothing, and refuses nothing.
type Record struct {
	// Locator spares a listing of many states a read.
	Locator locator.Locator `json:"locator,omitzero"`
	// State is the state after the last write that tfsafe saw. If it could not be
	// read then, the serial is a lower bound and the lineage may be empty.
	State State `json:"state"`
	// Seen is when State last changed.
	Seen time.Time `json:"seen,omitzero"`
	Last Apply     `json:"last_apply,omitzero"`
	// Earlier is the apply before Last, for as long as Last is unfinished or was only
	// targeted. Otherwise a failed or targeted apply would leave its work unprotected.
	Earlier Apply `json:"earlier_apply,omitzero"`
}

// A State is one version of a state. The zero value is an absent one.
type State struct {
	Lineage string `json:"lineage"`
	Serial  uint64 `json:"serial"`
	// Resources counts the instances of managed resources.
	Resources int `json:"resources"`
}

// StateOf summarises a state.
func StateOf(state tfstate.Outline) State {
	return State{Lineage: state.Lineage, Serial: state.Serial, Resources: len(state.Addresses)}
}

// An Apply is the run that deployed a source. Run is empty if there has been none.
type Apply struct {
	Run    string     `json:"run_id"`
	Time   time.Time  `json:"time"`
	Source git.Source `json:"source"`
	// Created are sorted digests of the addresses that it set out to add to the state.
	// An address may have a secret in its key.
	Created []string `json:"created,omitempty"`
	// DeclaredIn are commits known to declare those addresses: the one that created them,
	// and any on another line of history whose plan was then empty.
	DeclaredIn []string `json:"declared_in,omitempty"`
}

// digest has 48 bits. Two plans of 10,000 addresses share one by chance once in 2.8 million times.
func digest(address string) string {
	sum := sha256.Sum256([]byte(address))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// Key returns the store's key for the record of the state with the given key.
func Key(stateKey string) string { return "deployed/" + stateKey }

// A Keeper reads and writes one state's record. It remembers the last copy that it saw,
// which spares an update its read. It is safe for concurrent use.
type Keeper struct {
	store store.Store
	key   string
	last  atomic.Pointer[record.Copy[Record]]
}

// In returns the keeper of the record that s has for the state with the given key.
func In(s store.Store, stateKey string) *Keeper { return &Keeper{store: s, key: Key(stateKey)} }

// Read returns the record, or the zero Record if there is none.
func (k *Keeper) Read(ctx context.Context) (Record, error) {
	r, version, err := format.Get(ctx, k.store, k.key)
	if err == nil {
		k.last.Store(&record.Copy[Record]{Value: r, Version: version})
	}
	return r, err
}

// Update stores what change makes of the record, unless that is the same.
// It calls change again whenever another writer has got in between.
func (k *Keeper) Update(ctx context.Context, change func(Record) Record) error {
	latest, err := format.UpdateFrom(ctx, k.store, k.key, k.last.Swap(nil), func(r *Record) error {
		next := change(*r)
		if reflect.DeepEqual(next, *r) {
			return record.ErrUnchanged
		}
		if next.State != r.State && next.Seen.Equal(r.Seen) { // a merge brings its own time
			next.Seen = time.Now().UTC()
		}
		*r = next
		return nil
	})
	if err == nil {
		k.last.Store(&latest)
	}
	return err
}

// Clear removes a state's record, once its workspace is deleted.
func Clear(ctx context.Context, s store.Store, stateKey string) error {
	return format.Delete(ctx, s, Key(stateKey))
}

// MergeEncoded is [Merge] for records as they are stored.
func MergeEncoded(a, b []byte) ([]byte, error) {
	first, firstErr := format.Decode("deployed", a)
	second, secondErr := format.Decode("deployed", b)
	if err := errors.Join(firstErr, secondErr); err != nil {
		return nil, err
	}
	return format.Encode(Merge(second, first))
}
