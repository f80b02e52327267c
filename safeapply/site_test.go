package safeapply_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A site is one state on a loopback http backend, and the store that its runs share.
type site struct {
	t        *testing.T
	backend  *httpbackend.Server
	storeDir string
	store    *testlab.TappedStore
}

// newSite also marks the test as parallel.
func newSite(t *testing.T) *site {
	t.Parallel()
	dir, err := store.NewDir(t.TempDir())
	must(t, err)
	return &site{t: t, backend: testlab.HTTPBackend(t), storeDir: dir.Path(), store: &testlab.TappedStore{Store: dir}}
}

// A checkout is a working directory of a site, and all that its runners have said.
type checkout struct {
	*testlab.Stack
	site *site
	t    *testing.T
	log  testlab.Buffer

	mu     sync.Mutex
	events []safeapply.Event
}

func (s *site) checkout(config string) *checkout {
	c := s.localCheckout(config)
	c.Write("backend.tf", s.backend.Block())
	c.Init()
	return c
}

// localCheckout has a state of its own, and is not initialised.
func (s *site) localCheckout(config string) *checkout {
	c := &checkout{Stack: testlab.NewStack(s.t, config), site: s, t: s.t}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("output in %s:\n%.20000s", c.Dir, &c.log)
		}
	})
	return c
}

func (c *checkout) runner(opts safeapply.Options) *safeapply.Runner {
	c.t.Helper()
	opts.Binary = cmp.Or(opts.Binary, c.Binary)
	if opts.Store == nil {
		opts.Store = c.site.store
	}
	if opts.Output == nil {
		opts.Output = &c.log
	}
	if opts.OnEvent == nil {
		opts.OnEvent = func(e safeapply.Event) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.events = append(c.events, e)
		}
	}
	r, err := safeapply.New(c.Dir, &opts)
	must(c.t, err)
	return r
}

// plain returns a runner with default options.
func (c *checkout) plain() *safeapply.Runner { return c.runner(safeapply.Options{}) }

func (c *checkout) job() job { return job{Dir: c.Dir, Binary: c.Binary, Store: c.site.storeDir} }

func (c *checkout) run(opts safeapply.Options) *safeapply.Result {
	c.t.Helper()
	result, err := c.runner(opts).Run(c.t.Context(), nil)
	must(c.t, err)
	return result
}

// savedPlan plans into the file saved.tfplan.
func (c *checkout) savedPlan(opts safeapply.Options) *safeapply.Plan {
	c.t.Helper()
	plan, err := c.runner(opts).Plan(c.t.Context(), &safeapply.PlanOptions{Out: c.Path("saved.tfplan")})
	must(c.t, err)
	return plan
}

func (c *checkout) status() *safeapply.Status {
	c.t.Helper()
	status, err := c.plain().Status(c.t.Context())
	must(c.t, err)
	return status
}

func (c *checkout) eventsOf(kind safeapply.EventType) []safeapply.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.events), func(e safeapply.Event) bool { return e.Type != kind })
}

func (c *checkout) awaitEvent(kind safeapply.EventType) safeapply.Event {
	c.t.Helper()
	testlab.Eventually(c.t, "the event "+string(kind), func() bool { return len(c.eventsOf(kind)) > 0 })
	return c.eventsOf(kind)[0]
}

func (c *checkout) awaitOutput(text string) {
	c.t.Helper()
	testlab.Eventually(c.t, "the output "+text, func() bool { return strings.Contains(c.log.String(), text) })
}

func (c *checkout) state() statelock.State {
	backend, err := statelock.ReadBackend(c.Dir, nil)
	must(c.t, err)
	return backend.State()
}

func (c *checkout) ledger() *ledger.Ledger { return ledger.New(c.site.store.Store, c.state()) }

// awaitBoundRun waits until a run has learned which lock is its own.
func (c *checkout) awaitBoundRun() (bound ledger.Attempt) {
	c.t.Helper()
	testlab.Eventually(c.t, "a run to learn its lock", func() bool {
		runs, err := c.ledger().OpenAttempts(c.t.Context())
		must(c.t, err)
		for _, bound = range runs {
			if bound.LockID != "" && bound.LockID == c.site.backend.LockID() {
				return true
			}
		}
		return false
	})
	return bound
}

// A call is a Run or Apply in the background.
type call struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{}
	result *safeapply.Result
	err    error
}

func background(t *testing.T, do func(context.Context) (*safeapply.Result, error)) *call {
	ctx, cancel := context.WithCancel(t.Context())
	c := &call{t: t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.result, c.err = do(ctx)
	}()
	t.Cleanup(func() { _, _ = c.wait() })
	return c
}

func (c *checkout) start(opts safeapply.Options) *call {
	r := c.runner(opts)
	return background(c.t, func(ctx context.Context) (*safeapply.Result, error) { return r.Run(ctx, nil) })
}

func (c *call) wait() (*safeapply.Result, error) {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(testlab.Patience):
		c.t.Fatal("the call did not return")
	}
	return c.result, c.err
}

// ends waits, and checks the outcome and the error. No outcome means no result.
func (c *call) ends(outcome safeapply.Outcome, wantErr error) *safeapply.Result {
	c.t.Helper()
	result, err := c.wait()
	wantError(c.t, err, wantErr)
	if got := cmp.Or(result, &safeapply.Result{}).Outcome; got != outcome {
		c.t.Fatalf("outcome = %q, want %q (error: %v)", got, outcome, err)
	}
	return result
}

// foreignLock is the record of an apply on another machine.
func foreignLock(id string, age time.Duration) []byte {
	return fmt.Appendf(nil, `{"ID":%q,"Operation":"OperationTypeApply","Who":"ci@runner-7","Created":%q}`, id, time.Now().Add(-age).Format(time.RFC3339))
}

func resources(names ...string) (config string) {
	for _, name := range names {
		config += fmt.Sprintf("resource \"terraform_data\" %q {}\n", name)
	}
	return config
}

func namesIn(t *testing.T, state []byte) (names []string) {
	t.Helper()
	if state == nil {
		return nil
	}
	var parsed struct{ Resources []struct{ Name string } }
	must(t, json.Unmarshal(state, &parsed))
	for _, r := range parsed.Resources {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return names
}

// wantState checks that the state holds just these resources, and is not locked.
func (s *site) wantState(names ...string) {
	s.t.Helper()
	if got := namesIn(s.t, s.backend.State()); !slices.Equal(got, names) {
		s.t.Errorf("the state holds %q, want %q", got, names)
	}
	if id := s.backend.LockID(); id != "" {
		s.t.Errorf("the state is still locked by %s", id)
	}
}

func (c *checkout) wantHolds(causes ...safeapply.HoldCause) {
	c.t.Helper()
	var got []safeapply.HoldCause
	for _, hold := range c.status().Holds {
		got = append(got, hold.Cause)
	}
	if !slices.Equal(got, causes) {
		c.t.Errorf("holds = %q, want %q", got, causes)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("error = %v, want %v", got, want)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.5000s", part, text)
		}
	}
}

func wantNoText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q appears in:\n%.5000s", part, text)
		}
	}
}

func skipOn(t *testing.T, why string, binaries ...string) {
	t.Helper()
	if slices.Contains(binaries, testlab.BinaryName()) {
		t.Skip(why)
	}
}

// wrapper writes a shell script that poses as the binary. In body, $REAL is the real one.
func (c *checkout) wrapper(body string) string {
	return testlab.StandIn(c.t, body)
}

// awaitBoundRunInFlight is awaitBoundRun for the apply of a gated resource, not its plan.
func (c *checkout) awaitBoundRunInFlight(name string) ledger.Attempt {
	c.t.Helper()
	c.AwaitStarted(name)
	return c.awaitBoundRun()
}

// decisions returns the audit trail without its applies.
func (c *checkout) decisions() []safeapply.AuditEntry {
	c.t.Helper()
	trail, err := c.plain().Audit(c.t.Context())
	must(c.t, err)
	return withoutApplies(trail)
}

func withoutApplies(trail []safeapply.AuditEntry) []safeapply.AuditEntry {
	return slices.DeleteFunc(trail, func(e safeapply.AuditEntry) bool { return e.Apply != nil })
}
