// Package process looks after one Terraform process, whatever stands in front of
// it: a script, a version manager or a container client.
//
// terraform-exec starts the program that it was given, which we call the
// leader. Terraform itself may be the leader, a descendant, or out of our sight.
// So this package finds the real process, sends signals to that, and does not
// take the leader's end for Terraform's. Only Linux shows enough to do so.
package process

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/proc"
)

const (
	pollInterval = 50 * time.Millisecond
	// quietStart is how long a command that prints nothing is given to start.
	quietStart = 2 * time.Second
	// slowStart is how long a wrapper is given to start Terraform.
	slowStart = 10 * time.Second
	// signalEcho is how long Terraform gets to report a signal that reached it
	// as well as us. Ours would be its second, which abandons unsaved work.
	signalEcho = 300 * time.Millisecond
)

// ErrWithdrawn is the cause of a cancellation that no signal is behind. It
// interrupts without the pause that guards against signals.
var ErrWithdrawn = errors.New("withdrawn before it had the lock")

// A Spec says how to recognise a command's processes, and how to stop them.
type Spec struct {
	// Marker is an entry, NAME=value, that only this command has in its environment.
	Marker string
	// Command is "plan" or "apply", and Token the end of an argument that only this
	// command has. They are empty for other commands, which are not identified.
	Command, Token string
	// Direct is true if the leader is Terraform itself.
	Direct bool
	// KillAfter, if positive, is how long an interrupted command may take to stop.
	KillAfter time.Duration

	// Ready reports whether Terraform has printed something of its own, after
	// which it handles signals. Stopping reports whether it says that it was interrupted.
	Ready, Stopping func() bool
	// Identified is called once Terraform's own process is found, if it is.
	Identified func(proc.Member)
	// Warn is told what a person has to know. It must not block.
	Warn func(format string, args ...any)
}

// An End is what was done to a command.
type End struct {
	// Interrupted is true if the context ended while it ran, and Killed if the
	// kill deadline then passed.
	Interrupted, Killed bool
	// Abandoned is true if the context that start got was cancelled.
	Abandoned bool
}

// A Start runs the command through terraform-exec, with these writers, to its end.
type Start func(ctx context.Context, stdout, stderr io.Writer) error

// Run calls start and returns its error. If ctx ends first, Terraform gets one
// interrupt. stdout and stderr, if set, get whole lines, and must not block.
func Run(ctx context.Context, spec Spec, stdout, stderr func(line []byte), start Start) (End, error) {
	return runOn(ctx, &host{spec: spec}, spec, stdout, stderr, start)
}

func runOn(ctx context.Context, sys system, spec Spec, stdout, stderr func(line []byte), start Start) (End, error) {
	// terraform-exec gets a context of its own. If it saw ours end while the
	// process starts, it would abandon the process.
	inner, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	c := &child{Spec: spec, system: sys, began: time.Now(), abandon: abandon, spoke: make(chan chan struct{})}
	if c.Stopping == nil {
		c.Stopping = func() bool { return false }
	}
	defer sys.takeTerminalBack()
	done := make(chan error, 1)
	go func() {
		// Linux kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		done <- start(inner, c.writer(stdout), c.writer(stderr))
	}()

	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	cancelled := ctx.Done()
	for {
		polled := make(chan struct{})
		select {
		case err := <-done:
			c.end.Abandoned = inner.Err() != nil
			return c.end, err
		case <-cancelled:
			cancelled = nil
		case polled = <-c.spoke:
		case <-tick.C:
			c.ticks++
		}
		c.step(ctx)
		close(polled)
	}
}

// A child is the state of one [Run]. All but its writers run on one goroutine.
type child struct {
	Spec
	system  system
	began   time.Time
	abandon context.CancelFunc
	// spoke asks the loop to poll now, and is answered by closing what was sent.
	spoke          chan chan struct{}
	heard, settled atomic.Bool

	leader    proc.ID
	terraform proc.Member
	stop      stop
	// ticks counts polls, which unlike the clock stand still while we are paused.
	// busyAt is the last at which the command was known to run.
	ticks, busyAt int
	end           End
}

func (c *child) step(ctx context.Context) {
	ready := c.isReady()
	c.identify(ready)
	c.settled.Store(ready && (c.Token == "" || c.terraform.PID != 0 || c.Ready()))
	if ctx.Err() != nil {
		c.stepTowardsStop(ctx, ready)
	}
	c.system.shareTerminal(c.leader, c.terraform, c.end.Interrupted || c.Stopping())
	c.releasePipes()
}

// isReady reports whether a signal would now find Terraform able to handle it.
func (c *child) isReady() bool {
	waited := time.Since(c.began)
	switch {
	case c.Token == "":
		return c.heard.Load() || waited > quietStart
	case c.Direct || c.terraform.PID != 0:
		return c.Ready() || waited > quietStart
	default:
		return c.Ready() || waited > slowStart
	}
}

func (c *child) writer(take func([]byte)) io.Writer {
	return writerFunc(func(line []byte) (int, error) {
		if string(line) == lastLine {
			return 0, io.EOF // a failed write is what makes terraform-exec stop reading
		}
		if take != nil {
			take(line)
		}
		c.heard.Store(true)
		// Terraform's next line may show that it has the lock, and by then we should know who it is.
		if !c.settled.Load() && (c.Token == "" || c.Ready()) {
			polled := make(chan struct{})
			c.spoke <- polled
			<-polled
		}
		return len(line), nil
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
