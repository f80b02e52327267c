package safeapply

import (
	"cmp"
	"time"

	"github.com/tfsafe/tfsafe/locktimeout"
)

// patience is how much longer a call may wait. Time spent planning or being
// approved is not waiting.
type patience struct {
	perHolder, overall time.Duration

	holder            string
	onHolder, inTotal time.Duration
}

func newPatience(opts *Options, usual locktimeout.Recommendation) patience {
	if opts.LockTimeout != 0 {
		return patience{perHolder: opts.LockTimeout, overall: opts.LockTimeout}
	}
	// Before init, there is no state to have a history.
	return patience{perHolder: cmp.Or(usual.Timeout, opts.MaxWait), overall: opts.MaxWait}
}

// face starts the clock afresh if what is in the way has changed.
func (p *patience) face(holder string) {
	if holder != p.holder {
		p.holder, p.onHolder = holder, 0
	}
}

func (p *patience) spend(d time.Duration) {
	p.onHolder += d
	p.inTotal += d
}

func (p *patience) remaining() time.Duration {
	return max(min(p.perHolder-p.onHolder, p.overall-p.inTotal), 0)
}

// pause is the time between two looks. It is short at first, when a quick
// holder may be about to finish, and longer for those far back in the queue.
func (p *patience) pause(ahead int) time.Duration {
	pause := min(max(p.onHolder/20, 100*time.Millisecond), 500*time.Millisecond)
	return min(pause*time.Duration(max(ahead, 1)), 2*time.Second, p.remaining())
}
