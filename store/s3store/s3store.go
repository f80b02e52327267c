// Package s3store keeps tfsafe's records in an S3 bucket, which may be the one
// that holds the state.
//
// It promises the contract of [store.Store] on a server that is strongly
// consistent and enforces If-Match and If-None-Match, as Amazon S3 does. On
// another server it checks an object's version before each update or delete,
// which is right but for a rival that comes between the two requests. It
// leaves encryption to the bucket's default unless [Options] say otherwise.
//
// Key k is the object <prefix>/k.json, the same layout as [store.Dir].
package s3store

import (
	"cmp"
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/internal/objects"
)

// A Store is a [store.Store] under one prefix of a bucket.
type Store struct {
	link
	objects objects.Store
}

type link = objects.Link

// New returns the store under prefix, which may be empty, in an existing
// bucket. It makes no request. opts may be nil.
//
// The store turns off the client's retries, since a write that was repeated
// unseen could pass for a conflict.
func New(client *s3.Client, bucket, prefix string, opts *Options) (*Store, error) {
	if client == nil || bucket == "" {
		return nil, errors.New("an S3 store needs a client and a bucket")
	}
	layout, layoutErr := objects.NewLayout("s3://"+bucket, prefix)
	checked, optsErr := cmp.Or(opts, &Options{}).check()
	if err := errors.Join(layoutErr, optsErr); err != nil {
		return nil, err
	}
	b := &s3Bucket{client: client, name: bucket, opts: checked, compatible: client.Options().BaseEndpoint != nil}
	inner := objects.Store{Layout: layout, Bucket: b}
	return &Store{inner.Link(), inner}, nil
}

// String returns s3://bucket/prefix.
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
