package hcplock_test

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
	api := http.NewServeMux()
	api.HandleFunc("GET /api/v2/organizations/acme/workspaces/prod", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":{"attributes":{"locked":true},"relationships":{"locked-by":{"data":{"id":"user-1","type":"users"}}}}}`)
	})
	api.HandleFunc("GET /api/v2/users/user-1", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":{"attributes":{"username":"deployer"}}}`)
	})
	server := httptest.NewTLSServer(api)
	defer server.Close()
	http.DefaultTransport = server.Client().Transport // which trusts the server's certificate
	scene.Run(m, statelock.Cloud, testlab.Settings{
		"hostname": server.Listener.Addr().String(), "organization": "acme", "workspaces": testlab.Settings{"name": "prod"},
	}, map[string]string{"TFE_TOKEN": "dummy"})
}
