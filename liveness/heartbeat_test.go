package liveness_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
)

func TestHeartbeat(t *testing.T) {
	remote := &liveness.Run{ID: "run-1", Terraform: liveness.ProcessID{Host: "elsewhere", PID: 7}}
	beatsEvery := func(interval time.Duration) func(time.Duration) (int64, error) {
		return func(elapsed time.Duration) (int64, error) { return 40 + int64(elapsed/interval), nil }
	}
	failsAfter := func(limit time.Duration) func(time.Duration) (int64, error) {
		return func(elapsed time.Duration) (int64, error) {
			if elapsed >= limit {
				return 0, errors.New("the store is down")
			}
			return 40, nil
		}
	}
	for name, c := range map[string]struct {
		run     *liveness.Run
		beat    func(elapsed time.Duration) (int64, error)
		verdict liveness.Verdict
		summary string
	}{
		"advancing":        {remote, beatsEvery(liveness.HeartbeatInterval), liveness.Alive, "is advancing"},
		"missing one beat": {remote, beatsEvery(2 * liveness.HeartbeatInterval), liveness.Alive, "is advancing"},
		// Beats from before we looked show nothing.
		"still":            {remote, beatsEvery(time.Hour), liveness.Unknown, "stood still for 11s"},
		"store down":       {remote, failsAfter(0), liveness.Unknown, "the store is down"},
		"store going down": {remote, failsAfter(time.Second), liveness.Unknown, "the store is down"},
		"bare holder":      {nil, beatsEvery(time.Second), liveness.Unknown, "no run record"},
		// A supervisor may beat on after its Terraform has gone.
		"ended": {&liveness.Run{ID: "run-1", Ended: time.Now()}, beatsEvery(time.Second), liveness.Unknown, "has ended"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				probe := liveness.HeartbeatProbe(func(_ context.Context, id string) (int64, error) {
					if id != "run-1" {
						t.Errorf("read the heartbeat of %q", id)
					}
					return c.beat(time.Since(start))
				})
				expect(t, ask(t, probe, liveness.Holder{Run: c.run}), c.verdict, c.summary)
			})
		})
	}
}
