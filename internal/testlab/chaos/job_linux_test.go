package chaos

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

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

const (
	sharedPlan    = "shared"
	noDestroyFlag = "--max-destroy=0"
)

func jobNames() []string { return []string{"job0", "job1", "job2"} }

// A job is one `tfsafe run` or `tfsafe apply`, in a checkout of its own.
type job struct {
	jobSpec
	name string
	// cancelled is true once the operator has cancelled it.
	cancelled bool
	// plan names the objects that it makes, and wants are the keys that it should leave.
	plan  string
	wants []string
	*testlab.Process
}

func (w *world) prepareJob(name string, spec jobSpec) (*job, *exec.Cmd) {
	j := &job{jobSpec: spec, name: name, plan: name, wants: spec.Objects}
	args := []string{w.tfsafePath()}
	if spec.Objects == nil {
		j.plan, j.wants = sharedPlan, w.schedule.SharedPlan
		args = append(args, "apply", filepath.Join(w.dir, sharedPlan))
	} else {
		args = slices.Concat(args, []string{"run", "--auto-approve", "--summary"}, w.cloud.expect(name, spec.Objects))
	}
	// The timeout is out of reach, so that a stuck queue shows as one.
	args = append(args, "--json", "--reclaim", "--lock-timeout=1h")
	if spec.NoDestroy {
		args = append(args, noDestroyFlag)
	}
	binary := w.binary
	if spec.Wrapper != "" {
		binary = w.wrap(binary, wrapperBody(spec.Wrapper))
	}
	args, binary = w.sabotageJob(args, binary)
	args = append(args, "--binary="+binary)
	var env []string
	switch spec.Runner {
	case supervised:
		args = append(args, "--supervise")
	case namespaced:
		if err := tryNamespace(); err != nil {
			w.t.Skip("the kernel allows no PID namespace: ", err)
		}
		args, env = slices.Concat(inNamespace, args), []string{"XDG_STATE_HOME=" + w.t.TempDir()}
	}
	cmd := w.command(name, args...)
	cmd.Env = append(cmd.Env, env...)
	return j, cmd
}

// wrap returns a script that stands in for program, which body knows as $REAL.
func (w *world) wrap(program, body string) string {
	return testlab.Script(w.t, "REAL='"+program+"'\n"+body)
}

func (w *world) tfsafePath() string {
	path, err := buildTfsafe()
	must(w.t, err)
	return path
}

// An ending is a job's last word. A job that was killed has none.
type ending struct {
	Type   string
	Result struct{ Outcome safeapply.Outcome }
	Error  struct {
		Reason   string
		ExitCode int `json:"exit_code"`
	}
}

func (j *job) ending() (last ending, said bool) {
	for line := range strings.Lines(j.Output()) {
		var e ending
		if json.Unmarshal([]byte(line), &e) == nil && (e.Type == "result" || e.Type == "error") {
			last, said = e, true
		}
	}
	return last, said
}

// transcript is the job's output, for people.
func (j *job) transcript() string {
	var text strings.Builder
	for line := range strings.Lines(j.Output()) {
		var event struct{ Type, Time, Message string }
		if json.Unmarshal([]byte(line), &event) != nil || event.Time == "" {
			text.WriteString(line)
		} else if _, clock, _ := strings.Cut(event.Time, "T"); event.Message != "" {
			text.WriteString(clock + " " + event.Type + ": " + event.Message + "\n")
		}
	}
	return text.String()
}
