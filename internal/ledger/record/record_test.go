package record_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

type tally struct {
	Count int `json:"count"`
}

var format = record.Format[tally]{Kind: "tally", Version: 2}

func increment(t *tally) error { t.Count++; return nil }

func newStore(t *testing.T) store.Store {
	t.Helper()
	s, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestUnreadableRecordIsNamedAndLeftAlone(t *testing.T) {
	const key = "tallies/prod"
	for stored, want := range map[string]error{
		``:                                   store.ErrCorrupt,
		`hunter2`:                            store.ErrCorrupt,
		`null`:                               store.ErrCorrupt,
		`{"kind":"tally","format":2,"data":`: store.ErrCorrupt,
		`{"kind":"tally","format":2}`:        store.ErrCorrupt,
		`{"kind":"tally","data":{}}`:         store.ErrCorrupt,

		`{"kind":"tally","format":2,"data":null}`:                store.ErrCorrupt,
		`{"kind":"other","format":2,"data":{}}`:                  store.ErrCorrupt,
		`{"kind":"tally","format":2,"data":{}} {}`:               store.ErrCorrupt,
		`{"kind":"tally","format":2,"data":{"count":"hunter2"}}`: store.ErrCorrupt,
		`{"kind":"tally","format":3,"data":{"count":1}}`:         store.ErrNewerFormat,
		`{"kind":"tally","format":3,"data":["hunter2"]}`:         store.ErrNewerFormat,
	} {
		t.Run(stored, func(t *testing.T) {
			ctx, s := t.Context(), newStore(t)
			if _, err := s.Put(ctx, key, []byte(stored), store.Absent); err != nil {
				t.Fatal(err)
			}
			errs := map[string]error{"Delete": format.Delete(ctx, s, key)}
			var version store.Version
			_, version, errs["Get"] = format.Get(ctx, s, key)
			_, errs["Update"] = format.Update(ctx, s, key, increment)
			_, errs["All"] = format.All(ctx, s, "tallies")
			for call, err := range errs {
				named, ok := errors.AsType[*store.RecordError](err)
				if !ok || named.Key != key || !errors.Is(err, want) || !strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("%s: %v; want %q, naming the key and none of its contents", call, err, want)
				}
			}
			if _, err := format.Put(ctx, s, key, tally{}, version); !errors.Is(err, store.ErrConflict) {
				t.Errorf("Put at the version that a failed Get gave: %v", err)
			}
			if after, _, err := s.Get(ctx, key); err != nil || string(after) != stored {
				t.Errorf("the record is now %q (error %v)", after, err)
			}
		})
	}
}

// Stored records outlive releases, so this form must not change.
func TestStoredForm(t *testing.T) {
	if data, err := format.Encode(tally{7}); err != nil || string(data) != `{"kind":"tally","format":2,"data":{"count":7}}` {
		t.Errorf("Encode = %s, %v", data, err)
	}
	if got, err := format.Decode("old", []byte(`{"kind":"tally","format":1,"data":{"count":7}}`)); err != nil || got.Count != 7 {
		t.Errorf("Decode of an older format = %v, %v", got, err)
	}
}

func TestNilSliceCanBeReadBack(t *testing.T) {
	list := record.Format[[]tally]{Kind: "list", Version: 1}
	data, err := list.Encode(nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := list.Decode("empty", data); err != nil || len(got) != 0 {
		t.Errorf("Decode(%s) = %v, %v", data, got, err)
	}
}

func TestRacingUpdatesAllCount(t *testing.T) {
	s := newStore(t)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if _, err := format.Update(t.Context(), s, "key", increment); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got, _, err := format.Get(t.Context(), s, "key"); err != nil || got.Count != 20 {
		t.Errorf("Get = %v, %v; want 20", got, err)
	}
}

func TestUpdateWritesNothingIfTheChangeDeclines(t *testing.T) {
	refusal := errors.New("refused")
	for returned, want := range map[error]error{record.ErrUnchanged: nil, refusal: refusal} {
		s, calls := newStore(t), 0
		_, err := format.Update(t.Context(), s, "key", func(*tally) error { calls++; return returned })
		if !errors.Is(err, want) || calls != 1 {
			t.Errorf("Update = %v after %d calls; want %v after 1", err, calls, want)
		}
		if _, version, err := format.Get(t.Context(), s, "key"); err != nil || version != store.Absent {
			t.Errorf("after %q, the version is %q (error %v)", returned, version, err)
		}
	}
}

func TestAllAndDelete(t *testing.T) {
	ctx, s := t.Context(), newStore(t)
	for key, count := range map[string]int{"all/c": 3, "all/a": 1, "all/b": 2, "other/d": 4} {
		if _, err := format.Put(ctx, s, key, tally{count}, store.Absent); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if err := format.Delete(ctx, s, "all/b"); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := format.All(ctx, s, "all"); err != nil || !slices.Equal(got, []tally{{1}, {3}}) {
		t.Errorf("All = %v, %v", got, err)
	}
}

func TestIDsAreUniqueKeysThatSortByTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		previous := record.NewID()
		if record.NewID() == previous {
			t.Error("two IDs of one instant are equal")
		}
		for step := time.Microsecond; step < 5*365*24*time.Hour; step *= 3 {
			time.Sleep(step)
			id := record.NewID()
			if err := store.CheckKey(id); err != nil || id <= previous {
				t.Errorf("%s follows %s (error %v)", id, previous, err)
			}
			previous = id
		}
	})
}

// An obstinate store refuses every change to a record that exists.
type obstinate struct {
	store.Store
	tries *int
}

func (o obstinate) Put(context.Context, string, []byte, store.Version) (store.Version, error) {
	*o.tries++
	return store.Absent, store.ErrConflict
}

func (o obstinate) Delete(context.Context, string, store.Version) error {
	*o.tries++
	return store.ErrConflict
}

func TestAServerThatRefusesEveryConditionIsNotAskedForEver(t *testing.T) {
	for name, change := range map[string]func(context.Context, store.Store) error{
		"Overwrite": func(ctx context.Context, s store.Store) error {
			_, err := format.Overwrite(ctx, s, "key", tally{}, store.Absent)
			return err
		},
		"Delete": func(ctx context.Context, s store.Store) error { return format.Delete(ctx, s, "key") },
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := obstinate{newStore(t), new(int)}, time.Now()
			if _, err := format.Put(t.Context(), s.Store, "key", tally{}, store.Absent); err != nil {
				t.Fatal(err)
			}
			if err := change(t.Context(), s); !errors.Is(err, store.ErrConflict) || *s.tries > 300 || time.Since(began) > time.Minute {
				t.Errorf("%s: %v, after %d tries and %s", name, err, *s.tries, time.Since(began))
			}
		})
	}
}
