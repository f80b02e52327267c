package conformance

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/s3lock"
)

const (
	useFile  = "use_lockfile = true"
	useTable = `dynamodb_table = "locks"`
)

func removesFromAWS(req *http.Request) bool {
	return req.Method == http.MethodDelete && strings.HasSuffix(req.URL.Path, ".tflock") ||
		strings.HasSuffix(req.Header.Get("X-Amz-Target"), ".DeleteItem")
}

type awsLab struct{ *awslab.Account }

func TestS3(t *testing.T) {
	t.Parallel()
	lab := &awsLab{awslab.Start(t)}
	for name, settings := range map[string][]string{
		"file":  {useFile},
		"table": {useTable, `workspace_key_prefix = ""`},
		"both":  {useFile, useTable, `workspace_key_prefix = "team/spaces"`},
	} {
		t.Run(name, func(t *testing.T) {
			if settings[0] == useFile && releasedBefore115() {
				t.Skip("use_lockfile came in 1.10")
			}
			t.Parallel()
			removals := newGate()
			conform(t, backend{
				block:      testlab.S3Block(lab.URL, "states", name+"/my app.tfstate", settings...),
				open:       s3lock.Opener(lab.Clients(removals.client(http.DefaultTransport, removesFromAWS))),
				workspaces: bothWorkspaces, removals: removals, versioned: true, readable: true,
			})
		})
	}
	t.Run("halves that disagree", lab.testHalves)
	t.Run("no conditional delete", lab.testUnconditionalServer)
	t.Run("doubt", lab.testDoubt)
	t.Run("customer key", lab.testCustomerKey)
	t.Run("versions within a second", lab.testVersionOrder)
}

// open returns an inspector for a state that uses both places, unless settings say otherwise.
func (lab *awsLab) open(t *testing.T, client *http.Client, settings testlab.Settings) statelock.Inspector {
	t.Helper()
	all := testlab.Settings{"bucket": "states", "key": t.Name(), "use_lockfile": true, "dynamodb_table": "locks", "endpoint": lab.URL}
	for name, value := range settings {
		all[name] = value
	}
	return recorded(t, s3lock.Opener(lab.Clients(client)), statelock.S3, all)
}

func (lab *awsLab) put(t *testing.T, suffix, body string) {
	t.Helper()
	must(lab.S3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("states"), Key: new(t.Name() + suffix), Body: strings.NewReader(body)}))(t)
}

func (lab *awsLab) testHalves(t *testing.T) {
	inspector := lab.open(t, &http.Client{}, nil)
	lab.put(t, ".tflock", `{"ID":"file"}`)
	must(lab.Dynamo.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: new("locks"), Item: map[string]dynamotypes.AttributeValue{
		"LockID": &dynamotypes.AttributeValueMemberS{Value: "states/" + t.Name()},
		"Info":   &dynamotypes.AttributeValueMemberS{Value: `{"ID":"item"}`},
	}}))(t)
	for _, id := range []string{"item", "file"} {
		wantLock(t, inspector, id)
		if err := inspector.Remove(t.Context(), id); err != nil {
			t.Fatal(err)
		}
	}
	wantFree(t, inspector)
}

func (lab *awsLab) testUnconditionalServer(t *testing.T) {
	inspector := lab.open(t, &http.Client{Transport: transport(func(req *http.Request) (*http.Response, error) {
		req.Header.Del("If-Match")
		return http.DefaultTransport.RoundTrip(req)
	})}, nil)
	lab.put(t, ".tflock", `{"ID":"held"}`)
	wantError(t, "removing", inspector.Remove(t.Context(), "held"), statelock.ErrNotRemovable)
	wantLock(t, inspector, "held")
}

func (lab *awsLab) testDoubt(t *testing.T) {
	wantDoubt(t, lab.open(t, &http.Client{}, testlab.Settings{"bucket": "missing"}), "NoSuchBucket")
	wantUnreadable(t, lab.open(t, &http.Client{}, testlab.Settings{"bucket": "missing"}), "NoSuchBucket")
	wantUnreadable(t, lab.open(t, &http.Client{Transport: transport(func(*http.Request) (*http.Response, error) {
		body := io.NopCloser(strings.NewReader("<Error><Code>AccessDenied</Code></Error>"))
		return &http.Response{StatusCode: http.StatusForbidden, Body: body}, nil
	})}, nil), "s3:GetObject")
	wantDoubt(t, lab.open(t, &http.Client{}, testlab.Settings{"dynamodb_table": "missing"}), "ResourceNotFound")
	lab.put(t, ".tflock", "not a record")
	wantDoubt(t, lab.open(t, &http.Client{}, nil), "by hand")
}

// moto does not encrypt, so this checks only what is sent.
func (lab *awsLab) testCustomerKey(t *testing.T) {
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	var sent http.Header
	inspector := lab.open(t, &http.Client{Transport: transport(func(req *http.Request) (*http.Response, error) {
		sent = req.Header
		return http.DefaultTransport.RoundTrip(req)
	})}, testlab.Settings{"encrypt": true, "sse_customer_key": key})
	for _, read := range []func(*testing.T, statelock.Inspector){wantFree, wantNoState} {
		sent = nil
		read(t, inspector)
		for name, want := range map[string]string{"Algorithm": "AES256", "Key": key, "Key-MD5": "cLyPS3KoaSFGi/joRB3OUQ=="} {
			if got := sent.Get("X-Amz-Server-Side-Encryption-Customer-" + name); got != want {
				t.Errorf("the customer %s is %q, want %q", name, got, want)
			}
		}
	}
}

func (lab *awsLab) testVersionOrder(t *testing.T) {
	for serial := range 5 {
		lab.put(t, "", fmt.Sprint(serial))
		lab.put(t, ".tflock", "another object")
	}
	versions := must(lab.open(t, &http.Client{}, nil).(statelock.VersionLister).Versions(t.Context(), time.Time{}, time.Time{}))(t)
	var got string
	for _, version := range versions {
		got += string(version.Data)
	}
	if got != "01234" {
		t.Errorf("the versions hold %q, want 01234", got)
	}
}
