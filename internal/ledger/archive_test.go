package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

// promises are what writers were told is stored. A reader must find all that was promised before it began.
type promises struct {
	mu      sync.Mutex
	steps   map[string][]string
	jobs    map[string]job
	audited []string
	// users has the attempts that were given each contested plan.
	users map[string][]string
}

func (p *promises) add(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *promises) verify(ctx context.Context, l *Ledger) error {
	p.mu.Lock()
	steps, jobs, audited, users := maps.Clone(p.steps), maps.Clone(p.jobs), slices.Clone(p.audited), maps.Clone(p.users)
	p.mu.Unlock()

	trail, err := l.AuditTrail(ctx)
	if err != nil {
		return err
	}
	for _, id := range audited {
		if n := len(slices.DeleteFunc(slices.Clone(trail), func(e AuditEntry) bool { return e.ID != id })); n != 1 {
			return fmt.Errorf("audit entry %s was read %d times", id, n)
		}
	}
	for plan, given := range users {
		if use, err := l.PlanUse(ctx, plan); err != nil || len(given) != 1 || use.RunID != given[0] {
			return errors.Join(err, fmt.Errorf("plan %s was given to %q, and is used by %q", plan, given, use.RunID))
		}
	}
	runs, err := l.Runs(ctx)
	if err != nil {
		return err
	}
	for id, done := range steps {
		found := slices.DeleteFunc(slices.Clone(runs), func(run Run) bool { return run.ID != id })
		if len(found) != 1 || slices.Contains(done, "ended") && found[0].Ending == nil {
			return fmt.Errorf("run %s, after %q, was read as %+v", id, done, found)
		}
		if err := verifyApply(ctx, l, jobs[id], done); err != nil {
			return err
		}
	}
	return nil
}

func verifyApply(ctx context.Context, l *Ledger, j job, done []string) error {
	if !slices.Contains(done, "planned") {
		return nil
	}
	if a, _, err := l.FindAttempt(ctx, j.id); err != nil || a.ID == "" || slices.Contains(done, "ended") && a.Outcome == "" {
		return errors.Join(err, fmt.Errorf("attempt %s, after %q, was read as %+v", j.id, done, a))
	}
	journal, err := l.Journal(ctx, j.id)
	if len(journal) != 2*j.resources && (len(journal) != j.resources || slices.Contains(done, "journalled")) {
		return errors.Join(err, fmt.Errorf("the journal of %d resources, after %q, has %d entries", j.resources, done, len(journal)))
	}
	return err
}

// write does one thing of each kind, until it crashes.
func (p *promises) write(ctx context.Context, l *Ledger, resources int, plan string) error {
	l.inlineLimit = 2 << 10 // so that the index rolls all the time
	id, err := l.Audit(ctx, AuditEntry{Action: "unlock", Reason: strings.Repeat("x", resources*100)})
	if err != nil {
		return err
	}
	p.add(func() { p.audited = append(p.audited, id) })

	j := job{id: record.NewID(), purpose: ToApply, resources: resources}
	switch err := l.UsePlan(ctx, plan, j.id); {
	case err == nil:
		p.add(func() { p.users[plan] = append(slices.Clone(p.users[plan]), j.id) })
	case !errors.Is(err, store.ErrConflict):
		return err
	}
	j.done = func(step string) {
		p.add(func() {
			p.jobs[j.id] = j
			p.steps[j.id] = append(slices.Clone(p.steps[j.id]), step)
		})
	}
	return j.run(ctx, l)
}

func TestReadersMissAndDoubleNothingWhileWritersMoveRecordsAndCrash(t *testing.T) {
	t.Parallel()
	type process struct {
		Seed               uint64
		CrashAt, Resources int
		Plan               string
	}
	processes := rapid.Custom(func(t *rapid.T) process {
		return process{
			Seed:      rapid.Uint64Min(1).Draw(t, "seed"),
			CrashAt:   max(rapid.IntRange(-60, 90).Draw(t, "crash at"), 0),
			Resources: rapid.SampledFrom([]int{1, 2, 12}).Draw(t, "resources"),
			Plan:      rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "plan"),
		}
	})
	rapid.Check(t, func(rt *rapid.T) {
		machines := rapid.SliceOfN(rapid.SliceOfN(processes, 1, 3), 2, 3).Draw(rt, "machines")
		readerSeed := rapid.Uint64Min(1).Draw(rt, "reader")
		errs := make([]error, len(machines)+1)
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			s := newMemory()
			p := &promises{steps: map[string][]string{}, jobs: map[string]job{}, users: map[string][]string{}}
			var writers sync.WaitGroup
			for i, machine := range machines {
				writers.Go(func() {
					for _, each := range machine {
						l := New(&link{Store: s, seed: each.Seed, crashAt: each.CrashAt}, testState)
						if err := p.write(ctx, l, each.Resources, each.Plan); !errors.Is(err, errCrashed) {
							errs[i] = errors.Join(errs[i], err)
						}
					}
				})
			}
			writing, stop := context.WithCancel(ctx)
			go func() {
				writers.Wait()
				stop()
			}()
			var err error
			for reader := (&link{Store: s, seed: readerSeed}); writing.Err() == nil && err == nil; {
				err = p.verify(ctx, New(reader, testState))
			}
			<-writing.Done()
			errs[len(machines)] = errors.Join(err, recoverAndTidy(ctx, s), p.verify(ctx, New(s, testState)))
		})
		if err := errors.Join(errs...); err != nil {
			rt.Fatal(err)
		}
	})
}

// recoverAndTidy ends the incidents that the crashes left, and checks that the state is quiet then.
func recoverAndTidy(ctx context.Context, s *memory) error {
	time.Sleep(time.Hour)
	l := New(s, testState)
	open, err := l.OpenAttempts(ctx)
	for _, a := range open {
		err = errors.Join(err, l.Lift(ctx, []Hold{HoldFor(a, Unfinished, "crashed")}, "oncall", "checked"))
	}
	l.MarkUntidy()
	err = errors.Join(err, l.Tidy(ctx, time.Now()))
	if x := l.cache.lastIndex(); err == nil && s.len() != 1+len(x.Value.Segments) {
		return fmt.Errorf("the store still has %q", s.keys())
	}
	return err
}

func TestAPlanIsGivenBackOnlyByItsUserEvenFromASegment(t *testing.T) {
	ctx := t.Context()
	l := New(newMemory(), testState)
	must(t, l.UsePlan(ctx, "plan", "first"))
	must(t, l.roll(ctx, nil))
	must(t, l.ReturnPlan(ctx, "plan", "second"))
	if err := l.UsePlan(ctx, "plan", "second"); !errors.Is(err, store.ErrConflict) {
		t.Errorf("using a spent plan: %v", err)
	}
	must(t, l.ReturnPlan(ctx, "plan", "first"))
	must(t, l.roll(ctx, nil))
	must(t, l.UsePlan(ctx, "plan", "second"))
}

func TestALostSegmentIsAnErrorAndNotAnUnusedPlan(t *testing.T) {
	ctx := t.Context()
	s := newMemory()
	l := New(s, testState)
	must(t, l.UsePlan(ctx, "plan", "first"))
	must(t, l.roll(ctx, nil))
	maps.DeleteFunc(s.objects, func(key string, _ record.Copy[[]byte]) bool { return areaOf(key) == segmentArea })
	if err := New(s, testState).UsePlan(ctx, "plan", "second"); !errors.Is(err, store.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}
