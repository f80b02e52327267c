package kubelock_test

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
	api.HandleFunc("GET /apis/coordination.k8s.io/v1/namespaces/default/leases/lock-tfstate-default-prod", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"kind":"Lease","metadata":{"resourceVersion":"1","annotations":{"app.terraform.io/lock-info":%q}},
			"spec":{"holderIdentity":%q}}`, scene.Lock, scene.LockID)
	})
	server := httptest.NewServer(api)
	defer server.Close()
	scene.Run(m, statelock.Kubernetes, testlab.Settings{"host": server.URL, "secret_suffix": "prod"}, map[string]string{"KUBECTL_PROXY_URL": server.URL})
}
