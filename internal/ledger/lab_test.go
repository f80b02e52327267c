package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

var testState = statelock.State{Backend: statelock.HTTP, Location: "here"}

// memory is a store for tests of many runs, which a directory's syncs would make slow.
type memory struct {
	mu                   sync.Mutex
	objects              map[string]record.Copy[[]byte]
	writes, bytesWritten int
}

func newMemory() *memory { return &memory{objects: map[string]record.Copy[[]byte]{}} }

func TestMemoryIsAStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return newMemory() })
}

func (m *memory) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := errors.Join(ctx.Err(), store.CheckKey(key)); err != nil {
		return nil, store.Absent, err
	}
	object, found := m.objects[key]
	if !found {
		return nil, store.Absent, store.ErrNotFound
	}
	return slices.Clone(object.Value), object.Version, nil
}

func (m *memory) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := errors.Join(ctx.Err(), store.CheckKey(key)); err != nil {
		return store.Absent, err
	}
	if m.objects[key].Version != expected {
		return store.Absent, store.ErrConflict
	}
	m.writes++
	m.bytesWritten += len(value)
	m.objects[key] = record.Copy[[]byte]{Value: slices.Clone(value), Version: store.Version(strconv.Itoa(m.writes))}
	return m.objects[key].Version, nil
}

func (m *memory) Delete(ctx context.Context, key string, expected store.Version) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := errors.Join(ctx.Err(), store.CheckKey(key)); err != nil {
		return err
	}
	if expected == store.Absent || m.objects[key].Version != expected {
		return store.ErrConflict
	}
	delete(m.objects, key)
	return nil
}

func (m *memory) List(ctx context.Context, parent string) ([]string, error) {
	keys := slices.DeleteFunc(m.keys(), func(key string) bool { return !strings.HasPrefix(key, parent+"/") })
	return keys, errors.Join(ctx.Err(), store.CheckKey(parent))
}

func (m *memory) keys() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.objects))
}

func (m *memory) len() int { return len(m.keys()) }

var errCrashed = errors.New("the process has crashed")

// A link is one process's way to a store.
type link struct {
	store.Store
	// seed, unless zero, delays each request by some simulated time, which orders it among other processes'.
	seed uint64
	// crashAt, unless zero, is the last request to reach the store. Its reply is lost.
	crashAt  int
	requests atomic.Int64
}

func (l *link) send(request func() error) error {
	n := l.requests.Add(1)
	if l.seed != 0 {
		random := rand.New(rand.NewPCG(l.seed, uint64(n)))
		time.Sleep(time.Microsecond << random.IntN(18))
	}
	if l.crashAt == 0 || n < int64(l.crashAt) {
		return request()
	}
	if n == int64(l.crashAt) {
		_ = request()
	}
	return errCrashed
}

func (l *link) Get(ctx context.Context, key string) (value []byte, version store.Version, err error) {
	err = l.send(func() (err error) {
		value, version, err = l.Store.Get(ctx, key)
		return err
	})
	return value, version, err
}

func (l *link) Put(ctx context.Context, key string, value []byte, expected store.Version) (version store.Version, err error) {
	err = l.send(func() (err error) {
		version, err = l.Store.Put(ctx, key, value, expected)
		return err
	})
	return version, err
}

func (l *link) Delete(ctx context.Context, key string, expected store.Version) error {
	return l.send(func() error { return l.Store.Delete(ctx, key, expected) })
}

func (l *link) List(ctx context.Context, parent string) (keys []string, err error) {
	err = l.send(func() (err error) {
		keys, err = l.Store.List(ctx, parent)
		return err
	})
	return keys, err
}

// A job makes the ledger's calls of one run.
type job struct {
	id                string
	purpose           Purpose
	planID            string
	resources, events int
	// done, if set, is told of each step once it is stored.
	done func(step string)
}

func (j job) run(ctx context.Context, l *Ledger) error {
	if j.done == nil {
		j.done = func(string) {}
	}
	tracker := l.NewTracker(Run{ID: j.id, Purpose: j.purpose, HasLog: j.events > 0, Started: time.Now()})
	if err := tracker.Open(ctx, l); err != nil {
		return err
	}
	j.done("listed")
	tracker.Start(ctx, func(string) {})
	for i := range j.events {
		tracker.Log(fmt.Appendf(nil, `{"seq":%d,"message":"terraform_data.a: Creation complete after 0s [id=%s]"}`, i, record.NewID()))
	}
	var err error
	var lockedAt time.Time
	if j.purpose == ToApply {
		lockedAt = time.Now()
		err = j.apply(ctx, l)
	}
	tracker.Stop()
	if err != nil {
		return err
	}
	// A real run's plan and ending are about this long.
	if err := tracker.Close(ctx, l, json.RawMessage(`"`+strings.Repeat("x", 800)+`"`)); err != nil {
		return err
	}
	j.done("ended")
	return l.Tidy(ctx, lockedAt)
}

func (j job) apply(ctx context.Context, l *Ledger) error {
	a := Attempt{Run: liveness.Run{ID: j.id, Started: time.Now()}, Operation: statelock.OperationApply, PlanID: "plan", MayHaveUnsavedWork: true}
	recorder, err := l.Open(ctx, a, l)
	if err != nil {
		return err
	}
	if j.planID != "" {
		err = l.UsePlan(ctx, j.planID, j.id)
	}
	planned := make([]Entry, j.resources)
	for i := range planned {
		planned[i] = Entry{Step: Planned, Address: fmt.Sprintf("terraform_data.a[%d]", i), Action: "create"}
	}
	if err == nil {
		err = recorder.Intend(ctx, planned)
	}
	if err == nil {
		j.done("planned")
		for _, e := range planned {
			recorder.Append(Entry{Step: Completed, Address: e.Address, Action: e.Action, ID: record.NewID()})
		}
	}
	recorder.Stop()
	if err != nil {
		return err
	}
	a.Finished = time.Now()
	a.Outcome = "applied"
	a.MayHaveUnsavedWork = false
	if err := recorder.Close(ctx, a); err != nil {
		return err
	}
	j.done("journalled")
	return nil
}

// guardedWrite returns the ID of its attempt.
func guardedWrite(t *testing.T, l *Ledger) string {
	t.Helper()
	ctx := t.Context()
	a := Attempt{Run: liveness.Run{ID: record.NewID(), Started: time.Now()}, Operation: statelock.OperationApply, Edit: true}
	recorder, err := l.Open(ctx, a, l)
	must(t, err)
	_, err = l.SaveSnapshot(ctx, Snapshot{RunID: a.ID, Data: []byte("the state")})
	must(t, err)
	must(t, recorder.Intend(ctx, []Entry{}))
	_, err = l.Audit(ctx, AuditEntry{Action: "write"})
	must(t, err)
	recorder.Stop()
	a.Finished = time.Now()
	must(t, recorder.Close(ctx, a))
	must(t, l.Tidy(ctx, time.Time{}))
	return a.ID
}

func readLog(t *testing.T, l *Ledger, runID string) (log []string) {
	t.Helper()
	reader := &LogReader{Ledger: l, RunID: runID}
	for {
		events, err := reader.Next(t.Context())
		must(t, err)
		if len(events) == 0 {
			return log
		}
		for _, event := range events {
			log = append(log, string(event))
		}
	}
}
