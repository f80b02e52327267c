package home

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

var (
	remote  = statelock.State{Backend: statelock.S3, Location: "bucket/key", Workspace: "default"}
	intents = []Intent{Read, Write}
)

func newStore(t *testing.T) *store.Dir {
	dir, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// failing returns s, but for the methods that are named.
func failing(s store.Store, methods string) store.Store {
	return &testlab.TappedStore{Store: s, Tap: func(_ context.Context, method, _ string) error {
		if strings.Contains(methods, method) {
			return fs.ErrPermission
		}
		return nil
	}}
}

func wantChoice(t *testing.T, s Stores, intent Intent, want store.Store, unclaimed error) {
	t.Helper()
	got, err := Choose(t.Context(), s, intent)
	if err != nil || got.Store != want || got.Beside != (want == s.Beside) || !errors.Is(got.Unclaimed, unclaimed) {
		t.Fatalf("Choose(%d) = %+v, %v; want %v, unclaimed for %v", intent, got, err, want, unclaimed)
	}
}

func wantElsewhere(t *testing.T, s Stores, text string) {
	t.Helper()
	for _, intent := range intents {
		_, err := Choose(t.Context(), s, intent)
		if _, ok := errors.AsType[*ElsewhereError](err); !ok || !strings.Contains(err.Error(), text) {
			t.Errorf("Choose(%d): %v; want a home elsewhere, with %q", intent, err, text)
		}
	}
}

func TestTheFirstWriteDecides(t *testing.T) {
	named, other := newStore(t), newStore(t)
	t.Run("beside", func(t *testing.T) {
		beside := newStore(t)
		wantChoice(t, Stores{State: remote, Beside: beside}, Write, beside, nil)
		wantChoice(t, Stores{State: remote, Beside: beside}, Read, beside, nil)
		wantElsewhere(t, Stores{State: remote, Beside: beside, Named: named}, "are beside the state")
		wantElsewhere(t, Stores{State: remote, Beside: beside, Named: named, NamedIsDir: true}, "are beside the state")
	})
	t.Run("named", func(t *testing.T) {
		beside := newStore(t)
		wantChoice(t, Stores{State: remote, Beside: beside, Named: named}, Write, named, nil)
		wantElsewhere(t, Stores{State: remote, Beside: beside}, named.String())
		wantElsewhere(t, Stores{State: remote, Beside: beside, Named: other}, named.String())
		if id, err := readID(t.Context(), other); id != "" || err != nil {
			t.Errorf("the store that was refused has the ID %q, %v", id, err)
		}
		// The ID counts, and the name does not.
		alias := &testlab.TappedStore{Store: named}
		wantChoice(t, Stores{State: remote, Beside: beside, Named: alias}, Write, alias, nil)
		_, version, _ := named.Get(t.Context(), idKey)
		if err := named.Delete(t.Context(), idKey, version); err != nil {
			t.Fatal(err)
		}
		wantElsewhere(t, Stores{State: remote, Beside: beside, Named: named}, "emptied")
	})
}

func TestAReaderWritesNothing(t *testing.T) {
	beside, named := failing(newStore(t), "Put Delete"), failing(newStore(t), "Put Delete")
	wantChoice(t, Stores{State: remote, Beside: beside}, Read, beside, nil)
	wantChoice(t, Stores{State: remote, Beside: beside, Named: named}, Read, named, nil)
}

func TestADirectoryBecomesTheHomeOnlyByAMove(t *testing.T) {
	beside, dir := newStore(t), newStore(t)
	toDir, toBeside := Stores{State: remote, Beside: beside, Named: dir, NamedIsDir: true}, Stores{State: remote, Beside: beside}
	wantChoice(t, toDir, Write, dir, ErrDirectory)
	wantChoice(t, toBeside, Write, beside, nil)

	first, _ := toDir.Home(t.Context())
	if err := SetHome(t.Context(), toDir, first); err != nil {
		t.Fatal(err)
	}
	wantChoice(t, toDir, Write, dir, nil)
	wantElsewhere(t, toBeside, dir.String())

	if err := SetHome(t.Context(), toBeside, first); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a move from a home that has changed: %v", err)
	}
	second, _ := toBeside.Home(t.Context())
	if err := SetHome(t.Context(), toBeside, second); err != nil {
		t.Fatal(err)
	}
	wantChoice(t, toBeside, Write, beside, nil)
}

func TestWhereNoHomeCanBeKept(t *testing.T) {
	for name, test := range map[string]struct {
		beside store.Store
		why    error
	}{
		"no place":   {nil, ErrNoPlace},
		"unreadable": {failing(newStore(t), "Get"), fs.ErrPermission},
		"unwritable": {failing(newStore(t), "Put"), fs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Choose(t.Context(), Stores{State: remote, Beside: test.beside}, Write)
			if _, ok := errors.AsType[*NoStoreError](err); !ok || !errors.Is(err, test.why) {
				t.Errorf("with no store named: %v", err)
			}
			named := newStore(t)
			wantChoice(t, Stores{State: remote, Beside: test.beside, Named: named}, Write, named, test.why)
		})
	}
	dir := newStore(t)
	wantChoice(t, Stores{State: statelock.State{Backend: statelock.Local}, Named: dir, NamedIsDir: true}, Write, dir, nil)
}

func TestAnUnreadableHomeStopsEveryone(t *testing.T) {
	for content, want := range map[string]error{
		`{"kind":"home","format":2,"data":{}}`: store.ErrNewerFormat,
		`{"kind":"home","format":1,"data":{}}`: store.ErrCorrupt,
	} {
		s := Stores{State: remote, Beside: newStore(t)}
		if _, err := s.Beside.Put(t.Context(), homeKey(s.State.Key()), []byte(content), store.Absent); err != nil {
			t.Fatal(err)
		}
		for _, s.Named = range []store.Store{nil, newStore(t)} {
			if _, err := Choose(t.Context(), s, Write); !errors.Is(err, want) {
				t.Errorf("%s: %v; want %v", content, err, want)
			}
		}
	}
}

func TestRacingFirstWritersAgree(t *testing.T) {
	for range 10 {
		beside := newStore(t)
		candidates := []store.Store{nil, newStore(t), newStore(t)}
		chosen := make([]store.Store, 2*len(candidates))
		var racers sync.WaitGroup
		for i := range chosen {
			racers.Go(func() {
				choice, err := Choose(t.Context(), Stores{State: remote, Beside: beside, Named: candidates[i/2]}, Write)
				if _, elsewhere := errors.AsType[*ElsewhereError](err); err != nil && !elsewhere || choice.Unclaimed != nil {
					t.Errorf("Choose = %+v, %v", choice, err)
				}
				chosen[i] = choice.Store
			})
		}
		racers.Wait()
		winners := map[store.Store]int{}
		for _, s := range chosen {
			winners[s]++
		}
		if len(winners) != 2 || winners[nil] != 4 {
			t.Fatalf("the racers chose %v; want both users of one store, and nobody else", chosen)
		}
	}
}

func TestALostRaceIsNotTakenForAnUnusablePlace(t *testing.T) {
	dir := newStore(t)
	raced := false
	beside := &testlab.TappedStore{Store: dir, Tap: func(_ context.Context, method, _ string) error {
		if raced {
			return testlab.ErrStoreDown
		}
		if method == "Put" {
			wantChoice(t, Stores{State: remote, Beside: dir}, Write, dir, nil)
			raced = true
		}
		return nil
	}}
	if choice, err := Choose(t.Context(), Stores{State: remote, Beside: beside, Named: newStore(t)}, Write); err == nil {
		t.Errorf("Choose = %+v, although another store is the home", choice)
	}
}

func TestLaterCallsCostTwoReadsAtOnce(t *testing.T) {
	beside, named := &testlab.TappedStore{Store: newStore(t)}, &testlab.TappedStore{Store: newStore(t)}
	s := Stores{State: remote, Beside: beside, Named: named}
	wantChoice(t, s, Write, named, nil)

	var both sync.WaitGroup
	both.Add(2) // a third request panics
	meet := func(_ context.Context, method, _ string) error {
		if method != "Get" {
			t.Errorf("a %s was made", method)
		}
		both.Done()
		both.Wait()
		return nil
	}
	beside.Tap = meet
	named.Tap = meet
	wantChoice(t, s, Write, named, nil)
}

// A faulty store rewrites the condition of each write, given the key's current version.
type faulty struct {
	store.Store
	condition func(expected, current store.Version) (store.Version, error)
}

func (f *faulty) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	_, current, _ := f.Get(ctx, key)
	expected, err := f.condition(expected, current)
	if err != nil {
		return store.Absent, err
	}
	return f.Store.Put(ctx, key, value, expected)
}

func TestAStoreThatIgnoresConditionsIsRefused(t *testing.T) {
	onUpdates := func(change func(current store.Version) store.Version) func(_, _ store.Version) (store.Version, error) {
		return func(expected, current store.Version) (store.Version, error) {
			if expected == store.Absent {
				return expected, nil
			}
			return change(current), nil
		}
	}
	for fault, condition := range map[string]func(expected, current store.Version) (store.Version, error){
		"created twice":          func(_, current store.Version) (store.Version, error) { return current, nil },
		"at an old version":      onUpdates(func(current store.Version) store.Version { return current }),
		"at its current version": onUpdates(func(store.Version) store.Version { return "quoted" }),
		"does not implement":     func(_, _ store.Version) (store.Version, error) { return "", &httpapi.StatusError{Status: 501} },
	} {
		bad := &faulty{newStore(t), condition}
		for _, s := range []Stores{{State: remote, Beside: bad}, {State: remote, Beside: newStore(t), Named: bad}, {State: remote, Named: bad}} {
			_, err := Choose(t.Context(), s, Write)
			if _, ok := errors.AsType[*ConditionsError](err); !ok || !strings.Contains(err.Error(), fault) {
				t.Errorf("got %v, want %q", err, fault)
			}
			if home, _ := s.Home(t.Context()); home.Exists() {
				t.Errorf("%s: it became the home", fault)
			}
		}
		if left, err := bad.List(t.Context(), "check"); len(left) > 0 || err != nil {
			t.Errorf("%s: the check left %q, %v", fault, left, err)
		}
	}
	if err := CheckConditions(t.Context(), failing(newStore(t), "Put"), remote); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a failure that says nothing of conditions: %v", err)
	}
}

func TestSamples(t *testing.T) {
	recordtest.OpensWhole(t, homeFormat, "testdata/home-*.json")
	recordtest.OpensWhole(t, idFormat, "testdata/store-id.json")
}

func TestACancelledChoiceBlamesNoStore(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	named := newStore(t)
	cancelling := afterGet{named, cancel}
	_, err := Choose(ctx, Stores{State: remote, Named: cancelling, NamedIsDir: true, NoBeside: ErrNoPlace}, Read)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

type afterGet struct {
	store.Store
	do func()
}

func (s afterGet) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	defer s.do()
	return s.Store.Get(ctx, key)
}
