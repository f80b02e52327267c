package process

import (
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tfsafe/tfsafe/internal/proc"
)

// A terminal is our controlling terminal, while it is lent to the command.
type terminal struct{ lent *os.File }

// shareTerminal lets a provisioner, or the ssh behind init, ask a question.
//
// The command runs in a background process group, and the kernel stops a whole
// such group when one member reads the terminal. So we do as a shell does: put
// it in the foreground, and let it go on. Ctrl-C then reaches it directly.
func (t *terminal) shareTerminal(leader proc.ID, terraform proc.Member, stopping bool) {
	var group int
	switch {
	case terraform.WantsTerminal():
		group = terraform.Group
	case leader.WantsTerminal():
		group = leader.PID
	}
	if stopping {
		t.takeTerminalBack() // a second Ctrl-C must not reach Terraform
	}
	if group > 1 && (stopping || t.lendTo(group)) {
		_ = syscall.Kill(-group, syscall.SIGCONT)
	}
}

// lendTo returns false if the terminal is not ours to lend.
func (t *terminal) lendTo(group int) bool {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	owner, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	if err != nil || owner != syscall.Getpgrp() || unix.IoctlSetPointerInt(int(tty.Fd()), unix.TIOCSPGRP, group) != nil {
		_ = tty.Close()
		return false
	}
	if t.lent != nil {
		_ = t.lent.Close()
	}
	t.lent = tty
	return true
}

func (t *terminal) takeTerminalBack() {
	if t.lent == nil {
		return
	}
	// We are in the background now, so the kernel would stop us for this unless SIGTTOU is blocked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	if unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before) == nil {
		_ = unix.IoctlSetPointerInt(int(t.lent.Fd()), unix.TIOCSPGRP, syscall.Getpgrp())
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	}
	_ = t.lent.Close()
	t.lent = nil
}
