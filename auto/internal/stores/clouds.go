package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/azurestore"
	"github.com/tfsafe/tfsafe/store/gcsstore"
	"github.com/tfsafe/tfsafe/store/s3store"
)

// parseURL refuses anything that could be a credential, since errors and the
// store's name repeat the rest. It also refuses parameters but those named.
func parseURL(spec string, parameters ...string) (*url.URL, bool) {
	u, err := url.Parse(spec)
	if err != nil || strings.Contains(u.Host, ":") || strings.ContainsAny(spec, "@#") || spilledParameter().MatchString(u.Host+u.Path) {
		return nil, false
	}
	query, err := url.ParseQuery(u.RawQuery)
	for name, values := range query {
		if !slices.Contains(parameters, name) || len(values) > 1 || spilledParameter().MatchString(values[0]) {
			return nil, false
		}
	}
	return u, err == nil
}

func openS3(ctx context.Context, spec string, env access.Environment) (store.Store, error) {
	u, ok := parseURL(spec, "region", "sse", "kms_key_id", "acl")
	if !ok {
		return nil, errors.New("an S3 store is s3://bucket/prefix, with no parameters but region, sse, kms_key_id and acl; " +
			"credentials and the endpoint come from the AWS_* variables")
	}
	query := u.Query()
	cfg, err := access.AWS(ctx, access.Environment(func(name string) string {
		if name == "AWS_REGION" {
			return cmp.Or(query.Get("region"), env(name))
		}
		return env(name)
	}))
	if err != nil {
		return nil, fmt.Errorf("opening the S3 store: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("the S3 store has no region; set AWS_REGION, or add ?region= to its URL")
	}
	client := access.S3(cfg, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil // few other servers have a host name per bucket
	})
	return s3store.New(client, u.Host, u.Path, &s3store.Options{
		Encryption: types.ServerSideEncryption(query.Get("sse")),
		KMSKeyID:   query.Get("kms_key_id"),
		ACL:        types.ObjectCannedACL(query.Get("acl")),
	})
}

func openGCS(ctx context.Context, spec string, env access.Environment) (store.Store, error) {
	u, ok := parseURL(spec)
	if !ok {
		return nil, errors.New("a Cloud Storage store is gs://bucket/prefix; credentials and the endpoint come from the GOOGLE_* variables")
	}
	// As in Google's own libraries, an emulator is sent no credentials.
	if emulator := env("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		return gcsstore.New(&http.Client{Transport: access.Transport(env)}, u.Host, u.Path, &gcsstore.Options{Endpoint: emulator})
	}
	client, err := access.Google(ctx, env)
	if err != nil {
		return nil, fmt.Errorf("opening the Cloud Storage store: %w", err)
	}
	return gcsstore.New(client, u.Host, u.Path, &gcsstore.Options{Endpoint: address.GCSAPI(env.Setting)})
}

// An account's name becomes part of the host name that credentials are sent to, so it is checked.
var azureAccount = lazy.MustCompile(`^[a-z0-9]{3,24}$`)

func openAzure(ctx context.Context, spec string, env access.Environment) (store.Store, error) {
	u, ok := parseURL(spec)
	if !ok || !azureAccount().MatchString(u.Host) || strings.Trim(u.Path, "/") == "" {
		return nil, errors.New("an Azure store is azblob://account/container/prefix, where account is the storage account's bare name; " +
			"credentials come from the ARM_* variables")
	}
	client, err := azureClient(ctx, u.Host, env)
	if err != nil {
		return nil, fmt.Errorf("opening the Azure store: %w", err)
	}
	container, prefix, _ := strings.Cut(strings.TrimLeft(u.Path, "/"), "/")
	return azurestore.New(client, container, prefix)
}

// azureClient prefers a connection string that names this account. The store can then be
// in a different account from the one that ARM_ACCESS_KEY opens.
func azureClient(ctx context.Context, account string, env access.Environment) (*azblob.Client, error) {
	transport := &http.Client{Transport: access.Transport(env)}
	connection := strings.TrimSpace(env("AZURE_STORAGE_CONNECTION_STRING"))
	if !slices.Contains(strings.Split(connection, ";"), "AccountName="+account) {
		return access.Azure(ctx, env, account, transport)
	}
	client, err := azblob.NewClientFromConnectionString(connection, &azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: transport}})
	if err != nil {
		return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING is not valid")
	}
	return client, nil
}
