package stores_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	"github.com/tfsafe/tfsafe/auto/internal/stores"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
)

// writeUnder creates a key with only these variables, and checks the store's name.
func writeUnder(t *testing.T, spec, name string, variables ...string) {
	t.Helper()
	env := map[string]string{"HOME": t.TempDir(), "AWS_EC2_METADATA_DISABLED": "true"}
	for _, entry := range variables {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	s, closeStore, err := stores.Open(t.Context(), spec, func(name string) string { return env[name] })
	if err != nil {
		t.Fatal(err)
	}
	defer closeStore()
	if _, err := s.Put(t.Context(), "key", nil, store.Absent); err != nil || fmt.Sprint(s) != name {
		t.Errorf("writing to %s: %v; want it to work, and be named %s", s, err, name)
	}
}

func TestS3TakesItsURLsParametersAndTheGivenVariables(t *testing.T) {
	var seen testlab.Buffer
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		scope := strings.Split(r.Header.Get("Authorization"), "/")
		const sse = "X-Amz-Server-Side-Encryption"
		fmt.Fprintln(&seen, scope[0], scope[2], r.URL.Path, r.Header.Get(sse), r.Header.Get(sse+"-Aws-Kms-Key-Id"), r.Header.Get("X-Amz-Acl"))
	}))
	defer server.Close()
	closed := "http://" + testlab.RefusingAddress(t)
	t.Setenv("AWS_ENDPOINT_URL", closed)
	writeUnder(t, "s3://bucket/team/?region=eu-west-2&kms_key_id=arn:aws:kms:eu-west-2:1:key/k&acl=private", "s3://bucket/team",
		"AWS_ENDPOINT_URL_S3="+server.URL, "AWS_ACCESS_KEY_ID=given", "AWS_SECRET_ACCESS_KEY=s", "AWS_REGION=us-east-1")
	writeUnder(t, "s3://bucket?sse=AES256", "s3://bucket",
		"AWS_ENDPOINT_URL="+server.URL, "AWS_S3_ENDPOINT="+closed, "AWS_ACCESS_KEY_ID=other", "AWS_SECRET_ACCESS_KEY=s", "AWS_REGION=us-west-2")
	const want = "AWS4-HMAC-SHA256 Credential=given eu-west-2 /bucket/team/key.json aws:kms arn:aws:kms:eu-west-2:1:key/k private\n" +
		"AWS4-HMAC-SHA256 Credential=other us-west-2 /bucket/key.json AES256  \n"
	if seen.String() != want {
		t.Errorf("got\n%swant\n%s", &seen, want)
	}
}

func TestGCS(t *testing.T) {
	t.Parallel()
	endpoint := testlab.GCS(t, "bucket")
	host, _, _ := strings.Cut(strings.TrimPrefix(endpoint, "http://"), "/")
	writeUnder(t, "gs://bucket/team/", "gs://bucket/team", "GOOGLE_STORAGE_CUSTOM_ENDPOINT="+endpoint+"b", "GOOGLE_OAUTH_ACCESS_TOKEN=dummy")
	writeUnder(t, "gs://bucket", "gs://bucket", "STORAGE_EMULATOR_HOST="+host, "GOOGLE_CREDENTIALS=unused")
}

func TestAzure(t *testing.T) {
	t.Parallel()
	azure := testlab.Azure(t)
	connection := "DefaultEndpointsProtocol=https;AccountName=lab;AccountKey=" + testlab.AzureKey + ";EndpointSuffix=azure.test"
	admin, err := azblob.NewClientFromConnectionString(connection,
		&azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: azure.Transport}}})
	if err == nil {
		_, err = admin.CreateContainer(t.Context(), "records", nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	writeUnder(t, "azblob://lab/records/team/", "azblob://lab/records/team",
		append(azure.Env, "AZURE_STORAGE_CONNECTION_STRING="+connection, "ARM_ACCESS_KEY=not this one")...)
	writeUnder(t, "azblob://lab/records", "azblob://lab/records",
		append(azure.Env, "AZURE_STORAGE_CONNECTION_STRING=AccountName=other", "ARM_ACCESS_KEY="+testlab.AzureKey,
			"ARM_METADATA_HOSTNAME="+azure.MetadataHost())...)
}

func TestMistakenCloudURLsRevealNoSecret(t *testing.T) {
	for _, spec := range []string{
		"s3://bucket?sse=hunter2", "s3://bucket?acl=hunter2", "s3://bucket?sse=AES256&sse=hunter2",
		"gs://key:hunter2@bucket", "gs://bucket?access_token=hunter2",
		"azblob://account/container?sig=hunter2", "azblob://account/container&sig=hunter2", "azblob://account:hunter2@container",
		"azblob://account", "azblob://account.invalid/container",
	} {
		wantDiscreetRefusal(t, spec)
	}
}
