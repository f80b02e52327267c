package locktimeout_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tfsafe/tfsafe/locktimeout"
)

func durations(low, high time.Duration) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.Int64Range(int64(low), int64(high)), func(n int64) time.Duration { return time.Duration(n) })
}

// lastYear generates the applies of the past year, in any order.
func lastYear() *rapid.Generator[[]locktimeout.Sample] {
	now := time.Now()
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) locktimeout.Sample {
		return locktimeout.Sample{
			Duration:   time.Duration(rapid.IntRange(1, 600).Draw(t, "minutes"))*time.Minute - durations(0, time.Second).Draw(t, "less"),
			LowerBound: rapid.Bool().Draw(t, "lower bound"),
			Ended:      now.Add(-time.Duration(rapid.IntRange(0, 365).Draw(t, "days ago")) * day),
		}
	}), 1, 150)
}

func TestTimeoutCoversEveryApplyWithinItsLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		opts := locktimeout.Options{
			Multiplier: rapid.Float64Range(1, 100).Draw(t, "multiplier"),
			Floor:      durations(time.Second, day).Draw(t, "floor"),
		}
		if rapid.Bool().Draw(t, "capped") {
			opts.Ceiling = opts.Floor + durations(0, day).Draw(t, "room")
		}
		samples := lastYear().Draw(t, "samples")
		h := newHistory(t, &oneRecord{}, &opts)
		h.record(samples...)

		r := h.recommend()
		if r.Timeout < opts.Floor || opts.Ceiling > 0 && r.Timeout > opts.Ceiling || r.Samples != len(samples) {
			t.Fatalf("got %+v", r)
		}
		for _, s := range samples {
			if r.Timeout < time.Duration(float64(s.Duration)*opts.Multiplier) && (r.Timeout != opts.Ceiling || !strings.Contains(r.Reason, "the ceiling")) {
				t.Fatalf("%s does not cover %+v: %s", r.Timeout, s, r.Reason)
			}
		}
	})
}

func TestOnlyTheFirstFinishedApplyCanLowerTheTimeout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, &oneRecord{}, nil)
		before, finished := h.recommend(), false
		for _, s := range lastYear().Draw(t, "samples") {
			h.record(s)
			after := h.recommend()
			if after.Timeout < before.Timeout && (finished || s.LowerBound) {
				t.Fatalf("%+v lowered the timeout from %s to %s", s, before.Timeout, after.Timeout)
			}
			before, finished = after, finished || !s.LowerBound
		}
	})
}

func TestOrderOfRecordingDoesNotChangeTheTimeout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := lastYear().Draw(t, "samples")
		first, second := newHistory(t, &oneRecord{}, nil), newHistory(t, &oneRecord{}, nil)
		first.record(samples...)
		second.record(rapid.Permutation(samples).Draw(t, "shuffled")...)
		if a, b := first.recommend(), second.recommend(); a.Timeout != b.Timeout || a.Longest != b.Longest {
			t.Fatalf("%+v differs from %+v", a, b)
		}
	})
}

func TestExpectedEndOnlyMovesLaterAndNeverPastTheLongest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, &oneRecord{}, nil)
		h.record(lastYear().Draw(t, "samples")...)
		r := h.recommend()
		var end time.Duration
		for elapsed := time.Duration(0); elapsed < 11*time.Hour; elapsed += 7 * time.Minute {
			left, ok := r.Remaining(elapsed)
			if ok != (elapsed <= r.Longest) || ok && (left < 0 || elapsed+left < end || elapsed+left > r.Longest) {
				t.Fatalf("Remaining(%s) = %s, %t, after an expected end at %s; the longest is %s", elapsed, left, ok, end, r.Longest)
			}
			end = elapsed + left
		}
	})
}
