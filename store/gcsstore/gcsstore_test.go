package gcsstore_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/objectlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/gcsstore"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

func refusal(status int, reason string) func(http.ResponseWriter) {
	return func(w http.ResponseWriter) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":{"code":%d,"errors":[{"reason":%q}]}}`, status, reason)
	}
}

var throttle = refusal(http.StatusTooManyRequests, "rateLimitExceeded")

func TestOnTheEmulator(t *testing.T) {
	opts := &gcsstore.Options{Endpoint: testlab.GCS(t, "bucket")}
	objectlab.Run(t, objectlab.Service{
		Transport: http.DefaultTransport, Bucket: "bucket", Throttle: throttle, PageSize: "maxResults",
		Open: func(client *http.Client, bucket, prefix string) (store.Store, error) {
			return gcsstore.New(client, bucket, prefix, opts)
		},
	})
}

// answeredBy returns a store whose requests never leave this process.
func answeredBy(t *testing.T, write func(http.ResponseWriter)) *gcsstore.Store {
	relay := objectlab.Relay(func(r *http.Request) (*http.Response, error) { return objectlab.Answer(r, write) })
	s, err := gcsstore.New(&http.Client{Transport: relay}, "bucket", "", &gcsstore.Options{Endpoint: "http://127.0.0.1"})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// The emulator has no such limit.
func TestWritesInARowWaitOutTheLimitOfOneASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allowed time.Time
		s := answeredBy(t, func(w http.ResponseWriter) {
			if time.Now().Before(allowed) {
				throttle(w)
				return
			}
			allowed = time.Now().Add(time.Second)
			fmt.Fprint(w, `{"generation":"7"}`)
		})
		for range 20 {
			start := time.Now()
			if _, err := s.Put(t.Context(), "key", nil, "7"); err != nil || time.Since(start) > 3*time.Second {
				t.Fatalf("Put took %s: %v", time.Since(start), err)
			}
		}
		allowed = time.Now().Add(time.Hour)
		if _, err := s.Put(t.Context(), "key", nil, "7"); err == nil || !strings.Contains(err.Error(), "rateLimitExceeded") {
			t.Errorf("Put, throttled for ever: %v", err)
		}
	})
}

func TestAPolicysRefusalIsNoConflict(t *testing.T) {
	_, err := answeredBy(t, refusal(http.StatusPreconditionFailed, "orgPolicyConstraintFailed")).Put(t.Context(), "key", nil, store.Absent)
	if err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("Put: %v", err)
	}
}

func TestAMissingObjectCostsOneRequest(t *testing.T) {
	var requests int
	_, _, err := answeredBy(t, func(w http.ResponseWriter) {
		requests++
		http.Error(w, "No such object: bucket/key.json", http.StatusNotFound)
	}).Get(t.Context(), "key")
	if !errors.Is(err, store.ErrNotFound) || requests != 1 {
		t.Errorf("Get: %v, after %d requests", err, requests)
	}
}

func TestOnlyAMissingPermissionNamesARole(t *testing.T) {
	for reason, want := range map[string]bool{"forbidden": true, "retentionPolicyNotMet": false} {
		_, err := answeredBy(t, refusal(http.StatusForbidden, reason)).Put(t.Context(), "key", nil, store.Absent)
		if denied, ok := errors.AsType[*store.DeniedError](err); ok != want || ok && denied.Grant != "roles/storage.objectUser" {
			t.Errorf("%s: %v", reason, err)
		}
	}
}
