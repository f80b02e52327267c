package conformance

import (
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
		open:  open, workspaces: bothWorkspaces, removals: removals, versioned: true,
	})
	wantDoubt(t, recorded(t, open, statelock.GCS, testlab.Settings{"bucket": "missing", "storage_custom_endpoint": endpoint}), "404")
}
