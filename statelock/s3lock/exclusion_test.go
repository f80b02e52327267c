package s3lock_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/lockcheck"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/s3lock"
)

func TestAServerMustKeepASecondLockerOut(t *testing.T) {
	for name, c := range map[string]struct {
		// second and code refuse to create an object that exists. With no code, it is overwritten.
		second      int
		code, table string
		want        error
		passes      bool
	}{
		"sound":                   {second: http.StatusPreconditionFailed, code: "PreconditionFailed", passes: true},
		"ignores it":              {want: statelock.ErrLockingOff},
		"ignores it, has a table": {table: "locks", passes: true},
		"down":                    {second: http.StatusServiceUnavailable, code: "SlowDown"},
	} {
		t.Run(name, func(t *testing.T) {
			var objects sync.Map
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !strings.HasPrefix(r.URL.Path, "/b/prod.tfsafe/") {
					t.Errorf("%s %s is outside the state's records", r.Method, r.URL.Path)
				}
				if r.Method == http.MethodDelete {
					objects.Delete(r.URL.Path)
				} else if _, exists := objects.LoadOrStore(r.URL.Path, true); exists && c.code != "" && r.Header.Get("If-None-Match") == "*" {
					w.WriteHeader(c.second)
					_, _ = io.WriteString(w, "<Error><Code>"+c.code+"</Code></Error>")
				}
			}))
			defer server.Close()
			config := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, RetryMaxAttempts: 1}
			settings := map[string]string{
				"bucket": "b", "key": "prod", "region": "us-east-1", "endpoint": server.URL, "use_lockfile": "true", "dynamodb_table": c.table,
			}
			backend, err := statelock.NewBackend(statelock.S3, settings, nil, &statelock.BackendOptions{Getenv: func(string) string { return "" }})
			if err != nil {
				t.Fatal(err)
			}
			inspector, err := s3lock.Opener(s3.NewFromConfig(config), dynamodb.NewFromConfig(config))(t.Context(), backend)
			if err != nil {
				t.Fatal(err)
			}
			records := memstore.New()
			err = lockcheck.Ensure(t.Context(), records, backend.State(), inspector, backend)
			if remembered := len(records.Keys()) > 0; !errors.Is(err, c.want) || remembered != c.passes {
				t.Errorf("got %v, remembered %v", err, remembered)
			}
			for key := range objects.Range {
				t.Errorf("%s was left", key)
			}
		})
	}
}
