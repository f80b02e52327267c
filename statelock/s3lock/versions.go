package s3lock

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/internal/s3quirk"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) Versions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	return adapter.Versions(ctx, i, from, to)
}

func (i *inspector) ListVersions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	listed, err := i.listVersions(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the versions of %q: %w", i.key, needs(err, "s3:ListBucketVersions on the bucket"))
	}
	// S3 rounds times down, which would put the window's first write before it.
	return adapter.Window(listed, from.Truncate(time.Second), to)
}

// nullVersion is the ID that a write gets while versioning is off or suspended.
const nullVersion = "null"

func (i *inspector) version(listed types.ObjectVersion) statelock.StateVersion {
	id := cmp.Or(aws.ToString(listed.VersionId), nullVersion)
	open := func(ctx context.Context) (io.ReadCloser, error) {
		object, err := i.bucket.get(ctx, i.key, listed.VersionId)
		if err != nil {
			return nil, fmt.Errorf("reading version %q of the state: %w", id, needs(err, "s3:GetObjectVersion on the state"))
		}
		return object.Body, nil
	}
	return statelock.StateVersion{ID: id, Modified: aws.ToTime(listed.LastModified).UTC(), Download: open}
}

// listVersions returns them oldest first, which within a second only S3's order shows.
func (i *inspector) listVersions(ctx context.Context) ([]statelock.StateVersion, error) {
	if s3quirk.IsDirectoryBucket(i.bucket.name) {
		return i.onlyVersion(ctx)
	}
	var listed []statelock.StateVersion
	input := &s3.ListObjectVersionsInput{Bucket: &i.bucket.name, Prefix: &i.key, Delimiter: withoutRecords}
	pages := s3.NewListObjectVersionsPaginator(i.bucket.client, input)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, v := range page.Versions {
			if aws.ToString(v.Key) == i.key {
				listed = append(listed, i.version(v))
			}
		}
		if aws.ToString(page.NextKeyMarker) > i.key {
			break // the rest is the lock file's history
		}
	}
	slices.Reverse(listed)
	// The oldest version may only be from before versioning was turned on.
	for n := range listed {
		listed[n].Unversioned = listed[n].ID == nullVersion && (n > 0 || len(listed) == 1)
	}
	return listed, nil
}

// onlyVersion returns the current state, if there is one, of a bucket that cannot list versions.
func (i *inspector) onlyVersion(ctx context.Context) ([]statelock.StateVersion, error) {
	object, err := i.bucket.find(ctx, i.key, i.key)
	if object == nil {
		return nil, err
	}
	defer object.Body.Close()
	current := i.version(types.ObjectVersion{LastModified: object.LastModified})
	current.Unversioned = true
	return []statelock.StateVersion{current}, nil
}
