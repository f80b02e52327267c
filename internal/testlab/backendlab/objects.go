package backendlab

import (
	"bytes"
	"context"
	"io"
	"slices"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/azurestore"
	"github.com/tfsafe/tfsafe/store/s3store"
)

// Objects is a [Bucket], as its owner sees it.
type Objects interface {
	List(ctx context.Context) ([]string, error)
	Get(ctx context.Context, name string) ([]byte, error)
	Put(ctx context.Context, name string, data []byte) error
	// Store returns the records under a prefix.
	Store(prefix string) (store.Store, error)
}

func hasObject(objects Objects, suffix string) func(testing.TB, string) bool {
	return func(t testing.TB, name string) bool {
		t.Helper()
		names, err := objects.List(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return slices.Contains(names, name+suffix)
	}
}

type s3Objects struct{ client *s3.Client }

func (o s3Objects) List(ctx context.Context) (names []string, _ error) {
	pages := s3.NewListObjectsV2Paginator(o.client, &s3.ListObjectsV2Input{Bucket: new(Bucket)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			names = append(names, *object.Key)
		}
	}
	return names, nil
}

func (o s3Objects) Get(ctx context.Context, name string) ([]byte, error) {
	object, err := o.client.GetObject(ctx, &s3.GetObjectInput{Bucket: new(Bucket), Key: &name})
	if err != nil {
		return nil, err
	}
	defer object.Body.Close()
	return io.ReadAll(object.Body)
}

func (o s3Objects) Put(ctx context.Context, name string, data []byte) error {
	_, err := o.client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(Bucket), Key: &name, Body: bytes.NewReader(data)})
	return err
}

func (o s3Objects) Store(prefix string) (store.Store, error) {
	return s3store.New(o.client, Bucket, prefix, nil)
}

type azureObjects struct{ client *azblob.Client }

func (o azureObjects) List(ctx context.Context) (names []string, _ error) {
	pages := o.client.NewListBlobsFlatPager(Bucket, nil)
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, blob := range page.Segment.BlobItems {
			names = append(names, *blob.Name)
		}
	}
	return names, nil
}

func (o azureObjects) Get(ctx context.Context, name string) ([]byte, error) {
	blob, err := o.client.DownloadStream(ctx, Bucket, name, nil)
	if err != nil {
		return nil, err
	}
	defer blob.Body.Close()
	return io.ReadAll(blob.Body)
}

func (o azureObjects) Put(ctx context.Context, name string, data []byte) error {
	_, err := o.client.UploadBuffer(ctx, Bucket, name, data, nil)
	return err
}

func (o azureObjects) Store(prefix string) (store.Store, error) {
	return azurestore.New(o.client, Bucket, prefix)
}
