package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/proc"
)

// lastLine is blank, so that it spoils no output that terraform-exec parses.
const lastLine = " \t \t\t \t\t\t \t\t\t\t \n"

// lingerTicks gives a wrapper's filter, such as a tee, time to pass on the last lines.
const lingerTicks = 10

// releasePipes ends a command whose output is held open by a bystander.
//
// terraform-exec reads until every writer has closed the pipes, and a helper
// that a wrapper left in the background never does. So we write a last line
// into them ourselves. It comes after all real output, so none is lost.
func (c *child) releasePipes() {
	if c.Direct || c.system.exists(c.leader) || c.system.exists(c.terraform.ID) {
		c.busyAt = c.ticks
	}
	if c.ticks < c.busyAt+lingerTicks {
		return
	}
	c.busyAt = c.ticks
	c.system.releasePipes(c.leader)
}

func (h *host) releasePipes(leader proc.ID) {
	ours := pipesOf(os.Getpid())
	descendants := proc.Find(func(m proc.Member) bool { return leader.PID != 0 && m.Group == leader.PID || m.HasEnv(h.spec.Marker) })
	var held []string
	for _, m := range descendants {
		for name := range pipesOf(m.PID) {
			if path, shared := ours[name]; shared && isOurReadEnd(path) && !slices.Contains(held, path) {
				// For some commands, terraform-exec first runs another, which may be the leader that we know.
				if m.IsOurCommand() || IsTerraform(m.Executable()) {
					return // no bystander
				}
				held = append(held, path)
			}
		}
	}
	for _, path := range held {
		if f, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = f.WriteString("\n" + lastLine)
			_ = f.Close()
		}
	}
}

// ErrReleased is what [os/exec.Cmd.Run] returns for a command that succeeded, once [UntilReleased] has ended its output.
var ErrReleased = errors.New("only a bystander holds the output open")

// UntilReleased is for output that a [Start] copies itself. It passes that on to w, and fails at our last line.
func UntilReleased(w io.Writer) io.Writer {
	return writerFunc(func(chunk []byte) (int, error) {
		output, _, released := bytes.Cut(chunk, []byte("\n"+lastLine))
		n, err := w.Write(output)
		if err == nil && released {
			err = ErrReleased
		}
		return n, err
	})
}

// pipesOf maps each pipe that a process has open to a path that opens it.
func pipesOf(pid int) map[string]string {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir) // it may have ended
	found := map[string]string{}
	for _, entry := range entries {
		if name, _ := os.Readlink(dir + entry.Name()); strings.HasPrefix(name, "pipe:") {
			found[name] = dir + entry.Name()
		}
	}
	return found
}

// isOurReadEnd tells a pipe that Go opened for reading from one that we
// inherited and passed on, such as make's job server.
func isOurReadEnd(path string) bool {
	const accessMode, closeOnExec = 0o3, 0o2000000
	info, _ := os.ReadFile(strings.Replace(path, "/fd/", "/fdinfo/", 1))
	var position, flags int
	_, err := fmt.Sscanf(string(info), "pos: %d\nflags: %o", &position, &flags)
	return err == nil && flags&accessMode == os.O_RDONLY && flags&closeOnExec != 0
}
