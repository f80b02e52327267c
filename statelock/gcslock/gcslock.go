// Package gcslock inspects and removes the lock of Terraform's gcs backend.
//
// A lock's ID is the generation of its object, and a removal is conditional on
// it, so it cannot take the next holder's lock. It does not stop the holder,
// which can still write state. These locks never expire, and this package adds
// no expiry.
//
// The inspector is also a [statelock.VersionLister].
package gcslock

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// Opener returns the [statelock.OpenFunc] for gcs backends. client carries the
// credentials, as one from golang.org/x/oauth2/google does. Requests go to the
// backend's storage_custom_endpoint or universe_domain, if it has one.
func Opener(client *http.Client) statelock.OpenFunc {
	return func(_ context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		if err := adapter.Accept(b, statelock.GCS); err != nil {
			return nil, err
		}
		if client == nil {
			return nil, errors.New("gcslock.Opener needs an HTTP client")
		}
		bucket, err := gcs.NewBucket(client, address.GCSAPI(b.Setting), b.Setting("bucket"))
		if err != nil {
			return nil, err
		}
		return &inspector{
			backend:   b,
			bucket:    bucket,
			lockName:  address.GCSObject(b) + ".tflock",
			stateName: address.GCSObject(b) + ".tfstate",
		}, nil
	}
}

type inspector struct {
	backend             *statelock.Backend
	bucket              gcs.Bucket
	lockName, stateName string
}

// readAttempts allows for holders that come and go between listing and reading.
const readAttempts = 5

func (i *inspector) Inspect(ctx context.Context) (lock *statelock.Lock, err error) {
	for range readAttempts {
		lock, err = i.read(ctx)
		if !errors.Is(err, errChanged) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the lock object %q: %w", i.lockName, err)
	}
	return lock, nil
}

// Sight implements [lockpoll.Sighter]. Its glance is a listing, which decrypts nothing.
func (i *inspector) Sight(ctx context.Context) (lockpoll.Sighting, error) {
	lock, err := i.Inspect(ctx)
	seen := lockpoll.Sighting{Lock: lock}
	if lock != nil {
		seen.Requests = 2
		seen.Glance = func(ctx context.Context) (bool, error) {
			current, err := i.generations(ctx, gcs.Query{Prefix: i.lockName})
			if err != nil {
				return false, fmt.Errorf("looking for the lock object %q: %w", i.lockName, err)
			}
			return len(current) > 0 && current[0].ID == lock.ID, nil
		}
	}
	return seen, err
}

var errChanged = errors.New("it keeps changing; try again")

func (i *inspector) read(ctx context.Context) (*statelock.Lock, error) {
	// A GET answers 404 both for a missing bucket and for a missing lock, so list instead.
	current, err := i.generations(ctx, gcs.Query{Prefix: i.lockName})
	if err != nil || len(current) == 0 {
		return nil, err
	}
	generation := current[0].ID
	body, _, err := i.bucket.Download(ctx, i.lockName, generation)
	if httpapi.Status(err) == http.StatusNotFound {
		return nil, errChanged
	}
	if err != nil {
		return nil, err
	}
	defer body.Close()
	lock, err := adapter.ReadLock(body)
	if err != nil {
		return nil, err
	}
	lock.ID = generation
	return lock, nil
}

func (i *inspector) Remove(ctx context.Context, id string) error {
	if err := adapter.Held(ctx, i, id); err != nil {
		return err
	}
	err := i.bucket.Delete(ctx, i.lockName, id)
	switch status := httpapi.Status(err); {
	case status == http.StatusNotFound, status == http.StatusPreconditionFailed:
		return adapter.Refused(ctx, i, id, err)
	case err != nil:
		return fmt.Errorf("deleting the lock object %q: %w", i.lockName, err)
	}
	return nil
}
