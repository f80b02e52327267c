package locktimeout

import (
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// A Recommendation is a lock timeout and the history behind it.
type Recommendation struct {
	// Timeout is a whole number of seconds, unless an option that set it is not.
	Timeout time.Duration
	// Reason is one sentence saying why.
	Reason string
	// Samples is how many applies were recorded in the last year.
	Samples int
	// Longest is the longest of those, and Typical the median of the latest
	// that ran to their end. Each is zero if there is none.
	Longest, Typical time.Duration

	known []time.Duration // sorted
}

// Remaining estimates how much longer an apply that has run for elapsed will
// take, from the past applies that ran at least as long. It returns false if
// there was none.
func (r Recommendation) Remaining(elapsed time.Duration) (time.Duration, bool) {
	elapsed = max(elapsed, 0)
	first, _ := slices.BinarySearch(r.known, elapsed)
	if first == len(r.known) {
		return 0, false
	}
	return median(r.known[first:]) - elapsed, true
}

func recommend(d durations, o Options) Recommendation {
	var r Recommendation
	var longest sample
	var complete int
	for _, w := range d.Weeks {
		r.Samples += w.Samples
		complete += w.Complete
		if w.Longest.Duration > longest.Duration {
			longest = w.Longest
		}
		if !slices.Contains(d.Recent, w.Longest) {
			r.known = append(r.known, w.Longest.Duration)
		}
	}
	var finished []time.Duration
	for _, s := range d.Recent {
		r.known = append(r.known, s.Duration)
		if !s.LowerBound {
			finished = append(finished, s.Duration)
		}
	}
	slices.Sort(r.known)
	slices.Sort(finished)
	r.Longest = longest.Duration
	r.Typical = median(finished)

	scaled := time.Duration(float64(longest.Duration) * o.Multiplier)
	r.Timeout = (scaled + time.Second - 1).Truncate(time.Second)
	why := fmt.Sprintf("%v times the longest apply on record (%s; %d recorded)", o.Multiplier, longest.describe(), r.Samples)
	if complete == 0 && r.Timeout < o.Default {
		r.Timeout = o.Default
		why = "the default, because no finished apply is on record"
	}
	switch {
	case r.Timeout < o.Floor:
		r.Timeout = o.Floor
		why = "the floor, which is above " + why
	case o.Ceiling > 0 && r.Timeout > o.Ceiling:
		r.Timeout = o.Ceiling
		why = "the ceiling, which is below " + why
	}
	r.Reason = fmt.Sprintf("The lock timeout is %s: %s.", plain.Duration(r.Timeout), why)
	return r
}

func (s sample) describe() string {
	text := plain.Duration(s.Duration) + " on " + s.Ended.Format(time.DateOnly)
	if s.LowerBound {
		return "at least " + text
	}
	return text
}

func median(sorted []time.Duration) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[len(sorted)/2]
}
