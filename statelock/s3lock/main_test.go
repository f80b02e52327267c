package s3lock_test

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
	bucket.HandleFunc("GET /states/prod.tfstate.tflock", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, scene.Lock) })
	server := httptest.NewServer(bucket)
	defer server.Close()
	scene.Run(m, statelock.S3, testlab.Settings{"bucket": "states", "key": "prod.tfstate", "use_lockfile": true},
		map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_RESPONSE_CHECKSUM_VALIDATION": "when_required"})
}
