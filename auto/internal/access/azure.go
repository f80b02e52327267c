package access

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
)

// ErrUnknownCloud means that the Azure environment is none of the three public ones.
var ErrUnknownCloud = errors.New("this Azure environment is unknown; set metadata_host or ARM_METADATA_HOSTNAME instead")

// Azure returns a client for a storage account, whose requests all go through transport.
func Azure(ctx context.Context, s Settings, account string, transport *http.Client) (*azblob.Client, error) {
	env, err := azureEnvironmentOf(ctx, s, transport)
	if err != nil {
		return nil, err
	}
	service := "https://" + account + ".blob." + env.Suffixes.Storage + "/"
	options := &azblob.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: transport,
		Cloud:     cloud.Configuration{ActiveDirectoryAuthorityHost: env.Authentication.LoginEndpoint},
	}}
	withKey := func(key string) (*azblob.Client, error) {
		credential, err := azblob.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, errors.New("access_key or ARM_ACCESS_KEY is not base64")
		}
		return azblob.NewClientWithSharedKeyCredential(service, credential, options)
	}
	if key := s.Setting("access_key", "ARM_ACCESS_KEY"); key != "" {
		return withKey(key)
	}
	if sas := s.Setting("sas_token", "ARM_SAS_TOKEN"); sas != "" {
		return azblob.NewClientWithNoCredential(service+"?"+strings.TrimPrefix(sas, "?"), options)
	}
	credential, err := entraCredential(s, options.ClientOptions)
	if err != nil {
		return nil, fmt.Errorf("signing in to Azure: %w", err)
	}
	if looksUpKey(s) {
		// Someone who may not fetch the key, such as a reader, may still have a role on the blobs.
		if key, err := accountKey(ctx, s, account, env.ResourceManager, credential, transport); err == nil {
			return withKey(key)
		}
	}
	return azblob.NewClient(service, credential, options)
}

// An azureEnvironment is the part of a cloud's metadata that storage needs.
type azureEnvironment struct {
	Authentication  struct{ LoginEndpoint string }
	Suffixes        struct{ Storage string }
	ResourceManager string
}

func azureEnvironmentOf(ctx context.Context, s Settings, client *http.Client) (env azureEnvironment, err error) {
	host := strings.Trim(strings.TrimPrefix(s.Setting("metadata_host", "ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"), "https://"), "/")
	switch name := strings.ToLower(cmp.Or(host, s.Setting("environment", "ARM_ENVIRONMENT"))); name {
	case "", "public", "global", "canary", "management.azure.com":
		env.Authentication.LoginEndpoint = cloud.AzurePublic.ActiveDirectoryAuthorityHost
		env.Suffixes.Storage = "core.windows.net"
		env.ResourceManager = "https://management.azure.com"
	case "usgovernment", "usgovernmentl4", "usgovernmentl5", "dod", "management.usgovcloudapi.net":
		env.Authentication.LoginEndpoint = cloud.AzureGovernment.ActiveDirectoryAuthorityHost
		env.Suffixes.Storage = "core.usgovcloudapi.net"
		env.ResourceManager = "https://management.usgovcloudapi.net"
	case "china", "management.chinacloudapi.cn":
		env.Authentication.LoginEndpoint = cloud.AzureChina.ActiveDirectoryAuthorityHost
		env.Suffixes.Storage = "core.chinacloudapi.cn"
		env.ResourceManager = "https://management.chinacloudapi.cn"
	default:
		if host == "" {
			return env, fmt.Errorf("%q: %w", name, ErrUnknownCloud)
		}
		if err := askJSON(ctx, client, http.MethodGet, "https://"+host+"/metadata/endpoints?api-version=2022-09-01", nil, &env); err != nil {
			return env, fmt.Errorf("asking metadata_host: %w", err)
		}
		if env.Suffixes.Storage == "" {
			return env, errors.New("metadata_host names no storage suffix")
		}
	}
	return env, nil
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func askJSON[T any](ctx context.Context, client policy.Transporter, method, address string, header http.Header, reply *T) error {
	ctx, cancel := context.WithTimeout(ctx, SignInTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	maps.Copy(req.Header, header)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP %d", resp.StatusCode)
	}
	return json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(reply)
}
