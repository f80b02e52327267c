// Package azurelock inspects and removes the lock of Terraform's azurerm
// backend, which is a lease on the state blob.
//
// A removal releases the lease by its ID, which the service checks, so it
// cannot take the next holder's lock. It never breaks a lease. It does not stop
// the holder, although Azure then refuses the holder's state. The lease is
// infinite, and this package adds no expiry.
package azurelock

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/tfsafe/tfsafe/internal/azurekey"
	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/backend/encryption"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// Opener returns the [statelock.OpenFunc] for azurerm backends. client must be
// for the backend's storage account.
func Opener(client *azblob.Client) statelock.OpenFunc {
	return func(_ context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		if err := adapter.Accept(b, statelock.Azure); err != nil {
			return nil, err
		}
		if account := b.Setting("storage_account_name"); client == nil || !isFor(client, account) {
			return nil, fmt.Errorf("azurelock.Opener needs a client for the storage account %q", account)
		}
		sse, err := encryption.Azure(b)
		if err != nil {
			return nil, err
		}
		container := client.ServiceClient().NewContainerClient(b.Setting("container_name"))
		return &inspector{blob: container.NewBlobClient(address.AzureBlob(b)), key: azurekey.Headers(sse.CustomerKey)}, nil
	}
}

// isFor guards against judging the same blob name in another account.
func isFor(client *azblob.Client, account string) bool {
	u, err := url.Parse(client.URL())
	return err == nil && (strings.HasPrefix(u.Host, account+".") || strings.Trim(u.Path, "/") == account)
}

// Terraform takes the lease before it writes its record, and deletes the record before it
// releases the lease. So a lease can have no record, and the ID that we give it starts
// with unrecorded.
const unrecorded = "unrecorded-"

type inspector struct {
	blob *blob.Client
	key  *blob.CPKInfo // it encrypts the metadata too, and the lock's record is there
}

func (i *inspector) Inspect(ctx context.Context) (*statelock.Lock, error) {
	properties, err := i.blob.GetProperties(ctx, &blob.GetPropertiesOptions{CPKInfo: i.key})
	switch {
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return nil, nil
	case err != nil:
		return nil, describe("reading the state blob's lease", err)
	case properties.LeaseStatus == nil || properties.ETag == nil:
		return nil, errors.New("the answer says nothing of the state blob's lease; check the storage account's address")
	case *properties.LeaseStatus != lease.StatusTypeLocked:
		return nil, nil
	}
	if lock := recordIn(properties.Metadata); lock != nil {
		// A record outlives a broken lease, so ask whether it is this lease's.
		switch err := i.checkLease(ctx, lock.ID); {
		case err == nil:
			return lock, nil
		case bloberror.HasCode(err, bloberror.LeaseNotPresentWithBlobOperation, bloberror.LeaseLost):
			return nil, nil
		case !bloberror.HasCode(err, bloberror.LeaseIDMismatchWithBlobOperation):
			return nil, describe("checking the state blob's lease", err)
		}
	}
	return &statelock.Lock{
		ID:   unrecorded + strings.Trim(string(*properties.ETag), `"`),
		Info: "the state blob is leased, but Terraform has not recorded by whom",
	}, nil
}

// checkLease returns nil if the blob is leased under this ID.
func (i *inspector) checkLease(ctx context.Context, id string) error {
	_, err := i.blob.GetProperties(ctx, &blob.GetPropertiesOptions{
		CPKInfo:          i.key,
		AccessConditions: &blob.AccessConditions{LeaseAccessConditions: &blob.LeaseAccessConditions{LeaseID: &id}},
	})
	return err
}

// Sight implements [lockpoll.Sighter].
func (i *inspector) Sight(ctx context.Context) (lockpoll.Sighting, error) {
	lock, err := i.Inspect(ctx)
	seen := lockpoll.Sighting{Lock: lock}
	if lock != nil && !strings.HasPrefix(lock.ID, unrecorded) {
		seen.Requests = 2
		seen.Glance = func(ctx context.Context) (bool, error) {
			err := i.checkLease(policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1}), lock.ID)
			if err == nil {
				return true, nil
			}
			err = describe("checking the state blob's lease", err)
			if status := httpapi.Status(err); status == http.StatusPreconditionFailed || status == http.StatusNotFound || status == http.StatusConflict {
				return false, nil
			}
			return false, err
		}
	}
	return seen, err
}

func recordIn(metadata map[string]*string) *statelock.Lock {
	for name, value := range metadata {
		if strings.EqualFold(name, "terraformlockid") && value != nil {
			// A damaged record is no record.
			lock, _ := adapter.ReadLock(base64.NewDecoder(base64.StdEncoding, strings.NewReader(*value)))
			return lock
		}
	}
	return nil
}

// Remove leaves the record for the next holder to overwrite. Terraform deletes it first,
// but a failure just then would leave a lease whose ID nobody knows.
func (i *inspector) Remove(ctx context.Context, id string) error {
	if err := adapter.Held(ctx, i, id); err != nil {
		return err
	}
	if strings.HasPrefix(id, unrecorded) {
		return fmt.Errorf("%w: the lease's ID is not recorded; if it stays and nothing is using this state, "+
			"break it with `az storage blob lease break`", statelock.ErrNotRemovable)
	}
	leases, err := lease.NewBlobClient(i.blob, &lease.BlobClientOptions{LeaseID: &id})
	if err == nil {
		_, err = leases.ReleaseLease(ctx, nil)
	}
	switch {
	case err == nil:
		return nil
	case bloberror.HasCode(err, bloberror.LeaseIDMismatchWithLeaseOperation, bloberror.LeaseNotPresentWithLeaseOperation, bloberror.BlobNotFound):
		return adapter.Refused(ctx, i, id, describe("releasing the lease", err))
	}
	return describe("releasing the state blob's lease", err)
}

// describe leaves out the request's URL and the answer's body, where a SAS token can be.
func describe(doing string, err error) error {
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		err = &httpapi.StatusError{Status: response.StatusCode, Code: response.ErrorCode}
	}
	return fmt.Errorf("%s: %w", doing, httpapi.WithoutURL(err))
}
