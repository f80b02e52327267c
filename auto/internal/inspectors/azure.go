package inspectors

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/azurelock"
)

func openAzure(ctx context.Context, b *statelock.Backend) (statelock.Inspector, error) {
	client, err := AzureClient(ctx, b, &http.Client{Transport: access.Transport(b), Timeout: access.SignInTimeout})
	if err != nil {
		return nil, err
	}
	return azurelock.Opener(client)(ctx, b)
}

// AzureClient returns a client for the backend's storage account, whose requests all go through transport.
func AzureClient(ctx context.Context, b *statelock.Backend, transport *http.Client) (*azblob.Client, error) {
	if b.Enabled("lookup_blob_endpoint", "ARM_USE_DNS_ZONE_ENDPOINT") {
		return nil, fmt.Errorf("%w with lookup_blob_endpoint; turn it off unless the account has a DNS zone endpoint", statelock.ErrNoInspector)
	}
	client, err := access.Azure(ctx, b, b.Setting("storage_account_name"), transport)
	if errors.Is(err, access.ErrUnknownCloud) {
		return nil, fmt.Errorf("%w: %w", statelock.ErrNoInspector, err)
	}
	return client, err
}
