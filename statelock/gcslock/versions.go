package gcslock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) Versions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	return adapter.Versions(ctx, i, from, to)
}

func (i *inspector) ListVersions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	encrypted, err := i.encrypted()
	if err != nil {
		return nil, err
	}
	listed, err := i.generations(ctx, gcs.Query{Prefix: i.stateName, Versions: true})
	if err == nil {
		listed, err = i.withSoftDeleted(ctx, listed)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the versions of %q: %w", i.stateName, err)
	}
	// Whoever may read a state often may not read its bucket's settings.
	versioned, err := i.bucket.Versioned(ctx)
	for n, version := range listed {
		listed[n].Unversioned = err == nil && !versioned
		listed[n].Download = func(ctx context.Context) (io.ReadCloser, error) {
			body, _, err := encrypted.Download(ctx, i.stateName, version.ID)
			if err != nil {
				return nil, fmt.Errorf("reading version %q of the state: %w", version.ID, err)
			}
			return body, nil
		}
	}
	return adapter.Window(listed, from, to)
}

func (i *inspector) withSoftDeleted(ctx context.Context, listed []statelock.StateVersion) ([]statelock.StateVersion, error) {
	deleted, err := i.generations(ctx, gcs.Query{Prefix: i.stateName, SoftDeleted: true})
	if refusal, ok := errors.AsType[*httpapi.StatusError](err); ok && refusal.Status == http.StatusBadRequest {
		return listed, nil // the bucket has no soft delete policy
	}
	// A server that does not know the query lists the live object.
	return append(listed, slices.DeleteFunc(deleted, func(v statelock.StateVersion) bool { return !v.SoftDeleted })...), err
}

// generations lists those of the object whose whole name is the query's prefix.
func (i *inspector) generations(ctx context.Context, query gcs.Query) ([]statelock.StateVersion, error) {
	query.Shallow = true // leaves out the records beside the state
	var listed []statelock.StateVersion
	var token string
	for {
		page, next, err := i.bucket.Page(ctx, query, token)
		if err != nil {
			return nil, err
		}
		for _, object := range page {
			if object.Name == query.Prefix {
				listed = append(listed, statelock.StateVersion{ID: object.Generation, Modified: object.Created.UTC(), SoftDeleted: !object.SoftDeleted.IsZero()})
			}
		}
		if next == "" {
			return listed, nil
		}
		token = next
	}
}
