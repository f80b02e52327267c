package home

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/store"
)

var (
	homeFormat = record.Format[Home]{Kind: "home", Version: 1}
	idFormat   = record.Format[identity]{Kind: "store-id", Version: 1}
)

// A Home says which store holds a state's records. The zero value is no home yet.
type Home struct {
	// Beside means the store that holds this very record, which therefore needs no ID.
	Beside  bool   `json:"beside,omitempty"`
	StoreID string `json:"store_id,omitempty"`
	// Name is what that store called itself. It is for people to read.
	Name string    `json:"name,omitempty"`
	Time time.Time `json:"time"`

	version store.Version
}

// Exists reports whether the state has a home.
func (h Home) Exists() bool { return h.version != store.Absent }

// String says where the home is, in one line that is safe to print.
func (h Home) String() string {
	if h.Beside {
		return "beside the state"
	}
	return "in " + plain.Line(h.Name)
}

// Home reads the state's home.
func (s Stores) Home(ctx context.Context) (Home, error) {
	if s.Beside == nil {
		return Home{}, s.noBeside()
	}
	return At(ctx, s.Beside, s.State.Key())
}

// At reads the home of the state with this key, from the store beside it.
func At(ctx context.Context, beside store.Store, stateKey string) (Home, error) {
	home, version, err := homeFormat.Get(ctx, beside, homeKey(stateKey))
	if err != nil {
		return Home{}, err
	}
	home.version = version
	if home.Exists() && !home.Beside && home.StoreID == "" {
		return Home{}, &store.RecordError{Key: homeKey(stateKey), Err: fmt.Errorf("it names no store: %w", store.ErrCorrupt)}
	}
	return home, nil
}

// claim writes the state's first home, and returns whichever home won.
func (s Stores) claim(ctx context.Context, home Home) (Home, error) {
	writeErr := s.write(ctx, home, store.Absent)
	// Even a write that failed may have happened, or have been overtaken by another.
	winner, readErr := s.Home(ctx)
	switch {
	case winner.Exists():
		return winner, nil
	case readErr != nil:
		return Home{}, errors.Join(writeErr, readErr)
	}
	return Home{}, cmp.Or(writeErr, errors.New("the home record was written, but is not there"))
}

func (s Stores) write(ctx context.Context, home Home, expected store.Version) error {
	home.Time = time.Now().UTC()
	_, err := homeFormat.Put(ctx, s.Beside, homeKey(s.State.Key()), home, expected)
	return err
}

func homeKey(stateKey string) string { return "home/" + stateKey }

func (s Stores) noBeside() error { return cmp.Or(s.NoBeside, ErrNoPlace) }

const idKey = "id"

// An identity tells a named store from every other. It is written only once the
// store has passed [CheckConditions], so it also remembers that.
type identity struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

// readID returns "" for a store that has no ID yet.
func readID(ctx context.Context, s store.Store) (string, error) {
	stored, version, err := idFormat.Get(ctx, s, idKey)
	if version != store.Absent && stored.ID == "" {
		return "", &store.RecordError{Key: idKey, Err: fmt.Errorf("it holds no ID: %w", store.ErrCorrupt)}
	}
	return stored.ID, err
}

// ensureID returns the ID that was read from the named store, or if that is empty, gives the store one.
func (s Stores) ensureID(ctx context.Context, read string) (string, error) {
	if read != "" {
		return read, nil
	}
	if err := CheckConditions(ctx, s.Named, s.State); err != nil {
		return "", err
	}
	fresh := identity{ID: rand.Text(), Time: time.Now().UTC()}
	_, err := idFormat.Put(ctx, s.Named, idKey, fresh, store.Absent)
	if errors.Is(err, store.ErrConflict) {
		return readID(ctx, s.Named)
	}
	return fresh.ID, err
}
