package s3store_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/objectlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/s3store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

func TestOnMoto(t *testing.T) {
	moto := testlab.Moto(t)
	client := newClient(moto)
	if _, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("bucket")}); err != nil {
		t.Fatal(err)
	}
	open := func(through *http.Client, bucket, prefix string) (store.Store, error) {
		return s3store.New(s3.New(client.Options(), func(o *s3.Options) { o.HTTPClient = through }), bucket, prefix, nil)
	}
	objectlab.Run(t, objectlab.Service{
		Transport: oneAtATime(), Bucket: "bucket", Open: open, PageSize: "max-keys",
		Throttle: func(w http.ResponseWriter) { refuse(w, http.StatusServiceUnavailable, "SlowDown") },
	})

	t.Run("layout", func(t *testing.T) {
		s, err := open(http.DefaultClient, "bucket", "/team/tfsafe/")
		if err != nil {
			t.Fatal(err)
		}
		create(t, s, "a/b")
		for _, name := range []string{"team/tfsafe/a/prod.tfstate", "team/tfsafe/a/Not A Key.json", "team/tfsafe-2/a/c.json"} {
			if _, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("bucket"), Key: &name}); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: new("bucket"), Key: new("team/tfsafe/a/b.json")}); err != nil {
			t.Errorf("the record is not where the documentation says: %v", err)
		}
		if keys, err := s.List(t.Context(), "a"); err != nil || !slices.Equal(keys, []string{"a/b"}) {
			t.Errorf("List = %q, %v; want only our record", keys, err)
		}
	})
}

func TestOnMinIO(t *testing.T) {
	client := newClient(testlab.MinIO(t))
	if _, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("bucket")}); err != nil {
		t.Fatal(err)
	}
	storetest.Run(t, func(t *testing.T) store.Store {
		s, err := s3store.New(client, "bucket", rand.Text(), nil)
		if err != nil {
			t.Fatal(err)
		}
		return s
	})
}

// Amazon S3 denies a read of a missing object to a caller that may not list the whole bucket.
func TestADeniedReadIsSettledByAListing(t *testing.T) {
	for name, test := range map[string]struct {
		listing        string // empty if that is denied too
		missing, isNew bool
	}{
		"missing":     {listing: "<Contents><Key>key.json.old</Key></Contents>", missing: true},
		"unreadable":  {listing: "<Contents><Key>key.json</Key></Contents>"},
		"just made":   {listing: "<Contents><Key>key.json</Key></Contents>", isNew: true},
		"cannot list": {},
	} {
		var listed atomic.Bool
		_, _, err := servedBy(t, nil, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.FormValue("prefix") == "key.json" && test.listing != "":
				listed.Store(true)
				fmt.Fprintf(w, "<ListBucketResult><Name>bucket</Name>%s</ListBucketResult>", test.listing)
			case !test.isNew || !listed.Load():
				refuse(w, http.StatusForbidden, "AccessDenied")
			}
		}).Get(t.Context(), "key")
		_, denied := errors.AsType[*store.DeniedError](err)
		if errors.Is(err, store.ErrNotFound) != test.missing || (err == nil) != test.isNew || denied != (!test.missing && !test.isNew) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARefusedRoleIsNotBlamedOnTheBucket(t *testing.T) {
	refused := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, &smithy.OperationError{ServiceID: "STS", Err: &smithy.GenericAPIError{Code: "AccessDenied"}}
	})
	client := s3.New(newClient("http://"+testlab.RefusingAddress(t)).Options(), func(o *s3.Options) { o.Credentials = refused })
	s, err := s3store.New(client, "bucket", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = s.Get(t.Context(), "key")
	if _, denied := errors.AsType[*store.DeniedError](err); denied || !strings.Contains(fmt.Sprint(err), "STS") {
		t.Errorf("Get: %v", err)
	}
}

func TestNewRefusesBadLocations(t *testing.T) {
	for _, c := range []struct{ bucket, prefix string }{{"", "a"}, {"b", "."}, {"b", "a/../c"}, {"b", "a//c"}} {
		if _, err := s3store.New(newClient("http://127.0.0.1:1"), c.bucket, c.prefix, nil); err == nil {
			t.Errorf("New(%q, %q) succeeded", c.bucket, c.prefix)
		}
	}
}

func newClient(endpoint string) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(testlab.MinIOUser, testlab.MinIOPassword, ""),
	})
}

// oneAtATime makes conditional writes atomic, which S3 promises and moto does not.
func oneAtATime() objectlab.Relay {
	var turn sync.Mutex
	return func(r *http.Request) (*http.Response, error) {
		turn.Lock()
		defer turn.Unlock()
		return http.DefaultTransport.RoundTrip(r)
	}
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func create(t *testing.T, s store.Store, key string) {
	t.Helper()
	if _, err := s.Put(t.Context(), key, []byte("value"), store.Absent); err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, s store.Store, key, want string) {
	t.Helper()
	if got, _, err := s.Get(t.Context(), key); err != nil || string(got) != want {
		t.Errorf("Get(%s) = %q, %v; want %q", key, got, err, want)
	}
}
