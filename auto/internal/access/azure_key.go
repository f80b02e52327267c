package access

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os/exec"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// looksUpKey reports whether Terraform uses its identity only to fetch the
// account's key. Such an identity often has no role on the blobs themselves.
func looksUpKey(s Settings) bool {
	return s.Setting("resource_group_name") != "" && !s.Enabled("use_azuread_auth", "ARM_USE_AZUREAD")
}

// accountKey asks Resource Manager, at the URL manager, for the storage account's key.
func accountKey(ctx context.Context, s Settings, account, manager string, identity azcore.TokenCredential, client *http.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, SignInTimeout)
	defer cancel()
	subscription, err := azureSubscription(ctx, s, identity)
	if err != nil {
		return "", err
	}
	manager = strings.TrimRight(manager, "/")
	token, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{manager + "/.default"}})
	if err != nil {
		return "", err
	}
	address := manager + "/subscriptions/" + url.PathEscape(subscription) + "/resourceGroups/" + url.PathEscape(s.Setting("resource_group_name")) +
		"/providers/Microsoft.Storage/storageAccounts/" + url.PathEscape(account) + "/listKeys?api-version=2023-01-01"
	var reply struct{ Keys []struct{ Value string } }
	if err := askJSON(ctx, client, http.MethodPost, address, bearer(token.Token), &reply); err != nil {
		return "", err
	}
	if len(reply.Keys) == 0 {
		return "", errors.New("the storage account has no key")
	}
	return reply.Keys[0].Value, nil
}

// azureSubscription returns the backend's subscription or, as in Terraform, the Azure CLI's current one.
func azureSubscription(ctx context.Context, s Settings, identity azcore.TokenCredential) (string, error) {
	if subscription := arm(s, "subscription_id"); subscription != "" {
		return subscription, nil
	}
	if _, usesCLI := identity.(*azidentity.AzureCLICredential); !usesCLI {
		return "", errors.New("subscription_id or ARM_SUBSCRIPTION_ID is not set")
	}
	out, err := exec.CommandContext(ctx, "az", "account", "show", "--query", "id", "--output", "tsv").Output()
	return strings.TrimSpace(string(out)), err
}
