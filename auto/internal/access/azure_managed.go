package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/tfsafe/tfsafe/internal/httpapi"
)

// An identityEndpoint gets a managed identity's tokens from msi_endpoint. The SDK
// takes an endpoint only from the variables of the process.
type identityEndpoint struct {
	address, clientID string
	transport         policy.Transporter
}

func (e identityEndpoint) GetToken(ctx context.Context, request policy.TokenRequestOptions) (azcore.AccessToken, error) {
	query := url.Values{"api-version": {"2018-02-01"}, "resource": {strings.TrimSuffix(request.Scopes[0], "/.default")}}
	if e.clientID != "" {
		query.Set("client_id", e.clientID)
	}
	var reply struct {
		Token     string      `json:"access_token"`
		ExpiresIn json.Number `json:"expires_in"`
	}
	err := askJSON(ctx, e.transport, http.MethodGet, e.address+"?"+query.Encode(), http.Header{"Metadata": {"true"}}, &reply)
	if err == nil && reply.Token == "" {
		err = errors.New("the answer has no token")
	}
	if err != nil {
		return azcore.AccessToken{}, fmt.Errorf("asking msi_endpoint: %w", httpapi.WithoutURL(err))
	}
	seconds, _ := reply.ExpiresIn.Int64() // without it, the token is used once
	return azcore.AccessToken{Token: reply.Token, ExpiresOn: time.Now().Add(time.Duration(seconds) * time.Second)}, nil
}
