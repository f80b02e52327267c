package azurestore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/internal/objects"
)

// Azure allows no hyphen in the name of a metadata field.
const writeIDField = "tfsafewrite"

var errNotStorage = errors.New("the answer is not Blob Storage's; check the account's address and any proxy")

// blobs is an [objects.Bucket] in a container.
type blobs struct {
	container *container.Client
	name      string
	// These are nil unless the store has its own encryption.
	key   *blob.CPKInfo
	scope *blob.CPKScopeInfo
}

func (b blobs) Read(ctx context.Context, name string) ([]byte, store.Version, error) {
	resp, err := b.container.NewBlobClient(name).DownloadStream(oneTry(ctx), &blob.DownloadStreamOptions{CPKInfo: b.key})
	if err != nil {
		return nil, store.Absent, translate(err, store.ErrNotFound)
	}
	if resp.Body == nil {
		return nil, store.Absent, errNotStorage
	}
	defer resp.Body.Close()
	value, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, store.Absent, err
	}
	version, err := versionOf(resp.ETag)
	return value, version, err
}

func (b blobs) Write(ctx context.Context, name string, value []byte, expected store.Version, writeID string) (store.Version, error) {
	resp, err := b.container.NewBlockBlobClient(name).Upload(oneTry(ctx), streaming.NopCloser(bytes.NewReader(value)), &blockblob.UploadOptions{
		Metadata:         map[string]*string{writeIDField: &writeID},
		AccessConditions: onlyAt(expected),
		CPKInfo:          b.key,
		CPKScopeInfo:     b.scope,
	})
	if err != nil {
		return store.Absent, translate(err, store.ErrConflict)
	}
	return versionOf(resp.ETag)
}

func (b blobs) LastWrite(ctx context.Context, name string) (writeID string, _ store.Version, _ error) {
	resp, err := b.container.NewBlobClient(name).GetProperties(oneTry(ctx), &blob.GetPropertiesOptions{CPKInfo: b.key})
	if err != nil {
		return "", store.Absent, translate(err, store.ErrNotFound)
	}
	for field, value := range resp.Metadata {
		if strings.EqualFold(field, writeIDField) && value != nil {
			writeID = *value
		}
	}
	version, err := versionOf(resp.ETag)
	return writeID, version, err
}

func (b blobs) Remove(ctx context.Context, name string, expected store.Version) error {
	_, err := b.container.NewBlobClient(name).Delete(oneTry(ctx), &blob.DeleteOptions{AccessConditions: onlyAt(expected)})
	return translate(err, store.ErrConflict)
}

func (b blobs) Page(ctx context.Context, prefix, token string) (names []string, next string, _ error) {
	opts := &container.ListBlobsFlatOptions{Prefix: &prefix}
	if token != "" {
		opts.Marker = &token
	}
	page, err := b.container.NewListBlobsFlatPager(opts).NextPage(oneTry(ctx))
	if err != nil {
		return nil, "", translate(err, errNotStorage)
	}
	if page.Segment == nil {
		return nil, "", errNotStorage
	}
	for _, item := range page.Segment.BlobItems {
		if item.Name != nil {
			names = append(names, *item.Name)
		}
	}
	if page.NextMarker != nil {
		next = *page.NextMarker
	}
	return names, next, nil
}

func (b blobs) Denied(_ string, err error) *store.DeniedError {
	// A firewall or a wrong key gets 403 as well.
	if refusal, ok := errors.AsType[*httpapi.StatusError](err); !ok || refusal.Code != string(bloberror.AuthorizationPermissionMismatch) {
		return nil
	}
	return &store.DeniedError{
		Err:   err,
		Step:  "use a SAS token that may read, write, delete and list in the container " + b.name + ", or give the identity this role on it",
		Grant: "Storage Blob Data Contributor",
	}
}

func oneTry(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
}

func onlyAt(expected store.Version) *blob.AccessConditions {
	conditions := &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(expected))}
	if expected == store.Absent {
		conditions = &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	}
	return &blob.AccessConditions{ModifiedAccessConditions: conditions}
}

func versionOf(etag *azcore.ETag) (store.Version, error) {
	if etag == nil {
		return store.Absent, errNotStorage
	}
	return store.Version(*etag), nil
}

// translate goes by Azure's codes, because the statuses are ambiguous: a missing
// container is a 404 too, and a leased blob a 412.
func translate(err, ifMissing error) error {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	switch {
	case !ok:
		return httpapi.WithoutURL(err)
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return ifMissing
	case bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists):
		return store.ErrConflict
	}
	refusal := &httpapi.StatusError{Status: response.StatusCode, Code: response.ErrorCode}
	if response.StatusCode == http.StatusTooManyRequests || bloberror.HasCode(err, bloberror.ServerBusy) {
		return objects.Throttled(refusal)
	}
	return refusal
}
