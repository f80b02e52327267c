package inspectors

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/azurelock"
)

// fakeAzure answers for every host in memory, since a blob endpoint is never an
// address on loopback. It has no locks, and a token names the secret that won it.
type fakeAzure struct{ transcript }

func (f *fakeAzure) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch host, path := r.URL.Host, r.URL.Path; {
	case r.URL.Hostname() == "127.0.0.1": // a CI service, which gives out OIDC tokens
		return http.DefaultTransport.RoundTrip(r)
	case path == "/metadata/endpoints":
		fmt.Fprint(w, `{"authentication":{"loginEndpoint":"https://login.stack.invalid"},"suffixes":{"storage":"stack.invalid"}}`)
	case strings.HasSuffix(path, "/openid-configuration"):
		fmt.Fprintf(w, `{"issuer":"https://%[1]s/acme/v2.0","authorization_endpoint":"https://%[1]s/acme/auth",`+
			`"token_endpoint":"https://%[1]s/acme/token"}`, host)
	case path == "/acme/token":
		f.add("%s signs in %s", host, r.PostFormValue("client_id"))
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, r.PostFormValue("client_secret")+r.PostFormValue("client_assertion"))
	case strings.HasSuffix(path, "/listKeys"):
		f.add("%s %s%s %s", r.Method, host, path, r.Header.Get("Authorization"))
		if strings.Contains(path, "/closed/") {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"keys":[{"value":"a2V5"}]}`)
	default:
		identity, _, _ := strings.Cut(r.Header.Get("Authorization"), ":")
		f.add("%s%s %s", host, r.URL.RequestURI(), identity)
		w.Header().Set("ETag", "1")
		w.Header().Set("X-Ms-Lease-Status", "unlocked")
	}
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

func TestAzureFollowsTheBackendsSettings(t *testing.T) {
	const blob, signIn = "lab.blob.core.windows.net/states/app", "login.microsoftonline.com signs in ci"
	github := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer job" {
			fmt.Fprintf(w, `{"value":%q}`, strings.TrimPrefix(r.FormValue("audience"), "api://"))
		}
	})
	pipelines := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.Header.Get("Authorization") == "Bearer job" && r.FormValue("api-version") == "7.1" {
			fmt.Fprintf(w, `{"oidcToken":%q}`, r.FormValue("serviceConnectionId"))
		}
	})
	managed := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Metadata") == "true" && r.FormValue("resource") == "https://storage.azure.com" {
			fmt.Fprintf(w, `{"access_token":"managed-%s","expires_in":"3600"}`, r.FormValue("client_id"))
		}
	})
	listKeys := func(group string) string {
		return "POST management.azure.com/subscriptions/s/resourceGroups/" + group + "/providers/Microsoft.Storage/storageAccounts/lab/listKeys Bearer abc"
	}
	inPipelines := env{"ARM_USE_OIDC": "true", "SYSTEM_OIDCREQUESTURI": pipelines, "SYSTEM_ACCESSTOKEN": "job"}
	for name, test := range map[string]struct {
		settings settings
		env      env
		want     []string
	}{
		"an access key":   {settings{"client_secret": "overruled"}, env{"ARM_ACCESS_KEY": "a2V5"}, []string{blob + " SharedKey lab"}},
		"a SAS token":     {settings{"sas_token": "?sig=abc"}, nil, []string{blob + "?sig=abc"}},
		"a client secret": {settings{"client_secret_file_path": tempFile(t, "abc\n")}, nil, []string{signIn, blob + " Bearer abc"}},
		"an OIDC token":   {settings{"use_oidc": true}, env{"ARM_OIDC_TOKEN": "jwt"}, []string{signIn, blob + " Bearer jwt"}},
		"GitHub's OIDC": {
			nil, env{"ARM_USE_OIDC": "true", "ACTIONS_ID_TOKEN_REQUEST_URL": github, "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job"},
			[]string{signIn, blob + " Bearer AzureADTokenExchange"},
		},
		"Azure Pipelines, in Terraform's words": {settings{"ado_pipeline_service_connection_id": "sc"}, inPipelines, []string{signIn, blob + " Bearer sc"}},
		"Azure Pipelines, in OpenTofu's words":  {settings{"ado_service_connection_id": "sc"}, inPipelines, []string{signIn, blob + " Bearer sc"}},
		"a managed identity":                    {settings{"use_msi": true, "msi_endpoint": managed}, nil, []string{blob + " Bearer managed-ci"}},
		"OIDC with no token": {
			settings{"use_oidc": true, "use_msi": true}, env{"ARM_MSI_ENDPOINT": managed}, []string{blob + " Bearer managed-ci"},
		},
		"Azure Pipelines with no token": {
			settings{"use_oidc": true, "use_msi": true, "msi_endpoint": managed}, env{"SYSTEM_OIDCREQUESTURI": pipelines},
			[]string{blob + " Bearer managed-ci"},
		},
		"a secret with no tenant": {
			settings{"client_secret": "abc", "tenant_id": "", "use_msi": true, "msi_endpoint": managed}, nil, []string{blob + " Bearer managed-ci"},
		},
		"workload identity": {
			settings{"use_aks_workload_identity": true}, env{"AZURE_FEDERATED_TOKEN_FILE": tempFile(t, "jwt")}, []string{signIn, blob + " Bearer jwt"},
		},
		"a key that is looked up": {
			settings{"client_secret": "abc", "resource_group_name": "open"}, env{"ARM_SUBSCRIPTION_ID": "s"},
			[]string{signIn, listKeys("open"), blob + " SharedKey lab"},
		},
		"a key that may not be looked up": {
			settings{"client_secret": "abc", "resource_group_name": "closed"}, env{"ARM_SUBSCRIPTION_ID": "s"},
			[]string{signIn, listKeys("closed"), signIn, blob + " Bearer abc"},
		},
		"use_azuread_auth": {
			settings{"client_secret": "abc", "resource_group_name": "open", "use_azuread_auth": true}, env{"ARM_SUBSCRIPTION_ID": "s"},
			[]string{signIn, blob + " Bearer abc"},
		},
		"another cloud": {
			settings{"environment": "usgovernment", "client_secret": "abc"}, nil,
			[]string{"login.microsoftonline.us signs in ci", "lab.blob.core.usgovcloudapi.net/states/app Bearer abc"},
		},
		"a private cloud": {
			settings{"metadata_host": "management.stack.invalid", "client_secret": "abc"}, nil,
			[]string{"login.stack.invalid signs in ci", "lab.blob.stack.invalid/states/app Bearer abc"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := settings{"storage_account_name": "lab", "container_name": "states", "key": "app", "tenant_id": "acme", "client_id": "ci"}
			maps.Copy(all, test.settings)
			b, azure := backend(t, statelock.Azure, all, test.env), &fakeAzure{}
			client := must(AzureClient(t.Context(), b, &http.Client{Transport: azure}))(t)
			wantFree(t, must(azurelock.Opener(client)(t.Context(), b))(t))
			azure.want(t, test.want...)
		})
	}
}
