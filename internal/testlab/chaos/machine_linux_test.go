package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// A fleetKind is what a schedule's jobs run on.
type fleetKind string

const (
	// Each job gets a new machine, which ends with it. Only of an instance can a probe tell that.
	ec2Instances fleetKind = "throw-away EC2 instances"
	containers   fleetKind = "throw-away machines with no probe"
	// oneHost outlasts its jobs, and the operator works on it too.
	oneHost fleetKind = "one lasting host"
)

// A machine has its own home, host name and PID namespace. All its processes end with it.
type machine struct {
	init *testlab.Process
	home string
	env  []string
	// instance is nil unless it is on EC2.
	instance *testlab.Instance
}

var unshare = []string{"--map-root-user", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"}

var tryNamespaces = sync.OnceValue(func() error { return shell(`"$0" "$@" nsenter --version`, append([]string{"unshare"}, unshare...)...) })

// machineOf starts a party's machine on first use.
func (w *world) machineOf(party string) *machine {
	name := party
	if w.schedule.Fleet == oneHost && party != foreigner {
		name = "host"
	}
	w.machinesMu.Lock()
	defer w.machinesMu.Unlock()
	if w.machines[name] == nil {
		w.machines[name] = w.boot(name)
	}
	return w.machines[name]
}

func (w *world) boot(name string) *machine {
	m := &machine{home: filepath.Join(w.dir, name, "home")}
	must(w.t, os.MkdirAll(m.home, 0o700))
	m.env = []string{"HOME=" + m.home, "XDG_STATE_HOME=" + m.home, "TMPDIR=" + m.home}
	if w.schedule.Fleet == ec2Instances && isJob(name) {
		m.instance = testlab.RunInstance(w.t, w.ec2, "us-east-1")
		for name, value := range m.instance.Env() {
			m.env = append(m.env, name+"="+value)
		}
	}
	// The shell is PID 1, and reaps orphans while it waits. Its input ends with the test's process, even if that is killed.
	cmd := exec.Command("unshare", slices.Concat(unshare, []string{"sh", "-ec", `hostname "$0"; echo up; cat; exit`, name})...)
	_, err := cmd.StdinPipe()
	must(w.t, err)
	m.init = testlab.Start(w.t, cmd)
	testlab.Eventually(w.t, "a machine to start", func() bool { return m.init.Output() != "" })
	if !strings.HasPrefix(m.init.Output(), "up") {
		w.t.Fatal(m.init.Output())
	}
	return m
}

// command runs args on the machine. The shell keeps a pause from spreading to nsenter, and turns a signal into an exit code.
func (m *machine) command(dir string, args ...string) *exec.Cmd {
	pid := m.init.Cmd.Process.Pid
	return exec.Command("nsenter", slices.Concat([]string{
		"--target", strconv.Itoa(pid), "--preserve-credentials", "--user", "--mount", "--uts", fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", pid),
		"sh", "-c", `cd "$0" && "$@"; exit $?`, dir,
	}, args)...)
}

// discard ends a throw-away machine whose job has ended. EC2 says so only once the machine can do nothing more.
func (w *world) discard(party string) {
	m := w.machineOf(party)
	m.init.Kill()
	for w.has(party, anyProcess) || w.backend.underWay.Load()+w.store.underWay.Load() > 0 {
		time.Sleep(100 * time.Millisecond)
	}
	if m.instance != nil {
		m.instance.Terminate()
	}
	w.note("the machine of %s is gone", party)
}
