// Package storelab starts each kind of store for tests that span processes, and
// makes any store fail on demand.
package storelab

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/pgstore"
	"github.com/tfsafe/tfsafe/store/s3store"
)

const bucket = "tfsafe"

// A Kind is one implementation of a store.
type Kind struct {
	Name string
	// Start returns the address of an empty store, for [Open].
	Start func(testing.TB) string
}

// Kinds are the stores that tfsafe ships.
var Kinds = []Kind{
	{"dir", func(t testing.TB) string { return t.TempDir() }},
	{"s3", startS3},
	{"postgres", testlab.Postgres},
}

// Open connects to a store from [Kind.Start], until ctx ends.
func Open(ctx context.Context, address string) (store.Store, error) {
	switch {
	case strings.HasPrefix(address, "http://"):
		return s3store.New(s3Client(address), bucket, "", nil)
	case strings.HasPrefix(address, "postgres://"):
		pool, err := pgxpool.New(ctx, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, pool.Close)
		return pgstore.New(ctx, pool, nil)
	}
	return store.NewDir(address)
}

// startS3 passes requests to moto one at a time, since it checks a write's
// condition and makes the write in separate steps.
func startS3(t testing.TB) string {
	moto, err := url.Parse(testlab.Moto(t))
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	proxy := httputil.NewSingleHostReverseProxy(moto)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return withBucket(t, front.URL)
}

// StartMinIO is a [Kind.Start] for tests that make more S3 requests than moto can answer.
func StartMinIO(t testing.TB) string { return withBucket(t, testlab.MinIO(t)) }

func withBucket(t testing.TB, endpoint string) string {
	if _, err := s3Client(endpoint).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: aws.String(bucket)}); err != nil {
		t.Fatal(err)
	}
	return endpoint
}

func s3Client(endpoint string) *s3.Client {
	return s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &endpoint, UsePathStyle: true, DisableLogOutputChecksumValidationSkipped: true,
		Credentials: credentials.NewStaticCredentialsProvider(testlab.MinIOUser, testlab.MinIOPassword, ""),
	})
}
