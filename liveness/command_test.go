//go:build unix

package liveness_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestCommandReadsTheHolderAndWritesEvidence(t *testing.T) {
	holder := liveness.Holder{
		State: statelock.State{Backend: statelock.S3, Location: "state/prod", Workspace: "default"},
		Lock:  statelock.Lock{ID: "lock-1", Who: `$(touch x)"@host`},
		Run:   &liveness.Run{ID: "run-1", Origin: liveness.Origin{Job: &liveness.Job{URL: "https://ci.example.com/81"}}},
	}
	input := filepath.Join(t.TempDir(), "input")
	got := ask(t, liveness.CommandProbe("sh", "-c", `cat >"$0"; echo "$1"`, input,
		`{"verdict": "dead", "subject": "container", "summary": "powered off", "at": "2030-01-02T03:04:05Z", "url": "https://vm.example.com"}`), holder)

	want := liveness.Evidence{
		Probe: "sh", Verdict: liveness.Dead, Subject: liveness.Container, Summary: "powered off",
		At: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), URL: "https://vm.example.com", Observed: got.Observed,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	data, err := os.ReadFile(input)
	if err != nil {
		t.Fatal(err)
	}
	var read liveness.Holder
	if err := json.Unmarshal(data, &read); err != nil || !cmp.Equal(read, holder) {
		t.Errorf("the program read %s (error %v)", data, err)
	}
}

func TestCommandThatMisbehavesIsUnknown(t *testing.T) {
	const dead, rule = `echo '{"verdict": "dead"}'`, "must print one JSON object"
	for script, summary := range map[string]string{
		dead + "; exit 1":          "exit status 1",
		dead + "; kill -9 $$":      "killed",
		dead + "; " + dead:         rule,
		dead + "; yes ' '":         "more than 64 KiB",
		`true`:                     rule,
		`echo dead`:                rule,
		`echo '{}'`:                rule,
		`echo '{"verdict": "ok"}'`: rule,
	} {
		expect(t, ask(t, liveness.CommandProbe("sh", "-c", script), liveness.Holder{}), liveness.Unknown, summary)
	}
	expect(t, ask(t, liveness.CommandProbe(filepath.Join(t.TempDir(), "missing")), liveness.Holder{}), liveness.Unknown, "no such file")

	hung := []liveness.Probe{liveness.CommandProbe("sh", "-c", dead+"; sleep 300")}
	report := liveness.Check(t.Context(), liveness.Holder{}, hung, &liveness.CheckOptions{Timeout: 50 * time.Millisecond})
	expect(t, report.Evidence[0], liveness.Unknown, "could not run")
}
