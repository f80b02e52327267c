package conformance

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/gcslock"
)

func TestGCS(t *testing.T) {
	t.Parallel()
	endpoint, removals := testlab.GCS(t, "states"), newGate()
	open := gcslock.Opener(removals.client(http.DefaultTransport, method(http.MethodDelete)))
	conform(t, backend{
		block: block(statelock.GCS, "bucket = \"states\"\nprefix = \"/team/my app/\"\naccess_token = \"dummy\"\nstorage_custom_endpoint = %q", endpoint),
		open:  open, workspaces: bothWorkspaces, removals: removals, versioned: true, readable: true,
	})
	missing := recorded(t, open, statelock.GCS, testlab.Settings{"bucket": "missing", "storage_custom_endpoint": endpoint})
	wantDoubt(t, missing, "404")
	wantUnreadable(t, missing, "404")

	// fake-gcs-server does not encrypt, so this checks only what is sent.
	t.Run("customer key", func(t *testing.T) {
		key := base64.StdEncoding.EncodeToString(make([]byte, 32))
		var sent string
		open := gcslock.Opener(&http.Client{Transport: transport(func(req *http.Request) (*http.Response, error) {
			if req.URL.Query().Get("alt") == "media" {
				sent = req.Header.Get("X-Goog-Encryption-Key")
			}
			return http.DefaultTransport.RoundTrip(req)
		})})
		wantNoState(t, recorded(t, open, statelock.GCS, testlab.Settings{"bucket": "states", "encryption_key": key, "storage_custom_endpoint": endpoint}))
		if sent != key {
			t.Errorf("the customer key is %q, want %q", sent, key)
		}
	})
}
