package chaos

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

type action string

const (
	run        action = "tfsafe run"
	applySaved action = "tfsafe apply, of a shared plan"
	dropIn     action = "the drop-in's apply"
	taint      action = "a guarded taint"
)

// taintedKey is in every commit.
const taintedKey = "a"

// A failure is how the provider fails one of a job's creates.
type failure string

const (
	failsBefore  failure = "before"
	failsAfter   failure = "after"
	failsTainted failure = "tainted"
)

var failureTexts = map[failure]string{
	failsBefore:  "StatusCode: 403, over quota",
	failsAfter:   "timeout while waiting for the object",
	failsTainted: "the object is unhealthy",
}

// The wrappers. All but the last are keys of [testlab.StandIns].
const (
	hidesExit2   = "hides exit code 2"
	pipesToTee   = "hides every exit code"
	ownGroup     = "moves it to another process group"
	startsTunnel = "leaves a tunnel open"
	garbles      = "garbles the output"
)

func wrapperBody(name string) string {
	if name == garbles {
		return testlab.Garbling
	}
	return testlab.StandIns[name]
}

type jobSpec struct {
	Action action
	checkout
	// It starts Delay after the job before it has started or, with After, ended.
	Delay time.Duration
	After bool

	Wrapper    string
	Supervised bool
	// Diff has it render its plan, which takes one more Terraform.
	Diff bool
	// NoDestroy is --max-destroy 0, and SaveEach is --save-state each.
	NoDestroy, SaveEach bool
	Failure             failure
}

const (
	sharedPlan       = "shared"
	noDestroySetting = "TFSAFE_MAX_DESTROY=0"
)

func jobNames() []string { return []string{"job0", "job1", "job2"} }

func isJob(party string) bool { return slices.Contains(jobNames(), party) }

// A job is one command of a pipeline, in a clone of its own.
type job struct {
	jobSpec
	name string
	// plan names the objects that it makes.
	plan string
	cmd  *exec.Cmd
	// cancelled is true once the operator has stopped it.
	cancelled bool
	output    testlab.Buffer

	// done is closed once the rest is set.
	done         chan struct{}
	began, ended time.Time
	exitCode     int
}

// A launch is what a job runs. Its binary is Terraform, or a wrapper.
type launch struct {
	args, env   []string
	dir, binary string
}

func (w *world) prepareJob(name string, spec jobSpec) *job {
	j := &job{jobSpec: spec, name: name, plan: name, done: make(chan struct{})}
	if spec.Action == applySaved {
		j.plan = sharedPlan
	}
	// The timeout is out of reach, so that a stuck queue shows as one.
	l := launch{
		args: append([]string{w.tfsafePath}, w.argumentsOf(j)...), env: []string{"TFSAFE_RECLAIM=true", "TFSAFE_LOCK_TIMEOUT=1h"},
		dir: w.checkOut(name, spec.checkout), binary: w.binary,
	}
	if spec.NoDestroy {
		l.env = append(l.env, noDestroySetting)
	}
	if spec.SaveEach {
		l.env = append(l.env, "TFSAFE_SAVE_STATE=each")
	}
	if spec.Wrapper != "" {
		l.binary = w.wrap(l.binary, wrapperBody(spec.Wrapper))
	}
	w.sabotageJob(j, &l)
	j.cmd = w.command(name, l.dir, l.args...)
	j.cmd.Env = slices.Concat(j.cmd.Env, l.env, []string{"TFSAFE_BINARY=" + l.binary})
	j.cmd.Stdout, j.cmd.Stderr = &j.output, &j.output
	return j
}

func (w *world) argumentsOf(j *job) (args []string) {
	switch j.Action {
	case taint:
		return []string{"tf", "taint", "-no-color", addressOf(taintedKey)}
	case applySaved:
		return []string{"apply", "--json", filepath.Join(w.dir, sharedPlan)}
	case dropIn:
		args = []string{"tf", "apply", "-auto-approve", map[bool]string{true: "-no-color", false: "-json"}[j.Diff]}
	case run:
		args = []string{"run", "--auto-approve", "--json", fmt.Sprint("--summary=", !j.Diff), fmt.Sprint("--supervise=", j.Supervised)}
	}
	args = append(args, w.variables(j.plan)...)
	if j.Failure != "" {
		newest := slices.DeleteFunc(j.Commit.keys(), func(key string) bool { return resourceOf(key) != early })
		args = append(args, "--var=failing="+newest[len(newest)-1], fmt.Sprintf("--var=failures={%s=%q}", j.Failure, failureTexts[j.Failure]))
	}
	return args
}

func (w *world) variables(plan string) []string {
	return []string{"--var=plan=" + plan, fmt.Sprintf("--var=work=%.3f", w.schedule.Work.Seconds())}
}

// wrap returns a script that stands in for program, which body knows as $REAL.
func (w *world) wrap(program, body string) string {
	return testlab.Script(w.t, "REAL='"+program+"'\n"+body)
}

// runJob returns once the job has ended, and a throw-away machine with it.
func (w *world) runJob(j *job) {
	defer close(j.done)
	j.began = time.Now()
	j.exitCode, _ = w.execute(j.cmd)
	w.note("%s exits %d", j.name, j.exitCode)
	if w.schedule.Fleet != oneHost {
		w.discard(j.name)
	}
	w.cloud.look()
	j.ended = time.Now()
}

func (j *job) hasEnded() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *job) providerFailed() bool {
	return j.Failure != "" && strings.Contains(j.output.String(), "Error: "+failureTexts[j.Failure])
}
