package gcslock_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/scene"
)

// TestMain plays the server for the example. Real locks are in ../internal/conformance.
func TestMain(m *testing.M) {
	bucket := http.NewServeMux()
	bucket.HandleFunc("GET /b/states/o", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"kind":"storage#objects","items":[{"name":"default.tflock","generation":"1772600767000000"}]}`)
	})
	bucket.HandleFunc("GET /b/states/o/default.tflock", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, scene.Lock) })
	server := httptest.NewServer(bucket)
	defer server.Close()
	scene.Run(m, statelock.GCS, testlab.Settings{"bucket": "states", "storage_custom_endpoint": server.URL},
		map[string]string{"GOOGLE_OAUTH_ACCESS_TOKEN": "dummy"})
}
