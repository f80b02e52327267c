package recovery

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

func (in *incident) gatherBucketVersions(ctx context.Context) {
	versions, from, err := in.recentVersions(ctx)
	switch {
	case errors.Is(err, errNoVersions):
		in.unread(sourceBucket, err.Error())
		return
	case err != nil:
		in.gap(sourceBucket, err)
		return
	case len(versions) == 1 && versions[0].ID == "null":
		in.unread(sourceBucket, "the bucket's versioning is off")
	default:
		in.read(sourceBucket, "%d, from %s on", len(versions), clock(from))
	}
	// The version that the incident began with is the last from before it. A bucket rounds times down.
	first := len(versions)
	if !in.since.IsZero() {
		first, _ = slices.BinarySearchFunc(versions, in.since.Truncate(time.Second), func(v statelock.StateVersion, t time.Time) int { return v.Modified.Compare(t) })
		first = max(first-1, 0)
	}
	for i := in.firstThatMatters(versions, first); i < len(versions); i++ {
		v := versions[i]
		in.addCopy(ctx, &stateCopy{kind: BucketVersion, source: "bucket version " + v.ID, time: v.Modified, data: v.Data, background: i < first})
	}
}

// Parsing and decrypting are slow, and versions that simply follow one another need
// neither. firstThatMatters skips them by their serials, which are never encrypted.
func (in *incident) firstThatMatters(versions []statelock.StateVersion, incident int) int {
	headers := make([]tfstate.Header, len(versions))
	var serials []uint64
	for i, v := range versions {
		headers[i] = tfstate.ReadHeader(v.Data)
		if i > 0 && (headers[i].Lineage != headers[i-1].Lineage || headers[i].Serial != headers[i-1].Serial+1) {
			serials = append(serials, headers[i-1].Serial, headers[i].Serial)
		}
	}
	if n := len(headers); n > 0 {
		for _, c := range append(slices.Clone(in.copies), in.current) {
			if c.kind == ErroredState || c.Serial != headers[n-1].Serial || c.Lineage != headers[n-1].Lineage {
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
func (in *incident) recentVersions(ctx context.Context) (versions []statelock.StateVersion, from time.Time, err error) {
	var starts []time.Time
	for _, window := range lookBack {
		starts = append(starts, earlier(in.since, time.Now().Add(-window)))
	}
	if !in.since.IsZero() {
		starts = append(starts, in.since)
	}
	for _, from = range slices.Compact(starts) {
		if versions, err = in.versionsSince(ctx, from); err == nil || errors.Is(err, errNoVersions) {
			break
		}
	}
	return versions, from, err
}

var errNoVersions = errors.New("there is no way to list them")

func (in *incident) versionsSince(ctx context.Context, from time.Time) ([]statelock.StateVersion, error) {
	if lister, ok := in.site.Inspector.(statelock.VersionLister); ok {
		return lister.Versions(ctx, from, time.Time{})
	}
	switch kind, why := in.state.Backend, in.site.NoInspector; {
	case kind != statelock.S3 && kind != statelock.GCS:
		return nil, fmt.Errorf("%w on the %s backend", errNoVersions, kind)
	case why != nil && !errors.Is(why, statelock.ErrNoInspector):
		return nil, why
	default:
		return nil, fmt.Errorf("%w without an inspector for %s", errNoVersions, kind)
	}
}
