package adapter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

const (
	maxVersions     = 1000
	maxVersionBytes = 1 << 30
)

// Versions implements [statelock.VersionLister].
func Versions(ctx context.Context, browser statelock.VersionBrowser, from, to time.Time) ([]statelock.StateVersion, error) {
	versions, err := browser.ListVersions(ctx, from, to)
	if err != nil {
		return nil, err
	}
	versions = slices.DeleteFunc(versions, func(v statelock.StateVersion) bool { return v.SoftDeleted })
	var size int
	for i, version := range versions {
		versions[i].Data, err = version.Read(ctx)
		if err != nil {
			return nil, err
		}
		versions[i].Download = nil
		size += len(versions[i].Data)
		if len(versions) > maxVersions || size > maxVersionBytes {
			return nil, fmt.Errorf("the window holds over %d versions or %d MiB; narrow it", maxVersions, maxVersionBytes>>20)
		}
	}
	return versions, nil
}

// Window returns those of listed that [statelock.VersionBrowser] promises. Versions with equal times keep their order.
func Window(listed []statelock.StateVersion, from, to time.Time) ([]statelock.StateVersion, error) {
	if !to.IsZero() && to.Before(from) {
		return nil, fmt.Errorf("the window ends at %s, before it starts", to.Format(time.RFC3339))
	}
	listed = slices.DeleteFunc(slices.Clone(listed), func(v statelock.StateVersion) bool { return !to.IsZero() && v.Modified.After(to) })
	slices.SortStableFunc(listed, func(a, b statelock.StateVersion) int { return a.Modified.Compare(b.Modified) })
	first, _ := slices.BinarySearchFunc(listed, from, func(v statelock.StateVersion, t time.Time) int { return v.Modified.Compare(t) })
	return listed[max(first-1, 0):], nil
}
