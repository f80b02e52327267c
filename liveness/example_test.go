package liveness_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A lock's age plays no part: one sign of life decides.
func ExampleCheck() {
	holder := liveness.Holder{Lock: statelock.Lock{Who: "ci@runner-7", Created: time.Now().Add(-45 * time.Minute)}}
	agent := liveness.ProbeFunc(func(_ context.Context, h liveness.Holder) (liveness.Evidence, error) {
		return liveness.Evidence{
			Probe:   "agent",
			Verdict: liveness.Alive,
			Subject: liveness.Container,
			Summary: "a job is running as " + h.Lock.Who,
		}, nil
	})

	report := liveness.Check(context.Background(), holder, []liveness.Probe{liveness.ProcessProbe(), agent}, nil)
	fmt.Println(report.Verdict)
	for _, e := range report.Evidence {
		fmt.Printf("%s: %s: %s\n", e.Probe, e.Verdict, e.Summary)
	}
	// Output:
	// alive
	// process: unknown: the lock was taken on runner-7, and no run record names it; ask again from that host
	// agent: alive: a job is running as ci@runner-7
}

func ExampleDetectOrigin() {
	env := map[string]string{
		"GITHUB_ACTIONS":     "true",
		"GITHUB_REPOSITORY":  "acme/infra",
		"GITHUB_RUN_ID":      "81",
		"GITHUB_RUN_ATTEMPT": "2",
	}
	origin := liveness.DetectOrigin(func(name string) string { return env[name] }) // or os.Getenv
	fmt.Println(origin.Job.URL)
	// Output: https://github.com/acme/infra/actions/runs/81/attempts/2
}
