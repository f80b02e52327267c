package chaos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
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
	init *exec.Cmd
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
	m.init = exec.Command("unshare", slices.Concat(unshare, []string{"sh", "-ec", `hostname "$0"; echo up; cat; exit`, name})...)
	_, inErr := m.init.StdinPipe()
	out, outErr := m.init.StdoutPipe()
	must(w.t, errors.Join(inErr, outErr, m.init.Start()))
	w.t.Cleanup(func() {
		m.powerOff()
		_ = m.init.Wait() // it was killed
	})
	_, err := fmt.Fscanln(out, new(string))
	must(w.t, err)
	return m
}

func (m *machine) powerOff() { _ = m.init.Process.Kill() } // it may be off

// command runs args on the machine. The shell keeps a pause from spreading to nsenter, and turns a signal into an exit code.
func (m *machine) command(dir string, args ...string) *exec.Cmd {
	pid := m.init.Process.Pid
	return exec.Command("nsenter", slices.Concat([]string{
		"--target", strconv.Itoa(pid), "--preserve-credentials", "--user", "--mount", "--uts", fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", pid),
		"sh", "-c", `cd "$0" && "$@"; exit $?`, dir,
	}, args)...)
}

// execute runs a machine's command. [testlab.Start] would kill its process group when the test ends, and
// a long campaign may have given that number to another by then. Here, what is left goes with the machine.
func (w *world) execute(cmd *exec.Cmd) (exitCode int, output string) {
	var all testlab.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &all
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &all
	}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second // an orphan may keep the pipes open
	must(w.t, cmd.Start())
	patience := time.AfterFunc(testlab.Patience, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // the exit code says how it ended
	if !patience.Stop() {
		w.t.Fatalf("%s did not end:\n%s", cmd, &all)
	}
	return cmd.ProcessState.ExitCode(), all.String()
}

// discard ends a throw-away machine whose job has ended. EC2 says so only once the machine can do nothing more.
func (w *world) discard(party string) {
	m := w.machineOf(party)
	m.powerOff()
	for w.has(party, anyProcess) || w.backend.underWay.Load()+w.store.underWay.Load() > 0 {
		time.Sleep(100 * time.Millisecond)
	}
	if m.instance != nil {
		m.instance.Terminate()
	}
	w.note("the machine of %s is gone", party)
}
