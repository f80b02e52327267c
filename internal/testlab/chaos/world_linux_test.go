package chaos

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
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
	// desk is the operator's checkout, for the commands that any commit will do for.
	desk    string
	history testlab.Buffer

	machinesMu sync.Mutex
	machines   map[string]*machine

	mu      sync.Mutex
	strikes []strike
	bareLog string
	// recoveryStruck is true from just before a fault strikes the operator.
	recoveryStruck atomic.Bool

	stuck    bool
	incident incident
}

// An incident is what became of a schedule that stopped applies.
type incident struct {
	happened, held bool
	// byHand are the steps that took a person.
	byHand []string
	// recovery is how the operator's recovery ended, if there was one.
	recovery string
}

func (l *lab) newWorld(t *testing.T, s schedule) *world {
	// Not t.TempDir: a plugin's socket goes here, and its path must be short.
	dir, err := os.MkdirTemp("", "chaos") //nolint:usetesting // see above
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w := &world{lab: l, t: t, schedule: s, dir: dir, binary: testlab.Tool(t, s.Binary), machines: map[string]*machine{}}
	w.cloud = newCloud(t, filepath.Join(dir, "objects"), w.note)
	w.env = append(w.startServers(), "LAB_OBJECTS="+w.cloud.dir, "TF_CLI_CONFIG_FILE="+w.providerMirror, "TFSAFE_BINARY="+w.binary,
		"TF_WORKSPACE="+s.Workspace, "TF_INPUT=0", fmt.Sprint("TFSAFE_PROBE_EC2=", s.Fleet == ec2Instances),
		// These more than halve the CPU time of a small plan.
		"TF_DISABLE_PLUGIN_TLS=1", "GOMAXPROCS=1", "GOGC=400")
	w.desk = w.checkOut(operator, checkout{Commit: s.Jobs[0].Commit})
	if s.Jobs[0].Action == applySaved {
		w.mustRun(w.desk, append([]string{w.tfsafePath, "plan", "--summary", "--out=" + filepath.Join(dir, sharedPlan)}, w.variables(sharedPlan)...)...)
	}
	for i, spec := range s.Jobs {
		w.jobs = append(w.jobs, w.prepareJob(jobNames()[i], spec))
	}
	return w
}

// command runs on a party's machine, and under its name.
func (w *world) command(party, dir string, args ...string) *exec.Cmd {
	m := w.machineOf(party)
	cmd := m.command(dir, args...)
	cmd.Env = slices.Concat(os.Environ(), w.env, m.env, []string{w.marker() + party, "TF_HTTP_USERNAME=" + party, "AWS_ACCESS_KEY_ID=" + party, "PGUSER=" + party})
	return cmd
}

func (w *world) mustRun(dir string, args ...string) {
	if code, output := w.execute(w.command(operator, dir, args...)); code != 0 {
		w.t.Fatalf("%s:\n%s", args, output)
	}
}

func (w *world) note(format string, args ...any) {
	fmt.Fprintln(&w.history, time.Now().UTC().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (w *world) job(name string) *job { return w.jobs[slices.Index(jobNames(), name)] }

// play runs the schedule until all work has ended, or until nothing moves any more.
func (w *world) play() {
	defer w.unleash(w.schedule.Faults...)()
	var jobs sync.WaitGroup
	defer jobs.Wait()
	jobs.Go(func() {
		for i, j := range w.jobs {
			if j.After {
				<-w.jobs[i-1].done
			}
			time.Sleep(j.Delay)
			jobs.Go(func() { w.runJob(j) })
		}
	})
	timeout := cmp.Or(w.schedule.StuckAfter, 2*time.Minute)
	for moved, last := time.Now(), 0; !w.isAtRest(); time.Sleep(500 * time.Millisecond) {
		if now := w.progress(); now != last {
			moved, last = time.Now(), now
		}
		if time.Since(moved) > timeout {
			w.stuck = true
			w.note("nothing moves: %v", w.processes())
			w.powerOff()
			return
		}
		w.attendToLock()
	}
}

// progress grows with each lock taken or freed, each object made and each job ended.
func (w *world) progress() int {
	locks := w.backend.jobLocks()
	count := 2*len(locks) + len(w.cloud.created()) - w.jobsLeft()
	if len(locks) > 0 && locks[len(locks)-1].freedBy == "" {
		count--
	}
	return count
}

func (w *world) jobsLeft() int {
	return len(slices.DeleteFunc(slices.Clone(w.jobs), (*job).hasEnded))
}

func (w *world) isAtRest() bool {
	return w.jobsLeft() == 0 && w.backend.underWay.Load() == 0 && (w.schedule.Fleet != oneHost || !slices.ContainsFunc(w.processes(), process.isAtWork))
}

func (w *world) powerOff() {
	for _, j := range w.jobs {
		w.machineOf(j.name).powerOff()
	}
}

// transcript tells the whole story, for a schedule that broke a check.
func (w *world) transcript() string {
	text := fmt.Sprintf("%+v\n%s\nexisting: %v\n", w.schedule, &w.history, w.cloud.existing())
	if w.backend.database != nil {
		for _, v := range w.backend.versions() {
			text += fmt.Sprintln(v.time.UTC().Format("15:04:05.000"), v.writer, "wrote", v.entries)
		}
	}
	for _, j := range w.jobs {
		text += fmt.Sprintf("\n%s:\n%s", j.name, j.transcript())
	}
	return text + "\nbare apply:\n" + w.bareLog
}
