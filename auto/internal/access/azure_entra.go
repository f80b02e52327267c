package access

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// entraCredential picks the identity in Terraform's order. It is not the SDK's
// default chain, which could sign in as someone else. Like Terraform, it skips
// instance discovery, which would ask the public cloud about a private one.
func entraCredential(s Settings, options azcore.ClientOptions) (azcore.TokenCredential, error) {
	tenant := s.Setting("tenant_id", "ARM_TENANT_ID")
	client, clientErr := armValue(s, "client_id")
	secret, secretErr := armValue(s, "client_secret")
	certificate, certificateErr := armCertificate(s)
	if err := errors.Join(clientErr, secretErr, certificateErr); err != nil {
		return nil, err
	}
	// Both engines pass over a method that lacks some of its settings.
	isNamed := tenant != "" && client != ""
	switch {
	case isNamed && len(certificate) > 0:
		chain, key, err := azidentity.ParseCertificates(certificate, []byte(arm(s, "client_certificate_password")))
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		return azidentity.NewClientCertificateCredential(tenant, client, chain, key, &azidentity.ClientCertificateCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: true,
		})
	case isNamed && secret != "":
		return azidentity.NewClientSecretCredential(tenant, client, secret, &azidentity.ClientSecretCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: true,
		})
	case s.Enabled("use_aks_workload_identity", "ARM_USE_AKS_WORKLOAD_IDENTITY"):
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: true, TokenFilePath: s.Getenv("AZURE_FEDERATED_TOKEN_FILE"),
			TenantID: cmp.Or(tenant, s.Getenv("AZURE_TENANT_ID")), ClientID: cmp.Or(client, s.Getenv("AZURE_CLIENT_ID")),
		})
	case isNamed && s.Enabled("use_oidc", "ARM_USE_OIDC") && hasAssertion(s):
		return oidcCredential(s, tenant, client, options)
	case s.Enabled("use_msi", "ARM_USE_MSI"):
		// App Service's own variables win over the setting, and the SDK reads those.
		if endpoint := arm(s, "msi_endpoint"); endpoint != "" && s.Getenv("MSI_SECRET") == "" {
			return identityEndpoint{endpoint, client, options.Transport}, nil
		}
		managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
		if client != "" {
			managed.ID = azidentity.ClientID(client)
		}
		return azidentity.NewManagedIdentityCredential(managed)
	case arm(s, "use_cli") == "false":
		return nil, errors.New("the backend has no access key, SAS token or identity, and use_cli is off")
	}
	return azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: tenant})
}

// hasAssertion reports whether there is an OIDC token, or a way to ask for one.
func hasAssertion(s Settings) bool {
	return cmp.Or(arm(s, "oidc_token"), arm(s, "oidc_token_file_path"), s.Getenv("AZURE_FEDERATED_TOKEN_FILE")) != "" || canRequestAssertion(s)
}

func canRequestAssertion(s Settings) bool {
	return assertionURL(s) != "" && assertionRequestToken(s) != ""
}

func assertionURL(s Settings) string {
	return s.Setting("oidc_request_url", "ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL", "SYSTEM_OIDCREQUESTURI")
}

func assertionRequestToken(s Settings) string {
	return s.Setting("oidc_request_token", "ARM_OIDC_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "SYSTEM_ACCESSTOKEN")
}

func oidcCredential(s Settings, tenant, client string, options azcore.ClientOptions) (azcore.TokenCredential, error) {
	return azidentity.NewClientAssertionCredential(tenant, client, func(ctx context.Context) (string, error) {
		if token, err := armValue(s, "oidc_token"); token != "" || err != nil {
			return token, err
		}
		return jobAssertion(ctx, s, options.Transport)
	}, &azidentity.ClientAssertionCredentialOptions{
		ClientOptions: options, DisableInstanceDiscovery: true,
	})
}

// jobAssertion asks Azure Pipelines or GitHub Actions for the job's OIDC token.
func jobAssertion(ctx context.Context, s Settings, client policy.Transporter) (string, error) {
	if !canRequestAssertion(s) {
		token, err := os.ReadFile(s.Path(s.Getenv("AZURE_FEDERATED_TOKEN_FILE"))) // OpenTofu's last resort
		return strings.TrimSpace(string(token)), err
	}
	u, err := url.Parse(assertionURL(s))
	if err != nil {
		return "", errors.New("oidc_request_url or ARM_OIDC_REQUEST_URL is not a URL")
	}
	// Terraform and OpenTofu each have a name for it.
	connection := cmp.Or(s.Setting("ado_service_connection_id"), arm(s, "ado_pipeline_service_connection_id"),
		variable(s, "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID", "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID"))
	method := http.MethodGet
	query := u.Query()
	if connection == "" {
		query.Set("audience", cmp.Or(query.Get("audience"), "api://AzureADTokenExchange"))
	} else {
		method = http.MethodPost
		query.Set("api-version", "7.1")
		query.Set("serviceConnectionId", connection)
	}
	u.RawQuery = query.Encode()
	var reply struct{ Value, OIDCToken string }
	if err := askJSON(ctx, client, method, u.String(), bearer(assertionRequestToken(s)), &reply); err != nil {
		return "", fmt.Errorf("requesting an OIDC token: %w", err)
	}
	return cmp.Or(reply.Value, reply.OIDCToken), nil
}

// arm returns a setting, or the ARM_ variable of the same name.
func arm(s Settings, name string) string {
	return s.Setting(name, "ARM_"+strings.ToUpper(name))
}

// armValue is [arm] for a value that NAME_file_path may give instead.
func armValue(s Settings, name string) (string, error) {
	path := arm(s, name+"_file_path")
	if value := arm(s, name); value != "" || path == "" {
		return value, nil
	}
	data, err := os.ReadFile(s.Path(path))
	return strings.TrimSpace(string(data)), err
}

func armCertificate(s Settings) ([]byte, error) {
	inline := arm(s, "client_certificate")
	if path := arm(s, "client_certificate_path"); inline == "" && path != "" {
		return os.ReadFile(s.Path(path))
	}
	certificate, err := base64.StdEncoding.DecodeString(inline)
	if err != nil {
		return nil, errors.New("client_certificate or ARM_CLIENT_CERTIFICATE is not base64")
	}
	return certificate, nil
}
