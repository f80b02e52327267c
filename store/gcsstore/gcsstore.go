// Package gcsstore keeps tfsafe's records in a Google Cloud Storage bucket,
// which may be the one that holds the state.
//
// It promises the contract of [store.Store]: a key's version is its object's
// generation, and every write is conditional on it. Cloud Storage takes about
// one write a second to an object, so a write that follows another closely may
// wait, for up to 30 seconds. Encryption is left to the bucket's default unless
// [Options] say otherwise.
//
// Key k is the object <prefix>/k.json, the same layout as [store.Dir].
package gcsstore

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/tfsafe/tfsafe/internal/bearer"
	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/internal/objects"
)

// Options adjust [New].
type Options struct {
	// Endpoint is the server to use in place of https://storage.googleapis.com.
	// Its path is ignored, so Terraform's storage_custom_endpoint will do.
	Endpoint string
	// KMSKey is the resource name of the Cloud KMS key to encrypt with.
	KMSKey string
	// CustomerKey is a 32-byte customer-supplied key, in place of KMSKey.
	CustomerKey []byte
}

// A Store is a [store.Store] under one prefix of a bucket.
type Store struct {
	link
	objects objects.Store
}

type link = objects.Link

// New returns the store under prefix, which may be empty, in an existing
// bucket. It makes no request. opts may be nil.
//
// client carries the credentials, as one from golang.org/x/oauth2/google does.
// It must not retry: a write that it repeated unseen could pass for a conflict.
func New(client *http.Client, bucket, prefix string, opts *Options) (*Store, error) {
	if client == nil || bucket == "" {
		return nil, errors.New("a Cloud Storage store needs a client and a bucket")
	}
	opts = cmp.Or(opts, &Options{})
	server, ok := bearer.ParseServer(cmp.Or(opts.Endpoint, "https://storage.googleapis.com"))
	if !ok {
		return nil, errors.New("the Cloud Storage endpoint must be a web address such as https://storage.googleapis.com, without credentials")
	}
	layout, err := objects.NewLayout("gs://"+bucket, prefix)
	if err != nil {
		return nil, err
	}
	api, err := gcs.NewBucket(client, server.Scheme+"://"+server.Host+"/storage/v1", bucket)
	if err != nil {
		return nil, err
	}
	api.KMSKey = opts.KMSKey
	api.CustomerKey = opts.CustomerKey
	inner := objects.Store{Layout: layout, Bucket: gcsBucket{api, bucket}}
	return &Store{inner.Link(), inner}, nil
}

// String returns gs://bucket/prefix.
func (s *Store) String() string { return s.objects.String() }

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	return s.objects.Get(ctx, key)
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	return s.objects.Put(ctx, key, value, expected)
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, key string, expected store.Version) error {
	return s.objects.Delete(ctx, key, expected)
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, parent string) ([]string, error) {
	return s.objects.List(ctx, parent)
}
