package tfcli

import "syscall"

// childAttributes are those of terraform-exec, which package child expects.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
