package locktimeout

import (
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

const (
	weekLength = 7 * 24 * time.Hour
	memory     = 54 * weekLength // a full year, even for the last day of a week
	keptRecent = 100
)

var historyFormat = record.Format[durations]{Kind: "history", Version: 1}

// durations is the stored record. The latest samples say what is typical. The
// longest of each week keeps a rare long apply from being crowded out by them.
type durations struct {
	Recent []sample `json:"recent"`
	Weeks  []week   `json:"weeks"`
}

type sample struct {
	Duration   time.Duration `json:"nanoseconds"`
	LowerBound bool          `json:"lower_bound,omitempty"`
	Ended      time.Time     `json:"ended"`
}

type week struct {
	Longest sample `json:"longest"`
	Samples int    `json:"samples"`
	// Complete counts the samples that are not lower bounds.
	Complete int `json:"complete"`
}

func (d *durations) add(s sample) {
	d.addRecent(s)
	w := d.weekOf(s)
	w.Samples++
	if !s.LowerBound {
		w.Complete++
	}
}

func (d *durations) addRecent(s sample) {
	d.Recent = append(d.Recent, s)
	slices.SortStableFunc(d.Recent, func(a, b sample) int { return a.Ended.Compare(b.Ended) })
	d.Recent = d.Recent[max(0, len(d.Recent)-keptRecent):]
}

// weekOf returns the week in which s ended, with s as its longest if it is.
func (d *durations) weekOf(s sample) *week {
	i := slices.IndexFunc(d.Weeks, func(w week) bool {
		return w.Longest.Ended.Truncate(weekLength).Equal(s.Ended.Truncate(weekLength))
	})
	if i < 0 {
		i = len(d.Weeks)
		d.Weeks = append(d.Weeks, week{})
	}
	w := &d.Weeks[i]
	if s.Duration >= w.Longest.Duration {
		w.Longest = s
	}
	return w
}

// merge adds another history, which may share samples with this one. Only recent samples can be told
// apart, so a week counts as many as either history, or their recent samples together, show it to have.
func (d *durations) merge(other durations) {
	for _, s := range other.Recent {
		if !slices.ContainsFunc(d.Recent, func(known sample) bool { return known.Duration == s.Duration && known.Ended.Equal(s.Ended) }) {
			d.addRecent(s)
		}
	}
	var recent durations
	for _, s := range d.Recent {
		recent.add(s)
	}
	for _, theirs := range slices.Concat(other.Weeks, recent.Weeks) {
		w := d.weekOf(theirs.Longest)
		w.Samples = max(w.Samples, theirs.Samples)
		w.Complete = max(w.Complete, theirs.Complete)
	}
}

func (d *durations) expire(now time.Time) {
	d.Recent = slices.DeleteFunc(d.Recent, func(s sample) bool { return expired(s.Ended, now) })
	d.Weeks = slices.DeleteFunc(d.Weeks, func(w week) bool { return expired(w.Longest.Ended, now) })
}

// expired goes by whole weeks, so that no sample outlives its week's longest.
func expired(ended, now time.Time) bool { return now.Sub(ended.Truncate(weekLength)) > memory }
