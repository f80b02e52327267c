package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

const (
	// operator is the person on call, who follows the runbooks.
	operator = "operator"
	// foreigner is the engineer with a bare terraform.
	foreigner = "foreigner"
)

// A world is where one schedule plays out.
type world struct {
	*lab
	t        *testing.T
	schedule schedule
	dir      string
	binary   string
	env      []string
	cloud    *cloud
	backend  *backend
	store    *link
	jobs     []*job
	history  testlab.Buffer
	// over is true once every job has ended.
	over atomic.Bool

	mu      sync.Mutex
	strikes []strike
	bareLog string

	// attested are the IDs of the locks whose holder tfsafe could not prove dead.
	attested []string
	// askedForHold is true if the operator unlocked with --hold, as status advised.
	askedForHold   bool
	stuck          bool
	leftOutOfState int
	// recovery is how the incident ended, if there was one, and steps are its commands.
	recovery string
	steps    []string
}

func (l *lab) newWorld(t *testing.T, s schedule) *world {
	// Not t.TempDir: a plugin's socket goes here, and its path must be short.
	dir, err := os.MkdirTemp("", "chaos") //nolint:usetesting // see above
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w := &world{lab: l, t: t, schedule: s, dir: dir, binary: testlab.Tool(t, s.Binary), cloud: newCloud(t, dir, s.Work)}
	w.backend = w.startBackend()
	w.store, w.env = w.startStore()
	t.Cleanup(w.killAll)

	provider, mirror := testlab.Mirrored(t, "local")
	w.env = append(w.env, "TF_CLI_CONFIG_FILE="+mirror["TF_CLI_CONFIG_FILE"], "TFSAFE_BINARY="+w.binary, "XDG_STATE_HOME="+dir, "TMPDIR="+dir,
		"TF_HTTP_PASSWORD=unused-password", "TF_INPUT=0",
		// These more than halve the CPU time of a small plan.
		"TF_DISABLE_PLUGIN_TLS=1", "GOMAXPROCS=1", "GOGC=400")
	first := w.checkout(operator)
	must(t, errors.Join(os.MkdirAll(first, 0o700),
		os.WriteFile(filepath.Join(first, "main.tf"), []byte(w.backend.block+provider+w.cloud.config()), 0o600),
		os.WriteFile(filepath.Join(first, "terraform.tfstate"), []byte(seededState()), 0o600)))
	w.mustRun(w.binary, "init", "-force-copy", "-no-color")
	for _, name := range append(jobNames()[:len(s.Jobs)], foreigner) {
		must(t, os.CopyFS(w.checkout(name), os.DirFS(first)))
	}
	if s.SharedPlan != nil {
		plan := []string{w.tfsafePath(), "plan", "--summary", "--out=" + filepath.Join(dir, sharedPlan)}
		w.mustRun(append(plan, w.cloud.expect(sharedPlan, s.SharedPlan)...)...)
	}
	return w
}

// checkout has one name for every party, since they are one root module.
func (w *world) checkout(party string) string { return filepath.Join(w.dir, party, "stack") }

// command runs in a party's checkout, and under its name.
func (w *world) command(party string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = w.checkout(party)
	cmd.Env = slices.Concat(os.Environ(), w.env, []string{w.marker() + party, "TF_HTTP_USERNAME=" + party, "AWS_ACCESS_KEY_ID=" + party, "PGUSER=" + party})
	return cmd
}

func (w *world) mustRun(args ...string) {
	if p := testlab.Start(w.t, w.command(operator, args...)); p.Wait(w.t) != 0 {
		w.t.Fatalf("%s:\n%s", p.Cmd, p.Output())
	}
}

func (w *world) note(format string, args ...any) {
	fmt.Fprintln(&w.history, time.Now().UTC().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (w *world) killAll() {
	for _, p := range w.processes() {
		_ = syscall.Kill(p.pid, syscall.SIGKILL) // it may have ended
	}
}

// play runs the schedule until all work has ended and the lock is free, or until nothing moves any more.
func (w *world) play() {
	var commands []*exec.Cmd
	for i, spec := range w.schedule.Jobs {
		j, cmd := w.prepareJob(jobNames()[i], spec)
		w.jobs, commands = append(w.jobs, j), append(commands, cmd)
	}
	var faults sync.WaitGroup
	defer faults.Wait()
	defer w.over.Store(true)
	for _, f := range w.schedule.Faults {
		faults.Go(func() { w.inflict(f) })
	}
	for i, j := range w.jobs {
		time.Sleep(j.Delay)
		j.Process = testlab.Start(w.t, commands[i])
	}

	timeout := cmp.Or(w.schedule.StuckAfter, 2*time.Minute)
	for moved, last := time.Now(), 0; ; time.Sleep(200 * time.Millisecond) {
		running := len(slices.DeleteFunc(slices.Clone(w.jobs), func(j *job) bool { return j.Exited() }))
		if now := len(w.backend.jobLocks()) + len(w.cloud.created()) - running; now != last {
			moved, last = time.Now(), now
		}
		if running == 0 && w.backend.underWay.Load() == 0 && !slices.ContainsFunc(w.processes(), w.isAtWork) {
			w.over.Store(true)
			faults.Wait()
			if _, locked := w.backend.holder(); !locked {
				return
			}
		}
		if time.Since(moved) > timeout {
			w.stuck = true
			w.note("nothing moves: %v", w.processes())
			w.killAll()
			return
		}
		w.attendToLock()
	}
}

// transcript tells the whole story, for a schedule that broke a check.
func (w *world) transcript() string {
	text := fmt.Sprintf("%+v\n%s\ncreated: %v\nexisting: %v\n", w.schedule, &w.history, w.cloud.created(), w.cloud.existing())
	for _, j := range w.jobs {
		if j.Process != nil {
			text += fmt.Sprintf("\n%s:\n%s", j.name, j.transcript())
		}
	}
	return text + "\nbare apply:\n" + w.bareLog
}
