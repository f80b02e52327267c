package azurelock_test

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/scene"
)

// TestMain plays the server for the example. Real locks are in ../internal/conformance.
func TestMain(m *testing.M) {
	account := http.NewServeMux()
	account.HandleFunc("HEAD /lab/states/prod.tfstate", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", "1")
		w.Header().Set("X-Ms-Lease-Status", "locked")
		w.Header().Set("X-Ms-Meta-Terraformlockid", base64.StdEncoding.EncodeToString([]byte(scene.Lock)))
	})
	server := httptest.NewServer(account)
	defer server.Close()
	scene.Run(m, statelock.Azure, testlab.Settings{"storage_account_name": "lab", "container_name": "states", "key": "prod.tfstate"},
		map[string]string{"AZURE_STORAGE_CONNECTION_STRING": "AccountName=lab;AccountKey=" + testlab.AzureKey + ";BlobEndpoint=" + server.URL + "/lab"})
}
