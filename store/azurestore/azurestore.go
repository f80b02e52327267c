// Package azurestore keeps tfsafe's records in a container of Azure Blob
// Storage, which may be the one that holds the state.
//
// It promises the contract of [store.Store] on an account's primary endpoint: a
// key's version is its blob's ETag, and every write is conditional on it. A
// failover to another region can lose recent writes. Encryption is left to the
// account, unless [Store.WithEncryption] says otherwise.
//
// Key k is the block blob <prefix>/k.json, the same layout as [store.Dir].
package azurestore

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/tfsafe/tfsafe/internal/azurekey"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/internal/objects"
)

// A Store is a [store.Store] under one prefix of a container.
type Store struct {
	link
	objects objects.Store
	blobs   blobs
}

type link = objects.Link

// New returns the store under prefix, which may be empty, in an existing
// container of client's account. It makes no request.
//
// The store turns off the client's retries, since a write that was repeated
// unseen could pass for a conflict.
func New(client *azblob.Client, container, prefix string) (*Store, error) {
	if client == nil || container == "" {
		return nil, errors.New("an Azure store needs a client and a container")
	}
	service, err := url.Parse(client.URL())
	if err != nil {
		return nil, errors.New("the Azure client's address is not a URL")
	}
	account := strings.Trim(service.Path, "/") // where an emulator has it
	if account == "" {
		account, _, _ = strings.Cut(strings.ToLower(service.Hostname()), ".")
	}
	layout, err := objects.NewLayout("azblob://"+account+"/"+container, prefix)
	if err != nil {
		return nil, err
	}
	b := blobs{container: client.ServiceClient().NewContainerClient(container), name: container}
	return newStore(layout, b), nil
}

func newStore(layout objects.Layout, b blobs) *Store {
	inner := objects.Store{Layout: layout, Bucket: b}
	return &Store{link: inner.Link(), objects: inner, blobs: b}
}

// Encryption is used in place of the account's default. Set one field at most.
type Encryption struct {
	// Scope names an encryption scope of the account.
	Scope string
	// CustomerKey is a 32-byte customer-provided key.
	CustomerKey []byte
}

// WithEncryption returns a store in the same place whose blobs are encrypted as e says.
func (s *Store) WithEncryption(e Encryption) *Store {
	b := blobs{container: s.blobs.container, name: s.blobs.name, key: azurekey.Headers(e.CustomerKey)}
	if e.Scope != "" {
		b.scope = &blob.CPKScopeInfo{EncryptionScope: &e.Scope}
	}
	return newStore(s.objects.Layout, b)
}

// String returns azblob://account/container/prefix.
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
