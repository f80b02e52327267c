package detach

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Supported says whether [Start] works here.
const Supported = true

const (
	// marker is an argument, since children do not inherit those, and since a
	// program that does not know it is likely to refuse it.
	marker = "--tfsafe-supervisor"
	// lineFD is the first descriptor after the standard three.
	lineFD = 3
)

// Start runs program in a session of its own, with no terminal and none of our
// standard streams. An empty program is this one, even if its file has been replaced.
func Start(program string, env []string) (*Process, *Line, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours := os.NewFile(uintptr(ends[0]), "supervisor")
	theirs := os.NewFile(uintptr(ends[1]), "caller")
	defer theirs.Close()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{os.Args[0], marker}}
	if program != "" {
		cmd = exec.Command(program, marker)
	}
	// When a job ends, GitHub's runner kills every process that has this variable.
	cmd.Env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, "RUNNER_TRACKING_ID=") })
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// An inherited pipe or lock would keep its owner waiting for the child. A nil entry closes that descriptor.
	cmd.ExtraFiles = make([]*os.File, lastInherited()-lineFD+1)
	cmd.ExtraFiles[0] = theirs
	if err := cmd.Start(); err != nil {
		_ = ours.Close()
		return nil, nil, err
	}
	exited := make(chan struct{})
	p := &Process{Process: cmd.Process, Exited: exited}
	go func() {
		_ = cmd.Wait() // so that it leaves no zombie while we live
		p.State = cmd.ProcessState
		close(exited)
	}()
	return p, newLine(ours), nil
}

// lastInherited returns the highest descriptor that a child would inherit, among those that shells use.
func lastInherited() int {
	for fd := 255; fd > lineFD; fd-- {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			return fd
		}
	}
	return lineFD
}

// Answer returns the line to the parent, or nil unless [Start] started this process.
func Answer() *Line {
	if len(os.Args) != 2 || os.Args[1] != marker {
		return nil
	}
	if kind, err := syscall.GetsockoptInt(lineFD, syscall.SOL_SOCKET, syscall.SO_DOMAIN); err != nil || kind != syscall.AF_UNIX {
		return nil
	}
	syscall.CloseOnExec(lineFD)
	return newLine(os.NewFile(lineFD, "caller"))
}
