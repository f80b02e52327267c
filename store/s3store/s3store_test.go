package s3store_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/s3store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

const maxAttempts = 3

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// One moto serves every case, each in a bucket of its own.
func TestOnMoto(t *testing.T) {
	moto := testlab.Moto(t)
	t.Run("conformance", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store { return newBucket(t, moto).through(t, oneAtATime()) })
	})
	for name, test := range map[string]func(*testing.T, bucket){
		"layout":                     testLayout,
		"paging":                     testPaging,
		"throttling":                 testThrottling,
		"endless throttling":         testEndlessThrottling,
		"lost reply":                 testLostReply,
		"lost request, equal rival":  testLostRequestAndRival,
		"lost reply, overwritten":    testLostReplyThenOverwritten,
		"lost reply to a delete":     testLostDeleteReply,
		"rival just before a delete": testRivalBeforeDelete,
		"missing bucket":             testMissingBucket,
	} {
		t.Run(name, func(t *testing.T) { test(t, newBucket(t, moto)) })
	}
}

func testLayout(t *testing.T, b bucket) {
	create(t, b.store, "a/b")
	for _, name := range []string{"team/tfsafe/a/prod.tfstate", "team/tfsafe/a/Not A Key.json", "team/tfsafe-2/a/c.json"} {
		if _, err := b.client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &b.name, Key: &name}); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := b.client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &b.name, Key: aws.String("team/tfsafe/a/b.json")}); err != nil {
		t.Errorf("the record is not where the documentation says: %v", err)
	}
	if keys, err := b.store.List(t.Context(), "a"); err != nil || !slices.Equal(keys, []string{"a/b"}) {
		t.Errorf("List = %q, %v; want only our record", keys, err)
	}
}

func testPaging(t *testing.T, b bucket) {
	var want []string
	for i := range 7 {
		want = append(want, fmt.Sprint("a/", i))
		create(t, b.store, want[i])
	}
	var pages, failAt atomic.Int32
	s := b.through(t, func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		if pages.Add(1) == failAt.Load() {
			refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		r.URL.RawQuery += "&max-keys=2"
		moto.ServeHTTP(w, r)
	})
	if got, err := s.List(t.Context(), "a"); err != nil || !slices.Equal(got, want) || pages.Load() != 4 {
		t.Errorf("List = %q, %v, in %d pages; want %q in 4", got, err, pages.Load(), want)
	}
	failAt.Store(pages.Load() + 2)
	if got, err := s.List(t.Context(), "a"); err == nil || got != nil {
		t.Errorf("List without its second page = %q, %v", got, err)
	}
}

func testThrottling(t *testing.T, b bucket) {
	var requests atomic.Int32
	s := b.through(t, func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		switch n := requests.Add(1) % maxAttempts; {
		case n == 0:
			moto.ServeHTTP(w, r)
		case n == 2 && (r.Method == http.MethodPut || r.Method == http.MethodDelete):
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		default:
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		}
	})
	version := create(t, s, "a/b")
	wantValue(t, s, "a/b", "value")
	// A throttled try did nothing, so it casts no doubt on the conflict that follows.
	if _, err := s.Put(t.Context(), "a/b", nil, store.Absent); !errors.Is(err, store.ErrConflict) {
		t.Errorf("creating twice: %v", err)
	}
	if keys, err := s.List(t.Context(), "a"); err != nil || len(keys) != 1 {
		t.Errorf("List = %q, %v", keys, err)
	}
	if err := s.Delete(t.Context(), "a/b", version); err != nil {
		t.Errorf("Delete: %v", err)
	}
}

func testEndlessThrottling(t *testing.T, b bucket) {
	for code, status := range map[string]int{"SlowDown": http.StatusServiceUnavailable, "ConditionalRequestConflict": http.StatusConflict} {
		s := b.through(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, code) })
		// ErrConflict would say that the key exists.
		if _, err := s.Put(t.Context(), "key", nil, store.Absent); err == nil || errors.Is(err, store.ErrConflict) || !strings.Contains(err.Error(), code) {
			t.Errorf("Put: %v; want %s", err, code)
		}
	}
}

func testLostReply(t *testing.T, b bucket) {
	version := store.Absent
	for _, value := range []string{"created", "updated"} {
		var err error
		if version, err = b.through(t, once(http.MethodPut, loseReply(nil))).Put(t.Context(), "key", []byte(value), version); err != nil {
			t.Fatalf("Put(%s): %v", value, err)
		}
		if stored := wantValue(t, b.store, "key", value); stored != version {
			t.Errorf("Put returned version %s, but it is %s", version, stored)
		}
	}
}

func testLostRequestAndRival(t *testing.T, b bucket) {
	s := b.through(t, once(http.MethodPut, func(http.ResponseWriter, *http.Request, http.Handler) {
		overwriteKey(t, b.store, "value")
		panic(http.ErrAbortHandler)
	}))
	if _, err := s.Put(t.Context(), "key", []byte("value"), store.Absent); err == nil {
		t.Error("Put took a rival's equal value for its own")
	}
}

func testLostReplyThenOverwritten(t *testing.T, b bucket) {
	s := b.through(t, once(http.MethodPut, loseReply(func() { overwriteKey(t, b.store, "rival") })))
	_, err := s.Put(t.Context(), "key", []byte("ours"), store.Absent)
	wantDoubt(t, err)
	wantValue(t, b.store, "key", "rival")
}

func testLostDeleteReply(t *testing.T, b bucket) {
	version := create(t, b.store, "key")
	s := b.through(t, once(http.MethodDelete, loseReply(func() { overwriteKey(t, b.store, "rival") })))
	wantDoubt(t, s.Delete(t.Context(), "key", version))
	wantValue(t, b.store, "key", "rival")
}

func testRivalBeforeDelete(t *testing.T, b bucket) {
	version := create(t, b.store, "key")
	s := b.through(t, once(http.MethodDelete, func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		overwriteKey(t, b.store, "rival")
		moto.ServeHTTP(w, r)
	}))
	if err := s.Delete(t.Context(), "key", version); !errors.Is(err, store.ErrConflict) {
		t.Errorf("Delete: %v", err)
	}
	wantValue(t, b.store, "key", "rival")
}

// A mistyped bucket must not pass for a store with no holds in it.
func testMissingBucket(t *testing.T, b bucket) {
	b.name = "mistyped"
	s, errs := b.open(t, b.client), map[string]error{}
	_, _, errs["Get"] = s.Get(t.Context(), "key")
	_, errs["Put"] = s.Put(t.Context(), "key", nil, store.Absent)
	_, errs["List"] = s.List(t.Context(), "key")
	for call, err := range errs {
		if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) || !strings.Contains(err.Error(), "s3://mistyped/") {
			t.Errorf("%s: %v; want an error that names the bucket", call, err)
		}
	}
}

func TestNewRefusesBadLocations(t *testing.T) {
	for _, c := range []struct{ bucket, prefix string }{{"", "a"}, {"b", "."}, {"b", "a/../c"}, {"b", "a//c"}} {
		if _, err := s3store.New(newClient("http://127.0.0.1:1"), c.bucket, c.prefix); err == nil {
			t.Errorf("New(%q, %q) succeeded", c.bucket, c.prefix)
		}
	}
}

type bucket struct {
	endpoint, name string
	client         *s3.Client
	store          store.Store
}

func newClient(endpoint string) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		Retryer: retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = maxAttempts
			o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
		}),
	})
}

func newBucket(t *testing.T, moto string) bucket {
	t.Helper()
	b := bucket{endpoint: moto, name: strings.ToLower(rand.Text()), client: newClient(moto)}
	if _, err := b.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &b.name}); err != nil {
		t.Fatal(err)
	}
	b.store = b.open(t, b.client)
	return b
}

func (b bucket) open(t *testing.T, client *s3.Client) store.Store {
	t.Helper()
	s, err := s3store.New(client, b.name, "/team/tfsafe/")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A relay stands between a client and moto.
type relay func(w http.ResponseWriter, r *http.Request, moto http.Handler)

// through opens the bucket's store behind a relay.
func (b bucket) through(t *testing.T, handle relay) store.Store {
	t.Helper()
	target, err := url.Parse(b.endpoint)
	if err != nil {
		t.Fatal(err)
	}
	moto := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, moto) }))
	t.Cleanup(server.Close)
	return b.open(t, newClient(server.URL))
}

// oneAtATime makes conditional writes atomic, which S3 promises and moto does not.
func oneAtATime() relay {
	turn := make(chan struct{}, 1)
	return func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		turn <- struct{}{}
		defer func() { <-turn }()
		moto.ServeHTTP(w, r)
	}
}

// once applies fault to the first request with a method.
func once(method string, fault relay) relay {
	var done atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, moto http.Handler) {
		if r.Method == method && !done.Swap(true) {
			fault(w, r, moto)
			return
		}
		moto.ServeHTTP(w, r)
	}
}

// loseReply lets a request take effect, calls meanwhile if set, and hangs up.
func loseReply(meanwhile func()) relay {
	return func(_ http.ResponseWriter, r *http.Request, moto http.Handler) {
		moto.ServeHTTP(httptest.NewRecorder(), r)
		if meanwhile != nil {
			meanwhile()
		}
		panic(http.ErrAbortHandler)
	}
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func create(t *testing.T, s store.Store, key string) store.Version {
	t.Helper()
	version, err := s.Put(t.Context(), key, []byte("value"), store.Absent)
	if err != nil {
		t.Fatal(err)
	}
	return version
}

func overwriteKey(t *testing.T, s store.Store, value string) {
	_, version, _ := s.Get(t.Context(), "key") // Absent if it is missing
	if _, err := s.Put(t.Context(), "key", []byte(value), version); err != nil {
		t.Errorf("the rival's Put: %v", err)
	}
}

func wantValue(t *testing.T, s store.Store, key, want string) store.Version {
	t.Helper()
	got, version, err := s.Get(t.Context(), key)
	if err != nil || string(got) != want {
		t.Errorf("Get(%s) = %q, %v; want %q", key, got, err, want)
	}
	return version
}

func wantDoubt(t *testing.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, store.ErrConflict) || !strings.Contains(err.Error(), "may or may not") {
		t.Errorf("got %v, want an error that leaves the outcome open", err)
	}
}
