package testlab

import (
	"bytes"
	"os/exec"
	"sync"
	"testing"
	"time"
)

// A Process is a program that a test started. It is killed, with its process
// group, when the test ends.
type Process struct {
	Cmd    *exec.Cmd
	output Buffer
	done   chan struct{}
	// leftNothing is set before done is closed.
	leftNothing bool
}

// Start starts cmd in a process group of its own, collecting whichever of its
// outputs are not already directed.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second // an orphan may keep the pipes open
	ownGroup(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		p.leftNothing = groupIsEmpty(cmd)
		close(p.done)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Kill kills the process and its group, and waits for it.
func (p *Process) Kill() {
	if p.Exited() && p.leftNothing {
		return // its ID may be another's by now
	}
	killGroup(p.Cmd)
	<-p.done
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process and returns its exit code, or -1 after a signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		t.Fatalf("%s did not end. Its output:\n%s", p.Cmd, p.Output())
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Output returns what the process has printed so far.
func (p *Process) Output() string { return p.output.String() }

// A Buffer is a bytes.Buffer that may be read while it is written.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
