package process

import (
	"context"
	"errors"
	"runtime"
	"time"
)

// acknowledgeTimeout is how long Terraform gets to say that it was interrupted,
// when the signal had to go through a wrapper.
const acknowledgeTimeout = 5 * time.Second

// A stop is how far the one graceful stop has got.
type stop struct {
	due, sent time.Time
	warned    bool
}

func (c *child) stepTowardsStop(ctx context.Context, ready bool) {
	if !c.end.Interrupted {
		c.end.Interrupted = true
		c.stop.due = time.Now()
		// A Terraform that is only starting has no work to abandon, and a pause would let it start some.
		if ready && !errors.Is(context.Cause(ctx), ErrWithdrawn) {
			c.stop.due = c.stop.due.Add(signalEcho)
		}
	}
	waited := time.Since(c.stop.sent)
	switch {
	case !ready || time.Now().Before(c.stop.due):
	case c.stop.sent.IsZero():
		c.stop.sent = time.Now()
		if !c.Stopping() {
			c.interrupt()
		}
	case c.KillAfter > 0 && waited > c.KillAfter && !c.end.Killed:
		c.end.Killed = true
		if !c.system.kill(c.leader, c.terraform) {
			c.abandon()
		}
	case c.Token != "" && c.terraform.PID == 0 && waited > acknowledgeTimeout && !c.Stopping() && !c.stop.warned:
		c.stop.warned = true
		c.Warn("The stop may not have reached Terraform, which runs out of sight behind the given binary and has not acknowledged it. " +
			"Interrupt it once where it runs, or let it finish.")
	}
}

func (c *child) interrupt() {
	if latest, found := c.system.findLeader(); found {
		c.leader = latest // terraform-exec may have asked for the version first
	}
	switch {
	case c.terraform.PID != 0:
		c.system.interrupt(c.terraform.ID)
	case c.leader.PID != 0:
		c.system.interruptBehind(c.leader)
	case runtime.GOOS != "windows": // where this would kill
		c.abandon()
	}
}
