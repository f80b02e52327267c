package access

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/tfsafe/tfsafe/internal/backend/address"
)

const (
	storageScope = "https://www.googleapis.com/auth/devstorage.read_write"
	// The token that asks for an impersonation needs a wider scope than the one that it gets.
	platformScope = "https://www.googleapis.com/auth/cloud-platform"
)

// Google returns a client for Cloud Storage, which outlives ctx.
func Google(ctx context.Context, s Settings) (*http.Client, error) {
	transport := Transport(s)
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: SignInTimeout})
	tokens, err := googleTokens(ctx, s, "https://iamcredentials."+address.GoogleUniverse(s.Setting)+"/v1/")
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: &oauth2.Transport{Source: tokens, Base: transport}, CheckRedirect: stayPut}, nil
}

// stayPut refuses redirects, which oauth2's transport would follow with the token.
func stayPut(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func googleTokens(ctx context.Context, s Settings, iamAPI string) (oauth2.TokenSource, error) {
	account := s.Setting("impersonate_service_account", "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT")
	if account == "" {
		return ownGoogleTokens(ctx, s, storageScope)
	}
	own, err := ownGoogleTokens(ctx, s, platformScope)
	if err != nil {
		return nil, err
	}
	client := oauth2.NewClient(ctx, own)
	client.Timeout = SignInTimeout
	client.CheckRedirect = stayPut
	return oauth2.ReuseTokenSource(nil, &impersonation{client, iamAPI, account, s.List("impersonate_service_account_delegates")}), nil
}

func ownGoogleTokens(ctx context.Context, s Settings, scope string) (oauth2.TokenSource, error) {
	if token := s.Setting("access_token", "GOOGLE_OAUTH_ACCESS_TOKEN"); token != "" {
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), nil
	}
	setting := s.Setting("credentials", "GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS")
	if setting == "" {
		return defaultGoogleTokens(ctx, s, scope)
	}
	data, err := os.ReadFile(s.Path(setting))
	if err != nil {
		data = []byte(setting) // it is a path or the contents
	}
	return tokensFromJSON(ctx, s, data, scope, "credentials or GOOGLE_CREDENTIALS")
}

// defaultGoogleTokens looks where Google's Application Default Credentials are.
func defaultGoogleTokens(ctx context.Context, s Settings, scope string) (oauth2.TokenSource, error) {
	config := inHome(s, ".config")
	if runtime.GOOS == "windows" {
		config = s.Getenv("APPDATA")
	}
	named := s.Getenv("GOOGLE_APPLICATION_CREDENTIALS")
	file := cmp.Or(named, filepath.Join(config, "gcloud", "application_default_credentials.json"))
	data, err := os.ReadFile(s.Path(file))
	switch {
	case err == nil:
		return tokensFromJSON(ctx, s, data, scope, file)
	case named != "":
		// People paste the key itself here, and the error would quote it.
		return nil, errors.New("GOOGLE_APPLICATION_CREDENTIALS is not the name of a file that can be read")
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return machineTokens{google.ComputeTokenSource("", scope)}, nil
}

// machineTokens is the last resort, so its error says what else would do.
type machineTokens struct{ source oauth2.TokenSource }

func (m machineTokens) Token() (*oauth2.Token, error) {
	token, err := m.source.Token()
	if err != nil {
		return nil, fmt.Errorf("there are no Google credentials (%w); "+
			"set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`", err)
	}
	return token, nil
}

func tokensFromJSON(ctx context.Context, s Settings, data []byte, scope, origin string) (oauth2.TokenSource, error) {
	var header struct{ Type google.CredentialsType }
	switch {
	case json.Unmarshal(data, &header) != nil:
	// Only the public cloud exchanges a service account's key for a token. Elsewhere the key signs its own.
	case header.Type == google.ServiceAccount && address.GoogleUniverse(s.Setting) != address.PublicUniverse:
		if tokens, err := google.JWTAccessTokenSourceWithScope(data, scope); err == nil {
			return tokens, nil
		}
	default:
		// Any type will do: Terraform is about to use the very same credentials.
		if credentials, err := google.CredentialsFromJSONWithType(ctx, data, header.Type, scope); err == nil {
			return credentials.TokenSource, nil
		}
	}
	return nil, fmt.Errorf("%s is neither Google's credentials JSON nor a file that holds it", origin)
}

// An impersonation gets a service account's tokens from the IAM Credentials API.
type impersonation struct {
	client       *http.Client
	api, account string
	delegates    []string
}

func (i *impersonation) Token() (*oauth2.Token, error) {
	const accounts = "projects/-/serviceAccounts/"
	request := map[string][]string{"scope": {storageScope}}
	for _, delegate := range i.delegates {
		request["delegates"] = append(request["delegates"], accounts+delegate)
	}
	body, _ := json.Marshal(request) // strings cannot fail
	resp, err := i.client.Post(i.api+accounts+url.PathEscape(i.account)+":generateAccessToken", "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("impersonating %s: %w", i.account, err)
	}
	defer resp.Body.Close()
	var reply struct {
		AccessToken string
		ExpireTime  time.Time
	}
	if json.NewDecoder(resp.Body).Decode(&reply) != nil || reply.AccessToken == "" {
		return nil, fmt.Errorf("impersonating %s: HTTP %d and no token; it takes roles/iam.serviceAccountTokenCreator", i.account, resp.StatusCode)
	}
	return &oauth2.Token{AccessToken: reply.AccessToken, Expiry: reply.ExpireTime}, nil
}
