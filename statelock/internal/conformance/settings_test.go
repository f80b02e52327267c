package conformance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestSettingsNameTheStateThatACheckoutDoes(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) backend{
		"local": func(t *testing.T) backend {
			return backend{block: block(statelock.Local, "path = %q", filepath.Join(t.TempDir(), "app.tfstate"))}
		},
		"http": func(t *testing.T) backend { return backend{block: testlab.HTTPBackend(t).Block()} },
		"s3": func(t *testing.T) backend {
			return backend{block: testlab.S3Block(awslab.Start(t).URL, awslab.Bucket, "my app.tfstate")}
		},
		"gcs": func(t *testing.T) backend {
			const settings = "bucket = \"states\"\nprefix = \"/team/\"\naccess_token = \"dummy\"\nstorage_custom_endpoint = %q"
			return backend{block: block(statelock.GCS, settings, testlab.GCS(t, "states"))}
		},
		"azurerm": func(t *testing.T) backend {
			storage := testlab.Azure(t)
			key := must(azblob.NewSharedKeyCredential(testlab.AzureAccount, testlab.AzureKey))(t)
			opts := &azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: storage.Transport}}}
			must(must(azblob.NewClientWithSharedKeyCredential(storage.URL, key, opts))(t).CreateContainer(t.Context(), "states", nil))(t)
			return backend{block: storage.Block("states", "team/app.tfstate"), env: storage.Env}
		},
		"pg": func(t *testing.T) backend {
			return backend{block: block(statelock.Postgres, "conn_str = %q", testlab.Postgres(t))}
		},
		"consul": func(t *testing.T) backend {
			return backend{block: block(statelock.Consul, "address = %q\npath = \"team/app\"", testlab.Consul(t))}
		},
		"kubernetes": func(t *testing.T) backend {
			return backend{block: block(statelock.Kubernetes, "secret_suffix = \"app\"\nconfig_path = %q", testlab.Kubernetes(t).Kubeconfig)}
		},
		"cloud": func(t *testing.T) backend {
			cloud := testlab.HCP(t)
			return backend{
				block: fmt.Sprintf("terraform {\ncloud {\nhostname = %q\norganization = \"lab\"\ntoken = %q\nworkspaces { name = \"app-blue\" }\n}\n}\n",
					cloud.Host, testlab.HCPToken),
				env: []string{cloud.Certificate.TrustVariable(t)},
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCheckout(t, start(t))
			checkWithoutCheckout(t, c)
			checkWithoutInit(t, c)
		})
	}
}

// checkWithoutCheckout gives NewBackend what Terraform made of the backend block,
// first as a file and then as NAME=VALUE. The file has every name that this
// release knows, since Terraform records the unset ones too.
func checkWithoutCheckout(t *testing.T, c *checkout) {
	t.Helper()
	var cache struct {
		Backend struct{ Config map[string]json.RawMessage }
	}
	if err := json.Unmarshal([]byte(c.Read(filepath.Join(".terraform", "terraform.tfstate"))), &cache); err != nil {
		t.Fatal(err)
	}
	want := c.read("")
	opts := &statelock.BackendOptions{Workspace: want.Workspace()}
	var file strings.Builder
	pairs := map[string]string{}
	for name, value := range cache.Backend.Config {
		fmt.Fprintf(&file, "%s = %s\n", name, value)
		if want.Has(name) {
			pairs[name] = want.Setting(name)
		}
	}
	c.Write("all.tfbackend", file.String())

	if got, err := statelock.NewBackend(want.Type(), nil, []string{c.Path("all.tfbackend")}, opts); err != nil || got.State() != want.State() {
		t.Errorf("from a file, NewBackend = %v, %v; the checkout has %v", got, err, want)
	}
	if got, err := statelock.NewBackend(want.Type(), pairs, nil, opts); err != nil || got.State() != want.State() {
		t.Errorf("from pairs, NewBackend = %v, %v; the checkout has %v", got, err, want)
	}
}
