package s3lock_test

import (
	"crypto/md5"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/s3lock"
)

const heldLock = `{"ID":"held"}`

// A server is S3 and DynamoDB in memory, for one caller at a time. Like Ceph's gateway, it matches an ETag only without its quotes.
type server struct {
	objects   map[string]string
	item      string
	throttles bool
	requests  []string
}

func (s *server) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.Header.Get("X-Amz-Target") != "" {
		s.getItem(w, r)
	} else {
		s.serveObject(w, r)
	}
	return w.Result(), nil
}

func (s *server) getItem(w http.ResponseWriter, r *http.Request) {
	var get struct{ ConsistentRead bool }
	_ = json.NewDecoder(r.Body).Decode(&get) // the test checks the result
	s.requests = append(s.requests, map[bool]string{true: "a read unit", false: "half a read unit"}[get.ConsistentRead])
	switch {
	case s.throttles:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`)
	case s.item == "":
		fmt.Fprint(w, `{}`)
	default:
		fmt.Fprintf(w, `{"Item":{"Info":{"S":%q}}}`, s.item)
	}
}

func (s *server) serveObject(w http.ResponseWriter, r *http.Request) {
	s.requests = append(s.requests, r.Method)
	key := path.Base(r.URL.Path)
	body, exists := s.objects[key]
	etag := fmt.Sprintf("%x", md5.Sum([]byte(body)))
	refuse := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	switch match := r.Header.Get("If-Match"); {
	case s.throttles:
		refuse(http.StatusServiceUnavailable, "SlowDown")
	case strings.Contains(r.URL.String(), "--x-s3") && (r.Header.Get("Content-Md5") != "" || r.URL.Query().Has("versions")):
		refuse(http.StatusNotImplemented, "NotImplemented")
	case match != "" && (!exists || match != etag), r.Header.Get("If-None-Match") == "*" && exists:
		refuse(http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Method == http.MethodPut:
		data, _ := io.ReadAll(r.Body) // it is in memory
		s.objects[key] = string(data)
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
	case !exists:
		refuse(http.StatusNotFound, "NoSuchKey")
	default:
		w.Header().Set("ETag", `"`+etag+`"`)
		w.Header().Set("Last-Modified", "Mon, 02 Mar 2026 10:00:00 GMT")
		fmt.Fprint(w, body)
	}
}

// locked returns a server whose state is locked, and its inspector.
func locked(t *testing.T, more map[string]string) (*server, statelock.Inspector) {
	s := &server{objects: map[string]string{"prod": "the state", "prod.tflock": heldLock}, item: heldLock}
	settings := map[string]string{"bucket": "states", "key": "prod", "region": "us-east-1"}
	maps.Copy(settings, more)
	b, err := statelock.NewBackend(statelock.S3, settings, nil, &statelock.BackendOptions{Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	config := aws.Config{Region: "us-east-1", BaseEndpoint: new("http://s3.invalid"), HTTPClient: s}
	client := s3.NewFromConfig(config, func(o *s3.Options) { o.DisableS3ExpressSessionAuth = new(true) })
	inspector, err := s3lock.Opener(client, dynamodb.NewFromConfig(config))(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	return s, inspector
}

func TestWatchingALockDecryptsNothingAndTakesTheLeastCapacity(t *testing.T) {
	const half, whole = "half a read unit", "a read unit"
	for name, c := range map[string]struct {
		settings map[string]string
		want     []string
	}{
		"file":  {map[string]string{"use_lockfile": "true"}, []string{"GET", "HEAD", "HEAD", "HEAD"}},
		"table": {map[string]string{"dynamodb_table": "locks"}, []string{whole, half, half, half}},
		"both":  {map[string]string{"use_lockfile": "true", "dynamodb_table": "locks"}, []string{whole, "GET", half, "HEAD", half}},
	} {
		t.Run(name, func(t *testing.T) {
			s, inspector := locked(t, c.settings)
			poll := lockpoll.New(inspector, statelock.S3, t.Logf)
			for range 3 {
				if seen, err := poll.Read(t.Context()); err != nil || seen.Lock == nil {
					t.Fatalf("got %+v, %v", seen, err)
				}
			}
			s.throttles = true
			if _, err := poll.Read(t.Context()); !lockpoll.IsThrottling(err) || !slices.Equal(s.requests, c.want) {
				t.Errorf("got %v after %q, want throttling after %q", err, s.requests, c.want)
			}

			*s = server{}
			if seen, err := poll.Read(t.Context()); err != nil || seen.Lock != nil {
				t.Errorf("once it is free: %+v, %v", seen, err)
			}
		})
	}
}

func TestALockIsSignedAndRemovedWhereETagsMatchOnlyWithoutQuotes(t *testing.T) {
	for _, bucket := range []string{"states", "states--use1-az4--x-s3"} {
		s, inspector := locked(t, map[string]string{"use_lockfile": "true", "bucket": bucket})
		if err := inspector.(statelock.Defender).Sign(t.Context(), "held", "ours"); err != nil || !strings.Contains(s.objects["prod.tflock"], "ours") {
			t.Errorf("signing in %s: %v", bucket, err)
		}
		if err := inspector.Remove(t.Context(), "held"); err != nil || len(s.objects) != 1 {
			t.Errorf("removing from %s: %v, and left %v", bucket, err, s.objects)
		}
	}
}

func TestADirectoryBucketHasOnlyItsCurrentVersion(t *testing.T) {
	_, inspector := locked(t, map[string]string{"use_lockfile": "true", "bucket": "states--use1-az4--x-s3"})
	versions, err := inspector.(statelock.VersionLister).Versions(t.Context(), time.Time{}, time.Time{})
	if err != nil || len(versions) != 1 || !versions[0].Unversioned || string(versions[0].Data) != "the state" {
		t.Errorf("got %+v, %v", versions, err)
	}
}
