package stores

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"path"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/auto/internal/inspectors"
	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/backend/encryption"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/azurestore"
	"github.com/tfsafe/tfsafe/store/gcsstore"
	"github.com/tfsafe/tfsafe/store/pgstore"
	"github.com/tfsafe/tfsafe/store/s3store"
)

// prefixBeside returns where the records of the state object with this name are.
// No backend takes them for a workspace: s3 wants a name that ends in the state's
// key, and gcs and azurerm pass over a name with a further slash. Clients and
// servers disagree on a name such as ./terraform.tfstate, so it is cleaned.
func prefixBeside(state string) string { return path.Clean(state) + besideSuffix }

const besideSuffix = ".tfsafe/"

// Beside returns the store beside b's state, which uses the backend's own
// credentials, endpoint and encryption. It holds that state's records and no
// others. Opening it reads and writes no record, and it outlives ctx. If it is
// an [io.Closer], close it after use.
//
// For a backend with no such place, the error wraps [home.ErrNoPlace].
func Beside(ctx context.Context, b *statelock.Backend) (store.Store, error) {
	var open func(context.Context, *statelock.Backend) (store.Store, error)
	switch b.Type() {
	case statelock.S3:
		open = besideS3
	case statelock.GCS:
		open = besideGCS
	case statelock.Azure:
		open = besideAzure
	case statelock.Postgres:
		open = besidePostgres
	default:
		return nil, fmt.Errorf("the %s backend has %w", b.Type(), home.ErrNoPlace)
	}
	s, err := open(ctx, b)
	if err != nil {
		return nil, fmt.Errorf("opening the store beside the %s state: %w", b.Type(), err)
	}
	return s, nil
}

func besideS3(ctx context.Context, b *statelock.Backend) (store.Store, error) {
	cfg, err := inspectors.AWSConfig(ctx, b)
	if err != nil {
		return nil, err
	}
	sse, err := encryption.S3(b)
	if err != nil {
		return nil, err
	}
	opts := &s3store.Options{KMSKeyID: sse.ManagedKey, CustomerKey: sse.CustomerKey}
	if sse.ServerKey {
		opts.Encryption = types.ServerSideEncryptionAes256
	}
	// A state may be published on purpose. Its records and old copies are not.
	switch acl := types.ObjectCannedACL(b.Setting("acl")); acl {
	case types.ObjectCannedACLPrivate, types.ObjectCannedACLBucketOwnerRead, types.ObjectCannedACLBucketOwnerFullControl:
		opts.ACL = acl
	}
	s, err := s3store.New(inspectors.S3Client(cfg, b), b.Setting("bucket"), prefixBeside(address.S3Key(b)), opts)
	if err != nil {
		return nil, err
	}
	return underPrefix(s, b), nil
}

func besideGCS(ctx context.Context, b *statelock.Backend) (store.Store, error) {
	client, err := access.Google(ctx, b)
	if err != nil {
		return nil, err
	}
	sse, err := encryption.GCS(b)
	if err != nil {
		return nil, err
	}
	opts := &gcsstore.Options{Endpoint: address.GCSAPI(b.Setting), KMSKey: sse.ManagedKey, CustomerKey: sse.CustomerKey}
	s, err := gcsstore.New(client, b.Setting("bucket"), prefixBeside(address.GCSObject(b)+".tfstate"), opts)
	if err != nil {
		return nil, err
	}
	return underPrefix(s, b), nil
}

func besideAzure(ctx context.Context, b *statelock.Backend) (store.Store, error) {
	client, err := inspectors.AzureClient(ctx, b, &http.Client{Transport: access.Transport(b)})
	if err != nil {
		return nil, err
	}
	sse, err := encryption.Azure(b)
	if err != nil {
		return nil, err
	}
	s, err := azurestore.New(client, b.Setting("container_name"), prefixBeside(address.AzureBlob(b)))
	if err != nil {
		return nil, err
	}
	return underPrefix(s.WithEncryption(azurestore.Encryption{Scope: sse.ManagedKey, CustomerKey: sse.CustomerKey}), b), nil
}

// underPrefix needs no segment for the state, since all of s is that state's.
func underPrefix(s store.Store, b *statelock.Backend) store.Store {
	return &oneState{inner: s, stateKey: b.State().Key(), place: fmt.Sprint(s) + "/"}
}

func besidePostgres(ctx context.Context, b *statelock.Backend) (store.Store, error) {
	pool, err := inspectors.PostgresPool(ctx, b)
	if err != nil {
		return nil, err
	}
	schema, table := address.PostgresTable(b)
	s, err := pgstore.New(ctx, pool, &pgstore.Options{Schema: schema, TablePrefix: "tfsafe_", CreateOnWrite: true})
	if err != nil {
		pool.Close()
		return nil, err
	}
	// The tables serve every workspace, and in OpenTofu every table of states, in the schema.
	sum := sha256.Sum256([]byte(table + "\x00" + b.Workspace()))
	view := &oneState{inner: s, stateKey: b.State().Key(), segment: hex.EncodeToString(sum[:16]), place: s.String()}
	return pooled{view, pool.Close}, nil
}

type pooled struct {
	*oneState
	closePool func()
}

func (p pooled) Close() error {
	p.closePool()
	return nil
}
