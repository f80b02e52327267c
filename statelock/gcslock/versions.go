package gcslock

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) Versions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	key, err := customerKey(i.backend)
	if err != nil {
		return nil, err
	}
	listed, err := i.generations(ctx, gcs.Query{Prefix: i.stateName, Versions: true})
	if err != nil {
		return nil, fmt.Errorf("listing the versions of %q: %w", i.stateName, err)
	}
	encrypted := i.bucket
	encrypted.CustomerKey = key
	return adapter.Versions(ctx, listed, from, to, func(ctx context.Context, generation string) (io.ReadCloser, error) {
		body, _, err := encrypted.Download(ctx, i.stateName, generation)
		return body, err
	})
}

// generations lists those of the object whose whole name is the query's prefix.
func (i *inspector) generations(ctx context.Context, query gcs.Query) ([]adapter.Listed, error) {
	query.Shallow = true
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

// customerKey returns the customer-supplied key, which covers the state but not the lock.
func customerKey(b *statelock.Backend) ([]byte, error) {
	setting := b.Setting("encryption_key", "GOOGLE_ENCRYPTION_KEY")
	if setting == "" {
		return nil, nil
	}
	if contents, err := os.ReadFile(b.Path(setting)); err == nil {
		setting = string(contents)
	}
	key, err := base64.StdEncoding.DecodeString(setting)
	if err != nil {
		return nil, errors.New("encryption_key or GOOGLE_ENCRYPTION_KEY is neither base64 nor a file that holds it")
	}
	return key, nil
}
