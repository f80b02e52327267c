package lockcheck

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestFormat1StillOpens(t *testing.T) {
	recordtest.OpensWhole(t, passFormat, "testdata/format-1/*.json")
}

type site struct {
	t       *testing.T
	records store.Store
	kind    statelock.BackendType
	open    statelock.OpenFunc
}

func newSite(t *testing.T, kind statelock.BackendType, open statelock.OpenFunc) site {
	records, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return site{t, records, kind, open}
}

func (s site) ensure(settings map[string]string) error {
	s.t.Helper()
	backend, err := statelock.NewBackend(s.kind, settings, nil, &statelock.BackendOptions{Getenv: func(string) string { return "" }})
	if err != nil {
		s.t.Fatal(err)
	}
	inspector, err := s.open(s.t.Context(), backend)
	if err != nil {
		s.t.Fatal(err)
	}
	return Ensure(s.t.Context(), s.records, backend.State(), inspector, backend)
}

func (s site) remembered() bool {
	keys, err := s.records.List(s.t.Context(), "lockcheck")
	if err != nil {
		s.t.Fatal(err)
	}
	return len(keys) > 0
}

func httpSettings(address, lock string) map[string]string {
	return map[string]string{"address": address, "lock_address": lock, "unlock_address": lock}
}

func TestHTTPServers(t *testing.T) {
	const holder = `{"ID":"theirs"}`
	for name, c := range map[string]struct {
		held string
		// answer gets the number of this request among those with its method.
		answer func(s *httpbackend.Server, method string, n int) int
		want   error
		passes bool
	}{
		"sound":             {passes: true},
		"held":              {held: holder, passes: true},
		"grants every LOCK": {answer: always(http.StatusOK), want: statelock.ErrLockingOff},
		"down":              {answer: always(http.StatusBadGateway)},
		"down and held":     {answer: always(http.StatusBadGateway), held: holder},
		"second LOCK fails": {answer: once("LOCK", 2, http.StatusTooManyRequests)},
		"UNLOCK fails once": {answer: once("UNLOCK", 1, http.StatusBadGateway), passes: true},
		"unlocked by force meanwhile": {passes: true, answer: func(s *httpbackend.Server, method string, n int) int {
			if method == "LOCK" && n == 2 {
				s.SetLock(nil)
			}
			return 0
		}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httpbackend.Start()
			defer server.Close()
			if c.held != "" {
				server.SetLock([]byte(c.held))
			}
			counts := map[string]*atomic.Int32{"LOCK": {}, "UNLOCK": {}}
			if c.answer != nil {
				server.Intercept(func(method string, _ []byte) int { return c.answer(server, method, int(counts[method].Add(1))) })
			}
			s := newSite(t, statelock.HTTP, statelock.Open)
			err := s.ensure(httpSettings(server.URL(), server.URL()))
			if !errors.Is(err, c.want) || s.remembered() != c.passes || string(server.Lock()) != c.held {
				t.Errorf("got %v, remembered %v, lock %s", err, s.remembered(), server.Lock())
			}
		})
	}
}

func always(status int) func(*httpbackend.Server, string, int) int {
	return func(*httpbackend.Server, string, int) int { return status }
}

func once(method string, n, status int) func(*httpbackend.Server, string, int) int {
	return func(_ *httpbackend.Server, m string, i int) int {
		if m == method && i == n {
			return status
		}
		return 0
	}
}

func TestAPassLastsUntilTheLockMoves(t *testing.T) {
	server := httpbackend.Start()
	defer server.Close()
	s := newSite(t, statelock.HTTP, statelock.Open)
	for _, step := range []struct {
		name, lock string
		grantsAll  bool
		want       error
	}{
		{"broken", "?token=1", true, statelock.ErrLockingOff},
		{"mended", "?token=2", false, nil},
		{"not asked again", "?token=3", true, nil},
		{"moved", "/elsewhere", true, statelock.ErrLockingOff},
	} {
		server.Intercept(nil)
		if step.grantsAll {
			server.Refuse("LOCK", http.StatusOK)
		}
		if err := s.ensure(httpSettings(server.URL(), server.URL()+step.lock)); !errors.Is(err, step.want) {
			t.Errorf("%s: got %v, want %v", step.name, err, step.want)
		}
	}
}
