package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// The checker finds processes by their environment, and shares no code with the process probe.

type process struct {
	pid  int
	job  string
	args []string
}

func (p process) isTfsafe() bool { return filepath.Base(p.args[0]) == "tfsafe" }

func (p process) isCaller() bool {
	return p.isTfsafe() && !slices.Contains(p.args, "--tfsafe-supervisor")
}

var lockingCommands = []string{"plan", "apply", "taint", "state", "import"}

func (p process) isTerraform() bool {
	program := filepath.Base(p.args[0])
	return (program == "terraform" || program == "tofu") && len(p.args) > 1 && slices.Contains(lockingCommands, p.args[1])
}

func (p process) isProvider() bool {
	return strings.HasPrefix(filepath.Base(p.args[0]), "terraform-provider-")
}

func (p process) isProvisioner() bool {
	return len(p.args) == 3 && p.args[1] == "-c" && strings.HasSuffix(p.args[2], ": provisioner")
}

func anyProcess(process) bool { return true }

func (w *world) marker() string { return "CHAOS_JOB=" + w.dir + "/" }

// processes returns the world's own, without zombies, which have no environment.
func (w *world) processes() (found []process) {
	read := func(pid, name string) string {
		data, _ := os.ReadFile("/proc/" + pid + "/" + name) // it may have ended
		return strings.TrimSuffix(string(data), "\x00")
	}
	entries, _ := os.ReadDir("/proc") // the tests run on Linux
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		if _, rest, ours := strings.Cut(read(e.Name(), "environ"), w.marker()); ours {
			job, _, _ := strings.Cut(rest, "\x00")
			found = append(found, process{pid, job, strings.Split(read(e.Name(), "cmdline"), "\x00")})
		}
	}
	return found
}

func (w *world) has(job string, pick func(process) bool) bool {
	return slices.ContainsFunc(w.processes(), func(p process) bool { return p.job == job && pick(p) })
}

func (w *world) signal(job string, signal syscall.Signal, pick func(process) bool) (hit bool) {
	for _, p := range w.processes() {
		if p.job == job && pick(p) && syscall.Kill(p.pid, signal) == nil {
			hit = true
		}
	}
	return hit
}

// isAlive reports whether anything is left that acts under the lock.
func (w *world) isAlive(lock heldLock) bool {
	if lock.isInspection() {
		return w.has(lock.job, process.isTfsafe)
	}
	return w.has(lock.job, func(p process) bool { return p.isTerraform() || p.isProvisioner() })
}

// isAtWork leaves out what stays for ever: a killed Terraform's plugins, and a wrapper's tunnel.
func (p process) isAtWork() bool { return p.isTfsafe() || p.isTerraform() || p.isProvisioner() }
