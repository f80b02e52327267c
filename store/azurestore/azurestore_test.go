package azurestore_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/objectlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/azurestore"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

func TestOnAzurite(t *testing.T) {
	azure := testlab.Azure(t)
	connect := func(transport *http.Client) *azblob.Client {
		key, err := azblob.NewSharedKeyCredential(testlab.AzureAccount, testlab.AzureKey)
		if err != nil {
			t.Fatal(err)
		}
		// The query stands for a SAS token.
		client, err := azblob.NewClientWithSharedKeyCredential(azure.URL+"?token="+objectlab.Secret, key,
			&azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: transport}})
		if err != nil {
			t.Fatal(err)
		}
		return client
	}
	// Public listing, because the test of paging alters requests after they are signed.
	public := &azblob.CreateContainerOptions{Access: new(container.PublicAccessTypeContainer)}
	if _, err := connect(&http.Client{Transport: azure.Transport}).CreateContainer(t.Context(), "records", public); err != nil {
		t.Fatal(err)
	}
	objectlab.Run(t, objectlab.Service{
		Transport: azure.Transport, Bucket: "records", PageSize: "maxresults",
		Throttle: func(w http.ResponseWriter) {
			w.Header().Set("X-Ms-Error-Code", "ServerBusy")
			w.WriteHeader(http.StatusServiceUnavailable)
		},
		Open: func(client *http.Client, bucket, prefix string) (store.Store, error) {
			return azurestore.New(connect(client), bucket, prefix)
		},
	})
}

// answeredBy returns a store whose requests never leave this process.
func answeredBy(t *testing.T, handle http.HandlerFunc) *azurestore.Store {
	relay := objectlab.Relay(func(r *http.Request) (*http.Response, error) {
		return objectlab.Answer(r, func(w http.ResponseWriter) { handle(w, r) })
	})
	options := &azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: relay}}}
	client, err := azblob.NewClientWithNoCredential("https://127.0.0.1/lab", options)
	if err != nil {
		t.Fatal(err)
	}
	s, err := azurestore.New(client, "records", "")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOnlyAMissingPermissionNamesARole(t *testing.T) {
	for code, want := range map[string]bool{"AuthorizationPermissionMismatch": true, "AuthenticationFailed": false} {
		_, _, err := answeredBy(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Ms-Error-Code", code)
			w.WriteHeader(http.StatusForbidden)
		}).Get(t.Context(), "key")
		if denied, ok := errors.AsType[*store.DeniedError](err); ok != want || ok && denied.Grant != "Storage Blob Data Contributor" {
			t.Errorf("%s: %v", code, err)
		}
	}
}

func TestEncryption(t *testing.T) {
	for want, e := range map[string]azurestore.Encryption{
		"PUT [] [mine], GET [] [], ":     {Scope: "mine"},
		"PUT [a2V5] [], GET [a2V5] [], ": {CustomerKey: []byte("key")},
	} {
		var got string
		s := answeredBy(t, func(w http.ResponseWriter, r *http.Request) {
			sent := map[string][]string(r.Header) // the SDK's names are not canonical
			got += fmt.Sprintf("%s %s %s, ", r.Method, sent["x-ms-encryption-key"], sent["x-ms-encryption-scope"])
			w.Header().Set("ETag", "1")
			if r.Method == http.MethodPut {
				w.WriteHeader(http.StatusCreated)
			}
		}).WithEncryption(e)
		_, putErr := s.Put(t.Context(), "key", nil, store.Absent)
		_, _, getErr := s.Get(t.Context(), "key")
		if err := errors.Join(putErr, getErr); err != nil || got != want {
			t.Errorf("sent %q, %v; want %q", got, err, want)
		}
	}
}
