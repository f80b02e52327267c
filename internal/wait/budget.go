package wait

import "time"

// longWait is when the interval between two polls stops growing.
const longWait = 10 * time.Second

// A budget is how much longer a run may wait, both for the current blocker and overall.
// Time spent planning or being approved does not count.
type budget struct {
	perBlocker, overall time.Duration

	blocker            string
	onBlocker, inTotal time.Duration
}

// setBlocker restarts the per-blocker timer when the blocker changes.
func (b *budget) setBlocker(id string) {
	if id != b.blocker {
		b.blocker = id
		b.onBlocker = 0
	}
}

// renew gives the same blocker its time again, and reports whether any is left overall.
func (b *budget) renew() bool {
	b.onBlocker = 0
	return b.remaining() > 0
}

func (b *budget) spend(d time.Duration) {
	b.onBlocker += d
	b.inTotal += d
}

func (b *budget) remaining() time.Duration {
	return max(min(b.perBlocker-b.onBlocker, b.overall-b.inTotal), 0)
}

// pollInterval is short at first, when a quick holder may be about to finish, and longer
// for those far back in the queue. It grows sooner where a poll is a write, which servers limit.
func (b *budget) pollInterval(ahead int, pollWrites bool) time.Duration {
	interval := max(min(b.onBlocker, longWait)/20, 100*time.Millisecond)
	if pollWrites {
		interval = max(interval, b.onBlocker/8)
	}
	return min(interval*time.Duration(max(ahead, 1)), 2*time.Second, b.remaining())
}
