//go:build unix

package scratch

import (
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

func isPrivate(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid() && info.Mode().Perm()&0o077 == 0
}

// Nothing is ever written to its input, so the read ends when the writer does.
const janitorScript = `trap '' HUP INT TERM; read -r _; ` +
	`command -p rm -rf -- "$1" && command -p rm -f -- "$1` + lockSuffix + `"; command -p rmdir -- "${1%/*}"`

// removeAfterDeath starts a shell that removes path when this process ends. It
// has a session of its own, to survive a kill of our process group. If it cannot
// start, as in an image with no shell, the next [Sweep] does its work.
func removeAfterDeath(path string) (dismiss func()) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return func() {}
	}
	defer input.Close()
	janitor := exec.Command("/bin/sh", "-c", janitorScript, "tfsafe-janitor", path)
	janitor.Stdin = input
	janitor.Dir = "/"
	janitor.Env = []string{}
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if janitor.Start() != nil {
		_ = lifeline.Close()
		return func() {}
	}
	return func() {
		_ = janitor.Process.Kill()
		_ = janitor.Wait()
		_ = lifeline.Close()
	}
}
