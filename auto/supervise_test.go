package auto

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

func TestASupervisorOpensTheStoreAsItsCallerDid(t *testing.T) {
	signatures := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signatures <- r.Header.Get("Authorization")
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	}))
	defer server.Close()
	const location = "s3://records/prod?region=us-east-1"
	for name, value := range map[string]string{
		"TFSAFE_STORE": location, "AWS_ENDPOINT_URL": server.URL, "AWS_ENDPOINT_URL_S3": server.URL,
		"AWS_ACCESS_KEY_ID": "service", "AWS_SECRET_ACCESS_KEY": "dummy",
	} {
		t.Setenv(name, value)
	}
	own, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	tenant := map[string]string{"AWS_ACCESS_KEY_ID": "tenant"}
	for name, test := range map[string]struct {
		config *Config
		signer string
	}{
		"without a Config":                 {},
		"with a store that it opened":      {config: &Config{Store: location, Options: safeapply.Options{Store: own, Env: tenant}}},
		"with an Env set after connecting": {config: &Config{Store: location}},
		"with an Env for the store": {
			config: &Config{Store: location, Options: safeapply.Options{Env: map[string]string{"AWS_ACCESS_KEY_ID": "given"}}}, signer: "given",
		},
	} {
		opts := safeapply.Options{Env: tenant}
		if test.config != nil {
			opts.Supervisor.Data = test.config.forSupervisor()
		}
		if err := reconnect(t.Context(), t.TempDir(), &opts); err != nil {
			t.Fatal(err)
		}
		_, _, err := opts.Store.Get(t.Context(), "holds/a")
		if len(signatures) == 0 {
			t.Fatalf("%s, no request was made: %v", name, err)
		}
		if signature := <-signatures; !strings.Contains(signature, "Credential="+cmp.Or(test.signer, "service")+"/") {
			t.Errorf("%s, the store's request has %s", name, signature)
		}
		if !maps.Equal(opts.Env, tenant) {
			t.Errorf("%s, Terraform gets %v", name, opts.Env)
		}
	}
}
