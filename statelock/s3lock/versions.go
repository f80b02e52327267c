package s3lock

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) Versions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	listed, err := i.listVersions(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the versions of %q: %w", i.key, needs(err, "s3:ListBucketVersions on the bucket"))
	}
	// S3 rounds times down, which would put the window's first write before it.
	return adapter.Versions(ctx, listed, from.Truncate(time.Second), to, func(ctx context.Context, id string) (io.ReadCloser, error) {
		object, err := i.bucket.get(ctx, i.key, &id)
		if err != nil {
			return nil, needs(err, "s3:GetObjectVersion on the state")
		}
		return object.Body, nil
	})
}

// listVersions returns them oldest first, which within a second only S3's order shows.
func (i *inspector) listVersions(ctx context.Context) ([]adapter.Listed, error) {
	var listed []adapter.Listed
	pages := s3.NewListObjectVersionsPaginator(i.bucket.client, &s3.ListObjectVersionsInput{Bucket: &i.bucket.name, Prefix: &i.key, Delimiter: withoutRecords})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, v := range page.Versions {
			if aws.ToString(v.Key) == i.key {
				listed = append(listed, adapter.Listed{ID: aws.ToString(v.VersionId), Modified: aws.ToTime(v.LastModified), Size: aws.ToInt64(v.Size)})
			}
		}
		if aws.ToString(page.NextKeyMarker) > i.key {
			break // the rest is the lock file's history
		}
	}
	slices.Reverse(listed)
	return listed, nil
}
