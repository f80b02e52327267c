package liveness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// DefaultTimeout is how long [Check] gives a probe unless told otherwise.
const DefaultTimeout = 20 * time.Second

// A Report is a verdict and the evidence behind it, in the order of the probes.
type Report struct {
	Verdict  Verdict    `json:"verdict"`
	Evidence []Evidence `json:"evidence"`
}

// CheckOptions adjust [Check].
type CheckOptions struct {
	// Timeout limits each probe. The default is [DefaultTimeout].
	Timeout time.Duration
}

// Check runs the probes concurrently and weighs what they saw. A probe that
// fails, panics or overruns its timeout counts as [Unknown]. opts may be nil.
//
// Any sign of life makes the verdict [Alive]. A sign does not count if it is dated before
// the holder's proven end, if it shows only that something around a dead holder still runs,
// or if it is a container whose machine is gone. With no sign of life, any proof of death makes
// the verdict [Dead].
func Check(ctx context.Context, holder Holder, probes []Probe, opts *CheckOptions) Report {
	timeout := cmp.Or(cmp.Or(opts, &CheckOptions{}).Timeout, DefaultTimeout)
	evidence := make([]Evidence, len(probes))
	var wg sync.WaitGroup
	for i, probe := range probes {
		wg.Go(func() { evidence[i] = sanitize(runProbe(ctx, probe, holder, timeout), i) })
	}
	wg.Wait()
	report := Report{Verdict: weigh(evidence), Evidence: evidence}
	if report.Verdict == Dead && ctx.Err() != nil {
		report.Verdict = Unknown // a probe that was cut short might have objected
	}
	return report
}

func runProbe(ctx context.Context, probe Probe, holder Holder, timeout time.Duration) Evidence {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	observed := time.Now().UTC()
	answer := make(chan Evidence, 1)
	go func() {
		e := Evidence{Summary: "could not run: it panicked"}
		defer func() {
			_ = recover()
			answer <- e
		}()
		seen, err := probe.Probe(ctx, holder)
		if err != nil {
			seen = Evidence{Probe: seen.Probe, Summary: "could not run: " + err.Error()}
		}
		e = seen
	}()

	var e Evidence
	select {
	case e = <-answer:
	case <-ctx.Done():
		// A probe that honours its context answers now, with its name.
		select {
		case e = <-answer:
		case <-time.After(100 * time.Millisecond):
		}
		e = Evidence{Probe: e.Probe, Summary: "could not run: no answer in time"}
	}
	e.Observed = observed
	return e
}

func sanitize(e Evidence, index int) Evidence {
	if e.Verdict != Alive && e.Verdict != Dead {
		e.Verdict = Unknown
	}
	if e.Subject != Process && e.Subject != Container && e.Subject != Machine {
		e.Subject = Activity
	}
	e.Probe = cmp.Or(plain.Line(e.Probe), fmt.Sprintf("probe %d", index+1))
	e.Summary, e.URL = plain.Line(e.Summary), plain.Line(e.URL)
	return e
}

func weigh(evidence []Evidence) Verdict {
	verdict := Unknown
	for _, e := range evidence {
		switch e.Verdict {
		case Dead:
			verdict = Dead
		case Alive:
			if !slices.ContainsFunc(evidence, func(other Evidence) bool { return overrules(other, e) }) {
				return Alive
			}
		case Unknown:
		}
	}
	return verdict
}

func overrules(death, life Evidence) bool {
	switch {
	case death.Verdict != Dead, life.Subject == Process && death.Subject != Process:
		return false
	case death.Subject != Activity && life.Subject != Activity && death.Subject != life.Subject:
		return true
	case life.At.IsZero():
		return false
	case death.At.IsZero():
		return life.At.Before(death.Observed)
	}
	return life.At.Before(death.At)
}
