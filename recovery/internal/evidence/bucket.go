package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
)

// lookBack is how far back to look for a fork. A lister refuses a window that
// holds too much, so the shorter one is tried next.
var lookBack = []time.Duration{7 * 24 * time.Hour, 24 * time.Hour}

// ancestry is how many versions are read from before the first that matters, to find its base.
const ancestry = 3

func (l *loader) gatherBucketVersions(ctx context.Context) {
	versions, from, err := l.recentVersions(ctx)
	switch {
	case errors.Is(err, errNoVersions):
		l.unread(sourceBucket, err.Error())
		return
	case err != nil:
		l.gap(sourceBucket, err)
		return
	case len(versions) == 1 && versions[0].ID == "null":
		l.unread(sourceBucket, "the bucket's versioning is off")
	default:
		l.read(sourceBucket, "%d, from %s on", len(versions), Clock(from))
	}
	// The version that the incident began with is the last from before it. A bucket rounds times down.
	first := len(versions)
	if !l.Since.IsZero() {
		byTime := func(v statelock.StateVersion, t time.Time) int { return v.Modified.Compare(t) }
		first, _ = slices.BinarySearchFunc(versions, l.Since.Truncate(time.Second), byTime)
		first = max(first-1, 0)
	}
	for i := l.firstThatMatters(versions, first); i < len(versions); i++ {
		v := versions[i]
		l.addCopy(ctx, &Copy{Kind: BucketVersion, Source: "bucket version " + v.ID, Time: v.Modified, Data: v.Data, Background: i < first})
	}
}

// Parsing and decrypting are slow, and versions that simply follow one another need
// neither. firstThatMatters skips them by their serials, which are never encrypted.
func (l *loader) firstThatMatters(versions []statelock.StateVersion, incident int) int {
	headers := make([]tfstate.Header, len(versions))
	var serials []uint64
	for i, v := range versions {
		headers[i] = tfstate.ReadHeader(v.Data)
		if i > 0 && (headers[i].Lineage != headers[i-1].Lineage || headers[i].Serial != headers[i-1].Serial+1) {
			serials = append(serials, headers[i-1].Serial, headers[i].Serial)
		}
	}
	if n := len(headers); n > 0 {
		for _, c := range append(slices.Clone(l.Copies), l.Current) {
			if c.Kind == ErroredState || c.Serial != headers[n-1].Serial || c.Lineage != headers[n-1].Lineage {
				serials = append(serials, headers[n-1].Serial, c.Serial)
			}
		}
	}
	first := incident
	if len(serials) > 0 {
		lowest := slices.Min(serials)
		first = min(first, slices.IndexFunc(headers, func(h tfstate.Header) bool { return h.Serial >= lowest }))
	}
	if first == len(versions) {
		return first
	}
	return max(first-ancestry, 0)
}

// recentVersions also returns the start of the window that it could read.
func (l *loader) recentVersions(ctx context.Context) (versions []statelock.StateVersion, from time.Time, err error) {
	var starts []time.Time
	for _, window := range lookBack {
		starts = append(starts, Earlier(l.Since, time.Now().Add(-window)))
	}
	if !l.Since.IsZero() {
		starts = append(starts, l.Since)
	}
	for _, from = range slices.Compact(starts) {
		versions, err = l.VersionsSince(ctx, from)
		if err == nil || errors.Is(err, errNoVersions) {
			break
		}
	}
	return versions, from, err
}

var errNoVersions = errors.New("there is no way to list them")

// VersionsSince lists the backend's past versions, oldest first.
func (s *Site) VersionsSince(ctx context.Context, from time.Time) ([]statelock.StateVersion, error) {
	if lister, ok := s.Inspector.(statelock.VersionLister); ok {
		return lister.Versions(ctx, from, time.Time{})
	}
	kind := s.State.Backend
	switch {
	case kind != statelock.S3 && kind != statelock.GCS:
		return nil, fmt.Errorf("%w on the %s backend", errNoVersions, kind)
	case s.NoInspector != nil && !errors.Is(s.NoInspector, statelock.ErrNoInspector):
		return nil, s.NoInspector
	default:
		return nil, fmt.Errorf("%w without an inspector for %s", errNoVersions, kind)
	}
}
