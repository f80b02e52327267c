package gcslock

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tfsafe/tfsafe/internal/backend/encryption"
	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) ReadState(ctx context.Context) ([]byte, error) {
	encrypted, err := i.encrypted()
	if err != nil {
		return nil, err
	}
	body, _, err := encrypted.Download(ctx, i.stateName, "")
	if httpapi.Status(err) == http.StatusNotFound {
		// A missing bucket answers the same, but cannot be listed.
		var current []statelock.StateVersion
		current, err = i.generations(ctx, gcs.Query{Prefix: i.stateName})
		if err == nil && len(current) == 0 {
			return nil, nil
		}
		if err == nil {
			body, _, err = encrypted.Download(ctx, i.stateName, "") // it has just been made
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the state %q: %w", i.stateName, err)
	}
	return adapter.ReadState(body)
}

// encrypted returns the bucket with the state's customer key, which the lock object does not have.
func (i *inspector) encrypted() (gcs.Bucket, error) {
	sse, err := encryption.GCS(i.backend)
	bucket := i.bucket
	bucket.CustomerKey = sse.CustomerKey
	return bucket, err
}
