package conformance

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/azurelock"
)

func TestAzure(t *testing.T) {
	t.Parallel()
	storage, removals := testlab.Azure(t), newGate()
	client := must(azblob.NewClientWithSharedKeyCredential(storage.URL,
		must(azblob.NewSharedKeyCredential(testlab.AzureAccount, testlab.AzureKey))(t),
		&azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: removals.client(storage.Transport, method(http.MethodPut))}}))(t)
	must(client.CreateContainer(t.Context(), "states", nil))(t)
	open := func(container, key string) statelock.Inspector {
		return recorded(t, azurelock.Opener(client), statelock.Azure,
			testlab.Settings{"storage_account_name": testlab.AzureAccount, "container_name": container, "key": key})
	}

	conform(t, backend{
		block: storage.Block("states", "team/app.tfstate"), env: storage.Env,
		open: azurelock.Opener(client), workspaces: bothWorkspaces, removals: removals, readable: true,
	})
	wantFree(t, open("states", "never-written"))
	wantDoubt(t, open("missing", "app.tfstate"), "ContainerNotFound")
	wantUnreadable(t, open("missing", "app.tfstate"), "ContainerNotFound")
	must(client.UploadBuffer(t.Context(), "states", "only-ever-locked", nil, nil))(t)
	wantNoState(t, open("states", "only-ever-locked"))

	oldRecord := base64.StdEncoding.EncodeToString([]byte(`{"ID":"11111111-2222-3333-4444-555555555555","Who":"gone@long-ago"}`))
	for name, metadata := range map[string]map[string]*string{"no-record": nil, "an-old-record": {"terraformlockid": &oldRecord}} {
		t.Run("a lease with "+name, func(t *testing.T) {
			must(client.UploadBuffer(t.Context(), "states", name, []byte("{}"), &azblob.UploadBufferOptions{Metadata: metadata}))(t)
			inspector := open("states", name)
			wantFree(t, inspector)
			blob := client.ServiceClient().NewContainerClient("states").NewBlobClient(name)
			must(must(lease.NewBlobClient(blob, nil))(t).AcquireLease(t.Context(), -1, nil))(t)

			lock := must(inspector.Inspect(t.Context()))(t)
			if lock == nil || lock.Who != "" || !strings.HasPrefix(lock.ID, "unrecorded-") {
				t.Fatalf("Inspect = %+v, want a lock with no known holder", lock)
			}
			wantError(t, "removing", inspector.Remove(t.Context(), lock.ID), statelock.ErrNotRemovable)
		})
	}
}
