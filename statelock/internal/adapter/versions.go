package adapter

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

const (
	maxVersions     = 1000
	maxVersionBytes = 1 << 30
)

// A Listed version is one that has not been downloaded yet.
type Listed struct {
	ID       string
	Modified time.Time
	Size     int64
}

// Versions downloads those of listed that [statelock.VersionLister] promises.
// Versions with equal times keep their order.
func Versions(ctx context.Context, listed []Listed, from, to time.Time,
	open func(ctx context.Context, id string) (io.ReadCloser, error),
) ([]statelock.StateVersion, error) {
	if !to.IsZero() && to.Before(from) {
		return nil, fmt.Errorf("the window ends at %s, before it starts", to.Format(time.RFC3339))
	}
	listed = window(listed, from, to)
	var size int64
	for _, version := range listed {
		size += version.Size
	}
	if len(listed) > maxVersions || size > maxVersionBytes {
		return nil, fmt.Errorf("the window holds %d versions in %d MiB, and the limits are %d and %d MiB; narrow it",
			len(listed), size>>20, maxVersions, maxVersionBytes>>20)
	}
	versions := make([]statelock.StateVersion, len(listed))
	for i, version := range listed {
		versions[i] = statelock.StateVersion{ID: version.ID, Modified: version.Modified.UTC()}
		body, err := open(ctx, version.ID)
		if err == nil {
			versions[i].Data, err = io.ReadAll(body)
			_ = body.Close()
		}
		if err != nil {
			return nil, fmt.Errorf("reading version %q of the state: %w", version.ID, err)
		}
	}
	return versions, nil
}

func window(listed []Listed, from, to time.Time) []Listed {
	listed = slices.DeleteFunc(slices.Clone(listed), func(v Listed) bool { return !to.IsZero() && v.Modified.After(to) })
	slices.SortStableFunc(listed, func(a, b Listed) int { return a.Modified.Compare(b.Modified) })
	first, _ := slices.BinarySearchFunc(listed, from, func(v Listed, t time.Time) int { return v.Modified.Compare(t) })
	return listed[max(first-1, 0):]
}
