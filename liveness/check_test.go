package liveness_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/liveness"
)

func says(e liveness.Evidence) liveness.Probe {
	return liveness.ProbeFunc(func(context.Context, liveness.Holder) (liveness.Evidence, error) { return e, nil })
}

func TestWeighing(t *testing.T) {
	now := time.Now()
	// An age of 0 leaves At zero: true as the probe looked.
	saw := func(verdict liveness.Verdict, subject liveness.Subject, age time.Duration) liveness.Probe {
		e := liveness.Evidence{Verdict: verdict, Subject: subject}
		if age != 0 {
			e.At = now.Add(-age)
		}
		return says(e)
	}
	var (
		processRuns  = saw(liveness.Alive, liveness.Process, 0)
		processGone  = saw(liveness.Dead, liveness.Process, 0)
		processEnded = saw(liveness.Dead, liveness.Process, 10*time.Minute)
		jobRuns      = saw(liveness.Alive, liveness.Container, 0)
		jobEnded     = saw(liveness.Dead, liveness.Container, 10*time.Minute)
		machineGone  = saw(liveness.Dead, liveness.Machine, 0)
		heartbeat    = saw(liveness.Alive, liveness.Activity, 0)
		earlierCall  = saw(liveness.Alive, liveness.Activity, 11*time.Minute)
		lastCall     = saw(liveness.Alive, liveness.Activity, 10*time.Minute)
		laterCall    = saw(liveness.Alive, liveness.Activity, 9*time.Minute)
		silence      = saw(liveness.Unknown, liveness.Activity, 0)
	)
	type probes = []liveness.Probe
	for _, c := range []struct {
		name   string
		probes probes
		want   liveness.Verdict
	}{
		{"no probes", nil, liveness.Unknown},
		{"silence", probes{silence, silence}, liveness.Unknown},
		{"a misspelt verdict", probes{saw("DEAD", liveness.Process, 0)}, liveness.Unknown},
		{"one sign of life", probes{silence, earlierCall}, liveness.Alive},
		{"one proof of death", probes{silence, jobEnded}, liveness.Dead},
		{"a container outlives its process", probes{jobRuns, processGone}, liveness.Dead},
		{"a process outlives its job", probes{processRuns, jobEnded}, liveness.Alive},
		{"a job ends after its process was seen", probes{saw(liveness.Alive, liveness.Process, time.Hour), jobEnded}, liveness.Alive},
		{"a pod is still listed on a machine that is gone", probes{jobRuns, machineGone}, liveness.Dead},
		{"a process outlives its machine", probes{processRuns, machineGone}, liveness.Alive},
		{"a heartbeat after the machine's end", probes{heartbeat, machineGone}, liveness.Alive},
		{"a machine outlives its job", probes{saw(liveness.Alive, liveness.Machine, 0), jobEnded}, liveness.Dead},
		{"process probes disagree", probes{processRuns, processGone}, liveness.Alive},
		{"container probes disagree", probes{jobRuns, jobEnded}, liveness.Alive},
		{"an unranked death and a running job", probes{saw(liveness.Dead, "", 0), jobRuns}, liveness.Alive},
		{"a heartbeat after the end", probes{heartbeat, jobEnded, processGone}, liveness.Alive},
		{"a call before the end", probes{earlierCall, jobEnded}, liveness.Dead},
		{"a call at the end", probes{lastCall, jobEnded}, liveness.Alive},
		{"a call after the job's end", probes{earlierCall, laterCall, jobEnded}, liveness.Alive},
		{"a call after the process's end", probes{laterCall, processEnded}, liveness.Alive},
		{"a call before the process was seen gone", probes{laterCall, processGone}, liveness.Dead},
	} {
		for range 2 {
			if got := liveness.Check(t.Context(), liveness.Holder{}, c.probes, nil).Verdict; got != c.want {
				t.Errorf("%s: got %s, want %s", c.name, got, c.want)
			}
			slices.Reverse(c.probes)
		}
	}
}

func TestProbesRunTogetherAndReportInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started sync.WaitGroup
		var probes []liveness.Probe
		var want []liveness.Evidence
		for i, name := range []string{"slow", "middling", "quick"} {
			started.Add(1)
			probes = append(probes, liveness.ProbeFunc(func(_ context.Context, h liveness.Holder) (liveness.Evidence, error) {
				started.Done()
				started.Wait()
				time.Sleep(time.Duration(3-i) * time.Second)
				return liveness.Evidence{Probe: name, Verdict: liveness.Alive, Summary: h.Run.ID}, nil
			}))
			want = append(want, liveness.Evidence{Probe: name, Verdict: liveness.Alive, Subject: liveness.Activity, Summary: "run-1", Observed: time.Now()})
		}
		report := liveness.Check(t.Context(), liveness.Holder{Run: &liveness.Run{ID: "run-1"}}, probes, nil)
		if diff := cmp.Diff(want, report.Evidence); diff != "" {
			t.Error(diff)
		}
	})
}

func TestBrokenProbeIsUnknownAndSilencesNoOther(t *testing.T) {
	dead := liveness.Evidence{Probe: "broken", Verdict: liveness.Dead, Subject: liveness.Process}
	for name, c := range map[string]struct {
		run            func(context.Context) error
		probe, summary string
	}{
		"error":               {func(context.Context) error { return errors.New("403") }, "broken", "could not run: 403"},
		"panic":               {func(context.Context) error { panic("hunter2") }, "probe 1", "could not run: it panicked"},
		"exit":                {func(context.Context) error { runtime.Goexit(); return nil }, "probe 1", "could not run: it panicked"},
		"late proof":          {func(ctx context.Context) error { <-ctx.Done(); return nil }, "broken", "could not run: no answer in time"},
		"ignores its context": {func(context.Context) error { time.Sleep(2 * time.Second); return nil }, "probe 1", "could not run: no answer in time"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				broken := liveness.ProbeFunc(func(ctx context.Context, _ liveness.Holder) (liveness.Evidence, error) { return dead, c.run(ctx) })
				job := says(liveness.Evidence{Verdict: liveness.Alive, Subject: liveness.Container})
				report := liveness.Check(t.Context(), liveness.Holder{}, []liveness.Probe{broken, job}, &liveness.CheckOptions{Timeout: time.Second})
				if e := report.Evidence[0]; report.Verdict != liveness.Alive || e.Verdict != liveness.Unknown || e.Probe != c.probe || e.Summary != c.summary {
					t.Errorf("got %+v", report)
				}
				time.Sleep(time.Minute) // lets a straggler end, or show that it cannot
			})
		})
	}
}

func TestCancelledCheckIsNeverDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		slow := liveness.ProbeFunc(func(ctx context.Context, _ liveness.Holder) (liveness.Evidence, error) {
			<-ctx.Done()
			return liveness.Evidence{}, ctx.Err()
		})
		report := liveness.Check(ctx, liveness.Holder{}, []liveness.Probe{says(liveness.Evidence{Verdict: liveness.Dead}), slow}, nil)
		if report.Verdict != liveness.Unknown || report.Evidence[0].Verdict != liveness.Dead {
			t.Errorf("got %+v", report)
		}
	})
}

func TestEvidenceIsOnePlainLine(t *testing.T) {
	const text = "a\x1b[2J\nVerdict: dead"
	e := liveness.Check(t.Context(), liveness.Holder{}, []liveness.Probe{says(liveness.Evidence{Probe: text, Summary: text, URL: text})}, nil).Evidence[0]
	for _, got := range []string{e.Probe, e.Summary, e.URL} {
		if got != "a Verdict: dead" {
			t.Errorf("got %q", got)
		}
	}
}
