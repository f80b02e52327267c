package gcslock

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) Versions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	encrypted, err := i.encrypted()
	if err != nil {
		return nil, err
	}
	listed, err := i.generations(ctx, gcs.Query{Prefix: i.stateName, Versions: true})
	if err != nil {
		return nil, fmt.Errorf("listing the versions of %q: %w", i.stateName, err)
	}
	return adapter.Versions(ctx, listed, from, to, func(ctx context.Context, generation string) (io.ReadCloser, error) {
		body, _, err := encrypted.Download(ctx, i.stateName, generation)
		return body, err
	})
}

// generations lists those of the object whose whole name is the query's prefix.
func (i *inspector) generations(ctx context.Context, query gcs.Query) ([]adapter.Listed, error) {
	query.Shallow = true // leaves out the records beside the state
	var listed []adapter.Listed
	var token string
	for {
		page, next, err := i.bucket.Page(ctx, query, token)
		if err != nil {
			return nil, err
		}
		for _, object := range page {
			if object.Name == query.Prefix {
				listed = append(listed, adapter.Listed{ID: object.Generation, Modified: object.Created, Size: object.Size})
			}
		}
		if next == "" {
			return listed, nil
		}
		token = next
	}
}
