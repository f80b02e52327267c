package safeapply_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// elsewhere returns a runner that shares only the store: it has no checkout, binary or local log.
func (s *site) elsewhere() *safeapply.Runner {
	r, err := safeapply.New(s.t.TempDir(), &safeapply.Options{
		Store: s.store, Binary: "no-such-binary", Backend: statelock.HTTP, BackendConfig: map[string]string{"address": s.backend.URL()},
	})
	must(s.t, err)
	return r
}

func (s *site) attach(id string) *safeapply.Handle {
	s.t.Helper()
	h, err := s.elsewhere().Attach(s.t.Context(), id)
	must(s.t, err)
	return h
}

func (s *site) runs() []safeapply.RunInfo {
	s.t.Helper()
	runs, err := s.elsewhere().Runs(s.t.Context())
	must(s.t, err)
	return runs
}

func eventsAfter(t *testing.T, h *safeapply.Handle, after int64) (events []safeapply.Event) {
	t.Helper()
	for e, err := range h.Events(t.Context(), after) {
		must(t, err)
		events = append(events, e)
	}
	return events
}

// followUntil returns the events up to the first that says text.
func followUntil(t *testing.T, h *safeapply.Handle, text string) (events []safeapply.Event) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testlab.Patience)
	defer cancel()
	for e, err := range h.Events(ctx, 0) {
		must(t, err)
		if events = append(events, e); strings.Contains(e.Message, text) {
			return events
		}
	}
	t.Fatalf("the run ended without saying %q: %+v", text, events)
	return nil
}

func wantNumbered(t *testing.T, events []safeapply.Event, runID string, state statelock.State) {
	t.Helper()
	for i, e := range events {
		if e.Seq != int64(i+1) || e.RunID != runID || e.State != state {
			t.Fatalf("event %d of run %s is %+v", i+1, runID, e)
		}
	}
}

func TestARunIsListedAndItsStoredLogEqualsItsEvents(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a") + `output "answer" { value = 42 }`)
	result := c.run(safeapply.Options{StoreLog: true, Actor: "deploy", Labels: map[string]string{"ticket": "42"},
		Env: map[string]string{"TFSAFE_ORIGIN_URL": "https://ci.example.com/1"}})

	wantNumbered(t, c.events, result.RunID, c.state())
	var phases []string
	for _, e := range c.events {
		if e.Type == safeapply.EventPhaseStarted || e.Type == safeapply.EventPhaseEnded {
			phases = append(phases, fmt.Sprint(e.Phase, " ", e.Took > 0))
		}
	}
	const want = "queued false, queued true, waiting false, waiting true, planning false, planning true, " +
		"waiting false, waiting true, applying false, applying true"
	if got := strings.Join(phases, ", "); got != want {
		t.Errorf("phases, and whether each has ended: %s", got)
	}

	run := s.runs()[0]
	if run.ID != result.RunID || run.Operation != safeapply.OperationApply || run.Outcome != safeapply.Applied || run.Actor != "deploy" ||
		run.Labels["ticket"] != "42" ||
		run.JobURL != "https://ci.example.com/1" || run.Summary.Add != 1 || run.Phases[safeapply.PhaseApplying] <= 0 || !run.Finished.After(run.Started) {
		t.Errorf("run = %+v", run)
	}
	h := s.attach(run.ID)
	if diff := cmp.Diff(c.events[3:], eventsAfter(t, h, 3)); diff != "" {
		t.Errorf("(-heard +stored):\n%s", diff)
	}
	if got, err := h.Wait(t.Context()); err != nil || got.Outcome != safeapply.Applied || got.Plan.ID != result.Plan.ID || string(got.Outputs["answer"]) != "42" {
		t.Errorf("Wait = %+v, %v", got, err)
	}
	wantError(t, h.Cancel(t.Context(), safeapply.CancelRequest{By: "ops"}), safeapply.ErrRunEnded)
	for _, id := range []string{record.NewID(), "../holds", run.ID[:20]} {
		_, err := s.elsewhere().Attach(t.Context(), id)
		wantError(t, err, safeapply.ErrNoRun)
	}
}

func TestRunsAreFollowedAndCancelledThroughTheStoreAlone(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	s := newSite(t)
	applier, queuer, planner := s.checkout(testlab.Gated("a")), s.checkout(""), s.checkout("")
	applying := applier.start(safeapply.Options{})
	applier.AwaitStarted("a")
	queued := queuer.start(safeapply.Options{})
	r := planner.plain()
	waiting := background(t, func(ctx context.Context) (*safeapply.Result, error) {
		_, err := r.Plan(ctx, nil)
		return nil, err
	})
	// A run writes its record in the background, and Attach gives that only two seconds.
	testlab.Eventually(t, "the runs to be listed", func() bool { return len(s.runs()) == 3 })
	by := safeapply.CancelRequest{By: "ops", Reason: "wrong branch"}

	for call, id := range map[*call]string{queued: queuer.awaitEvent(safeapply.EventQueued).RunID, waiting: planner.awaitEvent(safeapply.EventWaiting).RunID} {
		must(t, s.attach(id).Cancel(t.Context(), by))
		call.ends("", context.Canceled)
	}
	h := s.attach(applier.awaitBoundRun().ID) // as the lock's status names it
	followUntil(t, h, "creating terraform_data.a")
	if info, err := h.Info(t.Context()); err != nil || info.Outcome != "" || info.Phase != safeapply.PhaseApplying || info.Progress.Total != 1 {
		t.Errorf("Info = %+v, %v", info, err)
	}
	must(t, h.Cancel(t.Context(), by))
	if err := h.Cancel(t.Context(), by); !errors.Is(err, safeapply.ErrRunEnded) {
		must(t, err)
	}
	applying.ends(safeapply.Interrupted, context.Canceled)
	wantNoText(t, applier.log.String(), "Two interrupts")
	s.wantState("a")

	result, err := h.Wait(t.Context())
	if _, typed := errors.AsType[*safeapply.TerraformError](err); !typed || safeapply.CategoryOf(err) != safeapply.CategoryInterrupted ||
		result.Outcome != safeapply.Interrupted {
		t.Errorf("Wait = %+v, %v", result, err)
	}
	for _, run := range s.runs() {
		if run.Outcome != safeapply.Interrupted || run.CancelledBy != "ops" {
			t.Errorf("run = %+v", run)
		}
	}
	trail, err := s.elsewhere().Audit(t.Context())
	trail = withoutApplies(trail)
	if must(t, err); len(trail) < 6 || trail[0].Action != "cancel" || trail[0].Reason != by.Reason || trail[1].Decision != trail[0].ID {
		t.Errorf("audit = %+v", trail)
	}
}

// A notingStore tells of each key that it has written.
type notingStore struct {
	store.Store
	wrote func(key string)
}

func (s notingStore) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	version, err := s.Store.Put(ctx, key, value, expected)
	if err == nil {
		s.wrote(key)
	}
	return version, err
}

func TestARunIsFoundByAnEventThatCameBeforeItsRecord(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	var looks atomic.Int32
	lookedAgain, listed := make(chan struct{}), make(chan struct{})
	noteListed := sync.OnceFunc(func() { close(listed) })
	s.store.Store = notingStore{s.store.Store, func(key string) {
		if strings.HasPrefix(key, "calls/") {
			noteListed()
		}
	}}
	s.store.Tap = func(ctx context.Context, method, key string) error {
		switch {
		case !strings.HasPrefix(key, "calls/") || strings.HasSuffix(key, "cancel"):
		case method == "Get" && strings.Contains(key, "/apply/") && looks.Add(1) == 2:
			close(lookedAgain)
		case method == "Get" && looks.Load() > 2: // Attach looks only a few times, and a slow write could outlast them
			select {
			case <-listed:
			case <-ctx.Done():
			}
		case method == "Put":
			select {
			case <-lookedAgain:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	applying := c.start(safeapply.Options{})
	h := s.attach(c.awaitEvent(safeapply.EventPhaseStarted).RunID)
	if result, err := h.Wait(t.Context()); err != nil || result.Outcome != safeapply.Applied {
		t.Errorf("Wait = %+v, %v", result, err)
	}
	applying.ends(safeapply.Applied, nil)
}

func TestAUsedPlanSaysHowItsRunEndedAndTheStoreKeepsNoOutput(t *testing.T) {
	s := newSite(t)
	c := s.checkout(`resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo unmasked-$((6*7)); test -f fixed" }
}`)
	for _, want := range []safeapply.Outcome{safeapply.Failed, safeapply.Applied} {
		plan := c.savedPlan(safeapply.Options{})
		first, _ := c.plain().Apply(t.Context(), plan)
		_, err := c.plain().Apply(t.Context(), plan)
		wantError(t, err, safeapply.ErrPlanUsed)
		if used, ok := errors.AsType[*safeapply.PlanUsedError](err); !ok || used.Outcome != want || used.RunID != first.RunID {
			t.Errorf("got %v, want the outcome %s", err, want)
		}
		c.Write("fixed", "")
	}
	var outcomes []safeapply.Outcome
	for _, run := range s.runs() {
		outcomes = append(outcomes, run.Outcome)
	}
	if got := fmt.Sprint(outcomes); got != "[refused applied planned refused failed planned]" {
		t.Errorf("outcomes = %s", got)
	}
	wantText(t, c.log.String(), "unmasked-42")
	keys, err := s.store.List(t.Context(), "archive")
	if err != nil || len(keys) == 0 {
		t.Fatalf("the runs are not in the archive: %v", err)
	}
	for _, key := range keys {
		data, _, err := s.store.Get(t.Context(), key)
		must(t, err)
		wantNoText(t, string(data), "unmasked-42")
	}
}

func TestARunThatDoesNotAnswerIsNeitherEndedNorCancelled(t *testing.T) {
	s := newSite(t)
	state, err := s.elsewhere().State(t.Context())
	must(t, err)
	records, id := ledger.New(s.store, state), record.NewID()
	must(t, records.NewTracker(ledger.Run{ID: id, Purpose: ledger.ToApply, Phase: "applying"}).Open(t.Context(), records)) // on a machine that has gone
	h := s.attach(id)
	safeapply.SetSilence(h, 100*time.Millisecond)

	wantError(t, h.Cancel(t.Context(), safeapply.CancelRequest{By: "ops"}), safeapply.ErrNotAcknowledged)
	_, err = h.Wait(t.Context())
	wantError(t, err, safeapply.ErrRunSilent)
	if run := s.runs()[0]; run.Outcome != "" {
		t.Errorf("run = %+v", run)
	}
}

func TestARunNeedsNoListing(t *testing.T) {
	s := newSite(t)
	s.store.Tap = func(_ context.Context, _, key string) error {
		if strings.HasPrefix(key, "calls/") {
			return fs.ErrPermission
		}
		return nil
	}
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	if warnings := c.eventsOf(safeapply.EventWarning); !slices.ContainsFunc(warnings,
		func(e safeapply.Event) bool { return strings.Contains(e.Message, "Could not record the end") }) {
		t.Errorf("warnings = %+v", warnings)
	}
	s.wantState("a")
}
