//go:build unix

package script

import (
	"os/exec"
	"syscall"
)

// cancelAsGroup keeps a script that is asked again and again from leaving a
// hung child behind each time.
func cancelAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
