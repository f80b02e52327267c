// Package backendlab starts each backend that keeps records beside its state,
// for tests whose jobs share nothing but a backend block.
package backendlab

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
)

// Bucket is the name of every server's bucket or container.
const Bucket = awslab.Bucket

// A Server is a running backend with no states.
type Server struct {
	// URL is the server's endpoint, or for PostgreSQL a superuser's connection string.
	URL string
	// Block returns a terraform block for the state with this name, which is lower-case letters.
	Block func(name string) string
	// Env is what a job needs, on top of [testlab.Isolate], to reach the server.
	Env []string
	// HasState reports whether the server has anything of the state with this name, even an empty one.
	HasState func(t testing.TB, name string) bool
	// Objects is the bucket, on S3 and Azure.
	Objects Objects
}

// Getenv reads a job's environment.
func (s Server) Getenv(name string) string {
	for _, entry := range slices.Backward(s.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return os.Getenv(name)
}

// Stack returns an uninitialised checkout of config, whose state has this name.
func (s Server) Stack(t testing.TB, name, config string) *testlab.Stack {
	t.Helper()
	stack := testlab.NewStack(t, s.Block(name)+config)
	stack.Env = s.Env
	return stack
}

// A Kind is one backend. Its servers take seconds to start, so subtests should share one.
type Kind struct {
	Name  string
	Start func(testing.TB) Server
}

// Kinds are the backends that keep records beside the state.
var Kinds = []Kind{{"s3", S3}, {"gcs", GCS}, {"azurerm", Azure}, {"pg", Postgres}}

// S3 starts moto, with a versioned bucket. The state is NAME/terraform.tfstate, and every binary can lock it.
func S3(t testing.TB) Server {
	account := awslab.Start(t)
	objects := s3Objects{account.S3}
	return Server{
		URL: account.URL, Objects: objects, HasState: hasObject(objects, "/terraform.tfstate"),
		Block: func(name string) string { return account.Block(name + "/terraform.tfstate") },
	}
}

// MinIO is [S3] on a server that is faster, writes atomically and enforces
// policies. It has only lock files, which need version 1.10 of either binary.
func MinIO(t testing.TB) Server {
	endpoint := testlab.MinIO(t)
	client := s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true, Credentials: minIORoot})
	if _, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(Bucket)}); err != nil {
		t.Fatal(err)
	}
	return Server{
		URL: endpoint, Objects: s3Objects{client}, HasState: hasObject(s3Objects{client}, "/terraform.tfstate"),
		Block: func(name string) string {
			return testlab.S3Block(endpoint, Bucket, name+"/terraform.tfstate", "use_lockfile = true")
		},
		Env: []string{"AWS_ACCESS_KEY_ID=" + testlab.MinIOUser, "AWS_SECRET_ACCESS_KEY=" + testlab.MinIOPassword},
	}
}

var minIORoot = credentials.NewStaticCredentialsProvider(testlab.MinIOUser, testlab.MinIOPassword, "")

// Limited returns a server from [MinIO] with credentials that may do only what these IAM statements, in JSON, allow.
func (s Server) Limited(t testing.TB, statements ...string) Server {
	t.Helper()
	client := sts.New(sts.Options{Region: "us-east-1", BaseEndpoint: &s.URL, Credentials: minIORoot})
	session, err := client.AssumeRole(t.Context(), &sts.AssumeRoleInput{
		RoleArn: new("arn:aws:iam::123456789012:role/job"), RoleSessionName: new("job"),
		Policy: new(`{"Version":"2012-10-17","Statement":[` + strings.Join(statements, ",") + `]}`),
	})
	if err != nil {
		t.Fatal(err)
	}
	s.Env = []string{
		"AWS_ACCESS_KEY_ID=" + *session.Credentials.AccessKeyId,
		"AWS_SECRET_ACCESS_KEY=" + *session.Credentials.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + *session.Credentials.SessionToken,
	}
	return s
}

// GCS starts fake-gcs-server, with a versioned bucket. The state is NAME/default.tfstate.
func GCS(t testing.TB) Server {
	endpoint := testlab.GCS(t, Bucket)
	hasState := func(_ testing.TB, name string) bool {
		return testlab.Answers(endpoint + "b/" + Bucket + "/o/" + name + "%2Fdefault.tfstate")
	}
	return Server{URL: endpoint, HasState: hasState, Block: func(name string) string {
		return fmt.Sprintf(`terraform {
  backend "gcs" {
    bucket                  = %q
    prefix                  = %q
    access_token            = "dummy"
    storage_custom_endpoint = %q
  }
}
`, Bucket, name, endpoint)
	}}
}

// Azure starts Azurite, with a container. The state is NAME.tfstate.
func Azure(t testing.TB) Server {
	azure := testlab.Azure(t)
	key, err := azblob.NewSharedKeyCredential(testlab.AzureAccount, testlab.AzureKey)
	if err != nil {
		t.Fatal(err)
	}
	options := &azblob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: azure.Transport}}}
	client, err := azblob.NewClientWithSharedKeyCredential(azure.URL, key, options)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.CreateContainer(t.Context(), Bucket, nil); err != nil {
		t.Fatal(err)
	}
	objects := azureObjects{client}
	return Server{
		URL: azure.URL, Env: azure.Env, Objects: objects, HasState: hasObject(objects, ".tfstate"),
		Block: func(name string) string { return azure.Block(Bucket, name+".tfstate") },
	}
}

// Postgres starts PostgreSQL. The state is in the schema NAME.
func Postgres(t testing.TB) Server {
	url := testlab.Postgres(t)
	hasState := func(t testing.TB, name string) (exists bool) {
		t.Helper()
		conn, err := pgx.Connect(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close(t.Context())
		if err := conn.QueryRow(t.Context(), "SELECT to_regclass($1) IS NOT NULL", name+".states").Scan(&exists); err != nil {
			t.Fatal(err)
		}
		return exists
	}
	return Server{URL: url, HasState: hasState, Block: func(name string) string {
		return fmt.Sprintf("terraform {\n  backend \"pg\" {\n    conn_str    = %q\n    schema_name = %q\n  }\n}\n", url, name)
	}}
}
