package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/store"
)

// Secrecy says how a ledger keeps a state's secrets out of its store.
type Secrecy struct {
	// Redact, if set, masks the text of audit entries.
	Redact func(string) string
	// Learn, if set, is told the secrets in the exact names that a journal is read with, so that they can be masked again.
	Learn func(secrets []string)
	// Local, if set, takes what would be written under secrets/, for a state whose encryption the store lacks.
	Local store.Store
}

// WithSecrecy returns the same ledger under these rules. Call it once.
func (l *Ledger) WithSecrecy(secrecy Secrecy) *Ledger {
	other := *l
	other.secrecy = secrecy
	return other.WithStore(l.store)
}

// LocalSecrets returns [Secrecy.Local].
func (l *Ledger) LocalSecrets() store.Store { return l.secrecy.Local }

func (s Secrecy) wrap(records store.Store) store.Store {
	if s.Local == nil {
		return records
	}
	return splitStore{Store: records, local: s.Local}
}

// A splitStore writes secrets to a local store. Those that are in the other already are still found, and expire.
type splitStore struct {
	store.Store
	local store.Store
}

func (s splitStore) String() string { return fmt.Sprint(s.Store) }

func (s splitStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if areaOf(key) == secretArea {
		if value, version, err := s.local.Get(ctx, key); !errors.Is(err, store.ErrNotFound) {
			return value, version, err
		}
	}
	return s.Store.Get(ctx, key)
}

func (s splitStore) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	if areaOf(key) == secretArea {
		return s.local.Put(ctx, key, value, expected)
	}
	return s.Store.Put(ctx, key, value, expected)
}

func (s splitStore) Delete(ctx context.Context, key string, expected store.Version) error {
	if areaOf(key) == secretArea {
		if err := s.local.Delete(ctx, key, expected); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return s.Store.Delete(ctx, key, expected)
}

func (s splitStore) List(ctx context.Context, parent string) ([]string, error) {
	keys, err := s.Store.List(ctx, parent)
	if err != nil || areaOf(parent) != secretArea {
		return keys, err
	}
	local, err := s.local.List(ctx, parent)
	keys = append(keys, local...)
	slices.Sort(keys)
	return slices.Compact(keys), err
}
