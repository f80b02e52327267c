package process

import (
	"context"
	"errors"
	"runtime"
	"syscall"
	"time"

	"github.com/tfsafe/tfsafe/internal/proc"
)

// acknowledgement is how long Terraform gets to say that it was interrupted,
// when the signal had to go through a wrapper.
const acknowledgement = 5 * time.Second

// A stop is how far the one graceful stop has got.
type stop struct {
	due, sent time.Time
	warned    bool
}

func (c *child) stepTowardsStop(ctx context.Context, ready bool) {
	if !c.end.Interrupted {
		c.end.Interrupted, c.stop.due = true, time.Now()
		// A Terraform that is only starting has no work to abandon, and a pause would let it start some.
		if ready && !errors.Is(context.Cause(ctx), ErrWithdrawn) {
			c.stop.due = c.stop.due.Add(signalEcho)
		}
	}
	switch waited := time.Since(c.stop.sent); {
	case !ready || time.Now().Before(c.stop.due):
	case c.stop.sent.IsZero():
		if c.stop.sent = time.Now(); !c.Stopping() {
			c.interrupt()
		}
	case c.KillAfter > 0 && waited > c.KillAfter && !c.end.Killed:
		c.end.Killed = true
		c.kill()
	case c.Token != "" && c.terraform.PID == 0 && waited > acknowledgement && !c.Stopping() && !c.stop.warned:
		c.stop.warned = true
		c.Warn("The stop may not have reached Terraform, which runs out of sight behind the given binary and has not acknowledged it. " +
			"Interrupt it once where it runs, or let it finish.")
	}
}

func (c *child) interrupt() {
	if latest, found := proc.Child(c.Marker); found {
		c.leader = latest // terraform-exec may have asked for the version first
	}
	// Either may have just ended.
	switch {
	case c.terraform.PID != 0:
		_ = c.terraform.Signal(syscall.SIGINT)
	case c.leader.PID != 0:
		_ = c.leader.Interrupt()
	case runtime.GOOS != "windows": // where this would kill
		c.abandon()
	}
}

func (c *child) kill() {
	plugins, others, _ := c.terraform.Survivors(c.terraform.Group) // a wrapper may have given it a group of its own
	for _, m := range append(append(plugins, others...), c.terraform) {
		_ = m.Signal(syscall.SIGKILL)
	}
	if c.leader.KillGroup() != nil {
		c.abandon()
	}
}
