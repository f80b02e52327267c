package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// lookBack is how far back to look for a fork.
	lookBack = 7 * 24 * time.Hour
	// ancestry is how many versions are read from before the first that matters, to find its base.
	ancestry = 3
	// concurrentHeaders is how many versions are opened at once for their first bytes.
	concurrentHeaders = 16
)

func (l *loader) gatherBucketVersions(ctx context.Context) {
	// A version matters if it was written since the incident began, or since a lock was removed.
	since := Earlier(l.Since, l.contestedSince())
	from := Earlier(since, time.Now().Add(-lookBack))
	versions, err := l.VersionsSince(ctx, from)
	if errors.Is(err, errNoVersions) {
		l.unread(sourceBucket, err.Error())
		return
	}
	versions = l.withoutSoftDeleted(versions, since, from)
	var headers []tfstate.Header
	if err == nil {
		headers, err = readHeaders(ctx, versions)
	}
	if err != nil {
		l.gap(sourceBucket, err)
		return
	}
	// No write is the first and has a higher serial, so the bucket has dropped the others.
	isAlone := len(versions) == 1 && !versions[0].Modified.Before(from) && headers[0].Serial > 1
	switch {
	case slices.ContainsFunc(versions, func(v statelock.StateVersion) bool { return v.Unversioned }):
		l.unread(sourceBucket, "the bucket's versioning is off")
	case isAlone:
		l.unread(sourceBucket, "the bucket has kept only the current one; its versioning may be off")
	default:
		l.read(sourceBucket, "%d, from %s on", len(versions), Clock(from))
	}
	incident := inForceAt(versions, l.Since)
	for i := l.firstThatMatters(headers, inForceAt(versions, since)); i < len(versions); i++ {
		v := versions[i]
		c := &Copy{Kind: BucketVersion, Source: "bucket version " + v.ID, Time: v.Modified, Background: i < incident, download: v.Read}
		c.Data, err = v.Read(ctx)
		if err != nil {
			l.gap(c.Source, err)
			continue
		}
		l.addCopy(ctx, c)
		c.Data = nil // there may be hundreds
	}
}

// inForceAt returns the position of the last version from before a time, or the end for the zero time.
func inForceAt(versions []statelock.StateVersion, t time.Time) int {
	if t.IsZero() {
		return len(versions)
	}
	byTime := func(v statelock.StateVersion, t time.Time) int { return v.Modified.Compare(t) }
	first, _ := slices.BinarySearchFunc(versions, t.Truncate(time.Second), byTime) // a bucket rounds times down
	return max(first-1, 0)
}

// withoutSoftDeleted leaves out the versions that cannot be opened, and raises a doubt if they may hold lost work.
func (l *loader) withoutSoftDeleted(versions []statelock.StateVersion, since, from time.Time) []statelock.StateVersion {
	if !since.IsZero() && l.Loss == nil {
		from = since.Truncate(time.Second)
	}
	var ids []string
	for _, v := range versions {
		if v.SoftDeleted && (!v.Modified.Before(from) || l.Loss != nil) {
			ids = append(ids, v.ID)
		}
	}
	if len(ids) > 0 {
		l.gap(sourceSoftDeleted, fmt.Errorf("the bucket has %d, up to generation %s, which cannot be read unless they are restored. "+
			"Restoring one makes it the current state, so preserve the evidence first", len(ids), ids[len(ids)-1]))
	}
	return slices.DeleteFunc(versions, func(v statelock.StateVersion) bool { return v.SoftDeleted })
}

// readHeaders downloads only the start of each version.
func readHeaders(ctx context.Context, versions []statelock.StateVersion) ([]tfstate.Header, error) {
	headers := make([]tfstate.Header, len(versions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentHeaders)
	for i, v := range versions {
		group.Go(func() error {
			body, err := v.Open(ctx)
			if err != nil {
				return err
			}
			defer body.Close()
			headers[i] = tfstate.ReadRevision(body)
			return nil
		})
	}
	return headers, group.Wait()
}

// Downloading, parsing and decrypting are slow, and versions that simply follow one another need
// none of that. firstThatMatters skips them by their serials, which are never encrypted.
func (l *loader) firstThatMatters(headers []tfstate.Header, incident int) int {
	var serials []uint64
	for i := 1; i < len(headers); i++ {
		if headers[i].Lineage != headers[i-1].Lineage || headers[i].Serial != headers[i-1].Serial+1 {
			serials = append(serials, headers[i-1].Serial, headers[i].Serial)
		}
	}
	first := incident
	if n := len(headers); n > 0 {
		for _, c := range append(slices.Clone(l.Copies), l.Current) {
			if c.Kind == ErroredState || c.Serial != headers[n-1].Serial || c.Lineage != headers[n-1].Lineage {
				serials = append(serials, headers[n-1].Serial, c.Serial)
			}
		}
	}
	if len(serials) > 0 {
		lowest := slices.Min(serials)
		first = min(first, slices.IndexFunc(headers, func(h tfstate.Header) bool { return h.Serial >= lowest }))
	}
	if first == len(headers) {
		return first
	}
	return max(first-ancestry, 0)
}

var errNoVersions = errors.New("there is no way to list them")

// VersionsSince lists the backend's past versions, oldest first.
func (s *Site) VersionsSince(ctx context.Context, from time.Time) ([]statelock.StateVersion, error) {
	if browser, ok := s.Inspector.(statelock.VersionBrowser); ok {
		return browser.ListVersions(ctx, from, time.Time{})
	}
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
