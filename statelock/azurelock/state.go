package azurelock

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) ReadState(ctx context.Context) ([]byte, error) {
	download, err := i.blob.DownloadStream(ctx, &blob.DownloadStreamOptions{CPKInfo: i.key})
	switch {
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return nil, nil
	case err != nil:
		return nil, describe("reading the state blob", err)
	}
	return adapter.ReadState(download.Body)
}
