package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// TestKillingTheCallerLosesNothing kills `apply --supervise` once for each seed in
// TFSAFE_TEST_KILLS, such as 1-200. Each kill is logged, so a campaign can be resumed.
func TestKillingTheCallerLosesNothing(t *testing.T) {
	testlab.Once(t, "the kill reaches only our own process")
	t.Parallel()
	var first, last uint64
	if _, err := fmt.Sscanf(cmp.Or(os.Getenv("TFSAFE_TEST_KILLS"), "1-4"), "%d-%d", &first, &last); err != nil {
		t.Fatalf("TFSAFE_TEST_KILLS takes FIRST-LAST: %v", err)
	}
	v := newVictim(t)
	v.plan(0).exits(0)
	v.apply(0).exits(0) // from here on, every apply replaces everything
	v.plan(1).exits(0)
	began := time.Now()
	reference := v.apply(1).says(`"seq":1`)
	startUp := time.Since(began)
	want := eventLines(reference.exits(0).stdout.String())

	for seed := first; seed <= last && !t.Failed(); seed++ {
		random, generation := rand.New(rand.NewPCG(seed, 0)), seed+1
		v.plan(generation).exits(0)
		runsBefore, caller := v.runIDs(), v.apply(generation)
		// One kill in five aims at the hand-over. The others follow a line of output, so that they spread evenly under any load.
		lines, delay := 1+random.IntN(len(want)), 20*time.Millisecond
		if random.IntN(5) == 0 {
			lines, delay = 0, startUp
		}
		for !caller.Exited() && strings.Count(caller.stdout.String(), "\n") < lines {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Duration(random.Int64N(int64(delay))))
		caller.Kill()
		heard := eventLines(caller.stdout.String())
		testlab.Eventually(t, "every process to end", func() bool { return !v.hasProcesses() })

		fate := "carried on"
		if runs := v.runIDs(); runs[0] == runsBefore[0] {
			fate = "never started"
			v.apply(generation).exits(0) // so its plan must be unspent
		} else {
			v.expectWholeLog(runs[0], heard, want)
		}
		if caller.Cmd.ProcessState.Success() {
			fate = "had finished"
		}
		v.expectNothingAmiss(generation)
		t.Logf("seed %d: killed after %d of %d events, and the run %s", seed, len(heard), len(want), fate)
	}
}

// A victim makes eight files, one after another, with the local provider.
type victim struct {
	*project
	tmp string
}

func newVictim(t *testing.T) victim {
	config, env := testlab.Mirrored(t, "local")
	config += `variable "generation" {}` + "\n"
	for i, before := 0, ""; i < 8; i, before = i+1, fmt.Sprint("local_file.f", i) {
		config += fmt.Sprintf("resource \"local_file\" \"f%d\" {\n  filename = \"made/${var.generation}-%[1]d\"\n"+
			"  content = \"x\"\n  depends_on = [%s]\n}\n", i, before)
	}
	tmp, err := os.MkdirTemp("", "kills") //nolint:usetesting // the providers' sockets need a short path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(tmp) })
	v := victim{newProject(t, config), tmp}
	v.Env = []string{"TF_CLI_CONFIG_FILE=" + env["TF_CLI_CONFIG_FILE"], "TMPDIR=" + tmp}
	return v
}

func (v victim) plan(generation uint64) *invocation {
	return v.tfsafe("plan", "--summary", "--out", "saved.tfplan", "--var", fmt.Sprint("generation=", generation))
}

func (v victim) apply(generation uint64) *invocation {
	return v.tfsafe("apply", "saved.tfplan", "--supervise", "--json", "--var", fmt.Sprint("generation=", generation))
}

func (v victim) runIDs() (ids []string) {
	for _, run := range v.runs() {
		ids = append(ids, run.ID)
	}
	return ids
}

// hasProcesses knows the project's processes by their environment.
func (v victim) hasProcesses() bool {
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	return slices.ContainsFunc(environments, func(path string) bool {
		env, _ := os.ReadFile(path)
		return bytes.Contains(env, []byte("TMPDIR="+v.tmp+"\x00"))
	})
}

// eventLines returns the whole lines that are events.
func eventLines(output string) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(output)), func(line string) bool {
		return !strings.HasSuffix(line, "\n") || !strings.Contains(line, `"seq":`)
	})
}

func (v victim) expectWholeLog(id string, heard, reference []string) {
	rest := eventLines(v.tfsafe("attach", id, "--json", "--after-seq", strconv.Itoa(len(heard))).exits(0).stdout.String())
	replayed := eventLines(v.tfsafe("attach", "--json").exits(0).stdout.String())
	if joined := slices.Concat(heard, rest); !slices.Equal(joined, replayed) {
		v.t.Errorf("heard and resumed:\n%s\nreplayed:\n%s", joined, replayed)
	}
	if got, want := v.shapeOf(replayed), v.shapeOf(reference); !slices.Equal(got, want) {
		v.t.Errorf("the log has %q, and an uninterrupted one %q", got, want)
	}
}

var saidWhenSlow = regexp.MustCompile(`The store is failing|^(Acquiring|Releasing) state lock`)

// shapeOf leaves out what differs between any two runs: times, IDs, and lines that only slowness causes.
func (v victim) shapeOf(lines []string) (shape []string) {
	for i, line := range lines {
		var e struct {
			Type, Address, Action, Phase, Message string
			Seq                                   int
		}
		if err := json.Unmarshal([]byte(line), &e); err != nil || e.Seq != i+1 {
			v.t.Errorf("event %d is %s", i+1, line)
		}
		if e.Type == "warning" {
			v.t.Logf("event %d warns: %s", e.Seq, e.Message)
		}
		if e.Type != "resource_progress" && !saidWhenSlow.MatchString(e.Message) {
			shape = append(shape, strings.Join([]string{e.Type, e.Address, e.Action, e.Phase}, " "))
		}
	}
	return shape
}

func (v victim) expectNothingAmiss(generation uint64) {
	if status := v.status(); status.Locked || status.Hold != nil || len(status.Queue) > 0 {
		v.t.Errorf("something is in the way: %+v", status)
	}
	made, _ := filepath.Glob(v.Path("made/*"))
	for _, path := range made {
		if name := filepath.Base(path); !strings.HasPrefix(name, fmt.Sprint(generation, "-")) || !bytes.Contains(v.backend.State(), []byte(`"made/`+name+`"`)) {
			v.t.Errorf("%s is stale, or missing from state", name)
		}
	}
	if len(made) != 8 {
		v.t.Errorf("the files are %q", made)
	}
	testlab.Eventually(v.t, "every process to end", func() bool { return !v.hasProcesses() })
	if left, _ := filepath.Glob(v.tmp + "/tfsafe*/*"); len(left) > 0 {
		v.t.Errorf("left behind: %q", left)
	}
}
