package locktimeout_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

const day = 24 * time.Hour

var prod = statelock.State{Backend: statelock.S3, Location: "state/prod.tfstate", Workspace: "default"}

func TestMain(m *testing.M) {
	testlab.SeedProperties()
	m.Run()
}

// oneRecord is a store of one value in memory, for tests that write thousands of times.
type oneRecord struct {
	store.Store
	value  []byte
	writes int
}

func (r *oneRecord) Get(context.Context, string) ([]byte, store.Version, error) {
	if r.writes == 0 {
		return nil, store.Absent, store.ErrNotFound
	}
	return r.value, store.Version(strconv.Itoa(r.writes)), nil
}

func (r *oneRecord) Put(_ context.Context, _ string, value []byte, _ store.Version) (store.Version, error) {
	r.value, r.writes = value, r.writes+1
	return store.Version(strconv.Itoa(r.writes)), nil
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Context() context.Context
	Fatal(...any)
}

// A history ends its test at the first error.
type history struct {
	*locktimeout.History
	t tester
}

func newHistory(t tester, s store.Store, opts *locktimeout.Options) history {
	t.Helper()
	h, err := locktimeout.New(s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return history{h, t}
}

func (h history) record(samples ...locktimeout.Sample) {
	h.t.Helper()
	for _, s := range samples {
		if err := h.Record(h.t.Context(), prod, s); err != nil {
			h.t.Fatal(err)
		}
	}
}

func (h history) recommend() locktimeout.Recommendation {
	h.t.Helper()
	r, err := h.Recommend(h.t.Context(), prod)
	if err != nil {
		h.t.Fatal(err)
	}
	return r
}

func took(d time.Duration) locktimeout.Sample { return locktimeout.Sample{Duration: d} }

func failedAfter(d time.Duration) locktimeout.Sample {
	return locktimeout.Sample{Duration: d, LowerBound: true}
}

func newDir(t *testing.T) store.Store {
	t.Helper()
	s, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRecommendation(t *testing.T) {
	type samples = []locktimeout.Sample
	for _, c := range []struct {
		name    string
		opts    locktimeout.Options
		samples samples
		timeout time.Duration
		reason  string
	}{
		{"no history", locktimeout.Options{}, nil,
			2 * time.Hour, "2h: the default, because no finished apply is on record."},
		{"own default", locktimeout.Options{Default: 3 * time.Hour}, nil,
			3 * time.Hour, "3h: the default, because no finished apply is on record."},
		{"longest apply", locktimeout.Options{}, samples{took(time.Minute), took(83 * time.Minute), took(time.Hour)},
			124*time.Minute + 30*time.Second, "2h4m30s: 1.5 times the longest apply on record (1h23m on 2000-01-01; 3 recorded)."},
		{"own multiplier, rounded up", locktimeout.Options{Multiplier: 2}, samples{took(time.Hour + time.Millisecond)},
			2*time.Hour + time.Second, "2h0m1s: 2 times the longest apply on record (1h on 2000-01-01; 1 recorded)."},
		{"added by hand", locktimeout.Options{}, samples{{Duration: time.Hour, Ended: time.Date(1999, 3, 4, 0, 0, 0, 0, time.UTC)}},
			90 * time.Minute, "1h30m: 1.5 times the longest apply on record (1h on 1999-03-04; 1 recorded)."},
		{"dated in the future", locktimeout.Options{}, samples{{Duration: time.Hour, Ended: time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)}},
			90 * time.Minute, "1h30m: 1.5 times the longest apply on record (1h on 2000-01-01; 1 recorded)."},
		{"floor", locktimeout.Options{}, samples{took(20 * time.Second)},
			10 * time.Minute, "10m: the floor, which is above 1.5 times the longest apply on record (20s on 2000-01-01; 1 recorded)."},
		{"ceiling", locktimeout.Options{Ceiling: 5 * time.Minute}, samples{took(time.Hour)},
			5 * time.Minute, "5m: the ceiling, which is below 1.5 times the longest apply on record (1h on 2000-01-01; 1 recorded)."},
		{"a long failure raises it", locktimeout.Options{}, samples{took(time.Minute), failedAfter(time.Hour)},
			90 * time.Minute, "1h30m: 1.5 times the longest apply on record (at least 1h on 2000-01-01; 2 recorded)."},
		{"a quick failure does not lower it", locktimeout.Options{}, samples{failedAfter(time.Second)},
			2 * time.Hour, "2h: the default, because no finished apply is on record."},
		{"a failure can outlast the default", locktimeout.Options{}, samples{failedAfter(2 * time.Hour)},
			3 * time.Hour, "3h: 1.5 times the longest apply on record (at least 2h on 2000-01-01; 1 recorded)."},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHistory(t, &oneRecord{}, &c.opts)
				h.record(c.samples...)
				if r := h.recommend(); r.Timeout != c.timeout || r.Reason != "The lock timeout is "+c.reason || r.Samples != len(c.samples) {
					t.Errorf("got %s from %d samples: %s\nwant %s: %s", r.Timeout, r.Samples, r.Reason, c.timeout, c.reason)
				}
			})
		})
	}
}

func TestLongApplyOutlastsAThousandShortOnesAndAgesOutAfterAYear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, h := time.Now(), newHistory(t, &oneRecord{}, nil)
		h.record(took(83 * time.Minute))
		for range 1000 {
			time.Sleep(time.Hour)
			h.record(took(20 * time.Second))
		}
		time.Sleep(time.Until(start.Add(366 * day)))
		r := h.recommend()
		if r.Longest != 83*time.Minute || r.Typical != 20*time.Second || r.Samples != 1001 {
			t.Errorf("after a year: %+v", r)
		}
		if left, ok := r.Remaining(45 * time.Minute); !ok || left != 38*time.Minute {
			t.Errorf("Remaining(45m) = %s, %t; want 38m", left, ok)
		}
		time.Sleep(14 * day)
		if r := h.recommend(); r.Longest != 20*time.Second || r.Timeout != 10*time.Minute {
			t.Errorf("two weeks later: %+v", r)
		}
	})
}

func TestRecordStaysBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s oneRecord
		h := newHistory(t, &s, nil)
		for range 600 { // five years
			time.Sleep(3 * day)
			h.record(failedAfter(30*day - time.Nanosecond))
			if len(s.value) > 20<<10 {
				t.Fatalf("the record is %d bytes after %d samples", len(s.value), s.writes)
			}
		}
	})
}

func TestRemaining(t *testing.T) {
	h := newHistory(t, &oneRecord{}, nil)
	if left, ok := h.recommend().Remaining(0); ok {
		t.Errorf("Remaining without a history = %s", left)
	}
	h.record(took(time.Minute), took(2*time.Minute), took(3*time.Minute), took(10*time.Minute), took(time.Hour))
	r := h.recommend()
	for elapsed, want := range map[time.Duration]time.Duration{
		-time.Hour:        3 * time.Minute, // the holder's clock is ahead
		0:                 3 * time.Minute,
		150 * time.Second: 450 * time.Second,
		11 * time.Minute:  49 * time.Minute,
	} {
		if left, ok := r.Remaining(elapsed); !ok || left != want {
			t.Errorf("Remaining(%s) = %s, %t; want %s", elapsed, left, ok, want)
		}
	}
	if left, ok := r.Remaining(61 * time.Minute); ok {
		t.Errorf("Remaining past the longest apply = %s", left)
	}
}

func TestHistoriesShareAStoreAndKeepStatesApart(t *testing.T) {
	s, staging := newDir(t), prod
	staging.Location = "state/staging.tfstate"
	var wg sync.WaitGroup
	for range 10 {
		h := newHistory(t, s, nil)
		wg.Go(func() {
			if err := h.Record(t.Context(), prod, took(time.Hour)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for state, want := range map[statelock.State]int{prod: 10, staging: 0} {
		if r, err := newHistory(t, s, nil).Recommend(t.Context(), state); err != nil || r.Samples != want {
			t.Errorf("%s has %d samples (error %v), want %d", state, r.Samples, err, want)
		}
	}
}

func TestCorruptHistoryIsReportedAndKept(t *testing.T) {
	s := &oneRecord{value: []byte("{"), writes: 1}
	h := newHistory(t, s, nil)
	_, err := h.Recommend(t.Context(), prod)
	for _, err := range []error{err, h.Record(t.Context(), prod, took(time.Hour))} {
		if !errors.Is(err, store.ErrCorrupt) || !strings.Contains(err.Error(), "history/"+prod.Key()) {
			t.Errorf("got %v, want an error that names the record", err)
		}
	}
	if s.writes != 1 {
		t.Error("the record was overwritten")
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for _, opts := range []locktimeout.Options{
		{Multiplier: 0.9}, {Multiplier: 101}, {Multiplier: math.NaN()},
		{Floor: -1}, {Ceiling: -1}, {Default: -1}, {Floor: time.Hour, Ceiling: time.Minute},
	} {
		if _, err := locktimeout.New(&oneRecord{}, &opts); err == nil {
			t.Errorf("New accepted %+v", opts)
		}
	}
	if _, err := locktimeout.New(nil, nil); err == nil {
		t.Error("New accepted no store")
	}
	var s oneRecord
	for _, sample := range []locktimeout.Sample{
		took(0), took(-time.Second), took(31 * day), {Duration: time.Hour, Ended: time.Now().Add(-400 * day)},
	} {
		if err := newHistory(t, &s, nil).Record(t.Context(), prod, sample); err == nil || s.writes > 0 {
			t.Errorf("Record accepted %+v", sample)
		}
	}
}
