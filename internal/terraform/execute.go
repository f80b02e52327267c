package terraform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/record"
)

const (
	// quietStart is how long a command that prints nothing is given to start.
	quietStart = 2 * time.Second
	// signalEcho is how long Terraform gets to report a signal that reached it
	// as well as us. Ours would be its second, which abandons unsaved work.
	signalEcho = 300 * time.Millisecond
	markerVar  = "TFSAFE_COMMAND_ID"
)

// ErrWithdrawn is the cause of a cancellation that no signal is behind. It
// interrupts without the pause that guards against signals.
var ErrWithdrawn = errors.New("withdrawn before it had the lock")

// An Exit is how a command ended.
type Exit struct {
	// Code is -1 if a signal ended the process.
	Code int
	// Interrupted is true if the context ended while it ran, and Killed if the
	// kill deadline then passed.
	Interrupted, Killed bool
	// Process leads its process group. It is zero where that cannot be known.
	Process proc.ID

	command, stderr string
}

// Stderr returns what a failed command printed there, without known secrets.
func (e Exit) Stderr() string { return e.stderr }

// Err returns nil if the command succeeded.
func (e Exit) Err() error {
	switch {
	case e.Code == 0:
		return nil
	case e.Interrupted:
		return fmt.Errorf("terraform %s was interrupted: %w", e.command, context.Canceled)
	}
	return fmt.Errorf("terraform %s failed with exit code %d: %s", e.command, e.Code, e.stderr)
}

type command struct {
	name string
	// Nil writers discard. Neither may block or fail.
	stdout, stderr io.Writer
	env            map[string]string
	userAgent      string
	// anyWorkspace runs in the user's own data directory.
	anyWorkspace bool
	started      func(proc.ID)
	// stopping is set once Terraform says that it was interrupted.
	stopping *atomic.Bool
	redactor *Redactor
}

// execute runs call, which starts one process through tf, until that process
// ends. An error means that it did not start, or that its output made no sense.
func (c *CLI) execute(ctx context.Context, tf *tfexec.Terraform, cmd command, call func(ctx context.Context, stdout io.Writer) error) (Exit, error) {
	if err := ctx.Err(); err != nil {
		return Exit{}, err
	}
	id := record.NewID()
	cleanUp, err := c.configure(tf, cmd, id)
	if err != nil {
		return Exit{}, err
	}
	defer cleanUp()

	// terraform-exec gets a context of its own. If it saw ours end while the
	// process starts, it would abandon the process.
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	s := &supervision{cmd: cmd, killAfter: c.killAfter, cancel: cancel, spoke: make(chan struct{}), done: make(chan struct{})}
	stdout := s.notice(cmd.stdout)
	tf.SetStdout(stdout)
	tf.SetStderr(s.notice(cmd.stderr))
	go func() {
		// Linux kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(s.done)
		err = call(inner, stdout)
	}()
	exit := s.supervise(ctx, markerVar+"="+id)

	failure, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case failed:
		exit.Code = failure.ExitCode()
		_, exit.stderr, _ = strings.Cut(err.Error(), "\n")
		if cmd.redactor == nil {
			cmd.redactor = c.Redactor(Variables{})
		}
		exit.stderr = cmd.redactor.Redact(strings.TrimSpace(plain.Text(exit.stderr)))
	case inner.Err() != nil:
		// It exited 0 all the same. Formatting this error can panic.
	case err != nil:
		return exit, fmt.Errorf("running %s %s: %w", c.binary, cmd.name, err)
	}
	return exit, nil
}

// A supervision forwards one cancellation to one process.
type supervision struct {
	cmd         command
	killAfter   time.Duration
	cancel      context.CancelFunc
	once        sync.Once
	spoke, done chan struct{}
}

func (s *supervision) notice(w io.Writer) io.Writer {
	return writerFunc(func(p []byte) {
		s.once.Do(func() { close(s.spoke) })
		if w != nil {
			_, _ = w.Write(p)
		}
	})
}

func (s *supervision) supervise(ctx context.Context, marker string) Exit {
	exit := Exit{command: s.cmd.name}
	// Once Terraform has printed something, it handles signals.
	select {
	case <-s.spoke:
	case <-time.After(quietStart):
	case <-s.done:
		return exit
	}
	// It has no work to abandon yet, and a pause would let it start some.
	cancelledEarly := ctx.Err() != nil
	if s.cmd.started != nil {
		exit.Process, _ = proc.Child(marker)
		s.cmd.started(exit.Process)
	}
	select {
	case <-ctx.Done():
	case <-s.done:
		return exit
	}

	exit.Interrupted = true
	if !cancelledEarly && !errors.Is(context.Cause(ctx), ErrWithdrawn) && s.endsWithin(signalEcho) {
		return exit
	}
	if exit.Process.PID == 0 {
		exit.Process, _ = proc.Child(marker)
	}
	if s.cmd.stopping == nil || !s.cmd.stopping.Load() {
		s.interrupt(exit.Process)
	}
	if s.killAfter > 0 && !s.endsWithin(s.killAfter) {
		exit.Killed = true
		if exit.Process.KillGroup() != nil {
			s.cancel()
		}
	}
	<-s.done
	return exit
}

func (s *supervision) interrupt(process proc.ID) {
	switch {
	case process.PID != 0:
		_ = process.Interrupt() // it may have just ended
	case runtime.GOOS != "windows": // where cancelling would kill
		s.cancel()
	}
}

func (s *supervision) endsWithin(d time.Duration) bool {
	select {
	case <-s.done:
		return true
	case <-time.After(d):
		return false
	}
}

// A writerFunc is a writer that cannot fail: terraform-exec stops draining
// Terraform's output after a failed write.
type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
