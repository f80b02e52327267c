package stores_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/auto/internal/inspectors"
	"github.com/tfsafe/tfsafe/auto/internal/stores"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A job has one state, and the store beside it.
type job struct {
	t       *testing.T
	backend *statelock.Backend
	store   store.Store
}

func newJob(t *testing.T, dir, workspace string, server backendlab.Server) job {
	t.Helper()
	b, err := statelock.ReadBackend(dir, &statelock.BackendOptions{Workspace: workspace, Getenv: server.Getenv})
	if err != nil {
		t.Fatal(err)
	}
	s, err := stores.Beside(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	if closer, ok := s.(io.Closer); ok {
		t.Cleanup(func() { _ = closer.Close() })
	}
	return job{t, b, s}
}

func (j job) key(pattern string) string {
	return strings.Replace(pattern, "STATE", j.backend.State().Key(), 1)
}

func (j job) choose(intent home.Intent) error {
	_, err := home.Choose(j.t.Context(), home.Stores{State: j.backend.State(), Beside: j.store}, intent)
	return err
}

func (j job) put(pattern, value string) {
	j.t.Helper()
	if _, err := j.store.Put(j.t.Context(), j.key(pattern), []byte(value), store.Absent); err != nil {
		j.t.Fatal(err)
	}
}

// want takes "" for a missing record.
func (j job) want(pattern, want string) {
	j.t.Helper()
	got, _, err := j.store.Get(j.t.Context(), j.key(pattern))
	if string(got) != want || err != nil && !errors.Is(err, store.ErrNotFound) {
		j.t.Errorf("Get(%s) = %q, %v; want %q", pattern, got, err, want)
	}
}

func (j job) wantList(parent string, patterns ...string) {
	j.t.Helper()
	var want []string
	for _, pattern := range patterns {
		want = append(want, j.key(pattern))
	}
	if got, err := j.store.List(j.t.Context(), j.key(parent)); err != nil || !slices.Equal(got, want) {
		j.t.Errorf("List(%s) = %q, %v; want %q", parent, got, err, want)
	}
}

// work uses every permission that a run needs.
func (j job) work() {
	j.t.Helper()
	j.want("holds/STATE", "")
	j.wantList("open/STATE")
	if err := j.choose(home.Write); err != nil {
		j.t.Fatal(err)
	}
	j.put("holds/STATE", j.backend.Workspace())
	j.put("open/STATE/run", "open")
	j.put("secrets/STATE/run/copy", "state")
	j.wantList("open/STATE", "open/STATE/run")
	j.wantList("holds", "holds/STATE")
	j.wantList("check")
}

func (j job) wantDenied(intent home.Intent) *store.DeniedError {
	j.t.Helper()
	err := j.choose(intent)
	denied, ok := errors.AsType[*store.DeniedError](err)
	if !ok || !strings.HasSuffix(err.Error(), denied.Grant) {
		j.t.Fatalf("got %v, want a denial that ends in its remedy", err)
	}
	return denied
}

func TestRecordsBesideARealState(t *testing.T) {
	testlab.Slow(t, "starts four servers")
	places := map[string]string{
		"s3": "s3://states/env:/dev/app/terraform.tfstate.tfsafe/", "gcs": "gs://states/app/dev.tfstate.tfsafe/",
		"azurerm": "azblob://lab/states/app.tfstateenv:dev.tfsafe/", "pg": "/postgres?schema=app",
	}
	for _, kind := range backendlab.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			server := kind.Start(t)
			stack := server.Stack(t, "app", `resource "terraform_data" "a" {}`).Init()
			stack.Terraform("workspace", "new", "dev")
			stack.Terraform("apply", "-auto-approve")
			main, dev := newJob(t, stack.Dir, "default", server), newJob(t, stack.Dir, "dev", server)
			before := dev.versions()
			main.work()
			dev.work()
			main.want("holds/STATE", "default")
			dev.want("holds/STATE", "dev")
			if name := fmt.Sprint(dev.store); !strings.HasSuffix(name, places[kind.Name]) {
				t.Errorf("the store is %s", name)
			}
			got := stack.Terraform("workspace", "list", "-no-color")
			if !strings.Contains(got, "  default\n* dev\n\n") || strings.Contains(got, "tfsafe") {
				t.Errorf("the workspaces are %q", got)
			}
			if after := dev.versions(); after != before || after == 0 && (kind.Name == "s3" || kind.Name == "gcs") {
				t.Errorf("the state has %d versions, and had %d", after, before)
			}
		})
	}
}

// versions returns 0 on a backend that lists none.
func (j job) versions() int {
	inspector, err := inspectors.Open(j.t.Context(), j.backend)
	if err != nil {
		j.t.Fatal(err)
	}
	if closer, ok := inspector.(io.Closer); ok {
		defer closer.Close()
	}
	lister, ok := inspector.(statelock.VersionLister)
	if !ok {
		return 0
	}
	versions, err := lister.Versions(j.t.Context(), time.Time{}, time.Time{})
	if err != nil {
		j.t.Fatal(err)
	}
	return len(versions)
}

func s3Job(t *testing.T, server backendlab.Server, key string) job {
	settings := testlab.Settings{"bucket": backendlab.Bucket, "key": key, "use_path_style": true, "endpoints": testlab.Settings{"s3": server.URL}}
	return newJob(t, testlab.Recorded(t, "s3", settings), "default", server)
}

func TestBesideOnMinIO(t *testing.T) {
	t.Parallel()
	minio := backendlab.MinIO(t)
	const objects = `{"Effect":"Allow","Action":["s3:GetObject","s3:PutObject","s3:DeleteObject"],"Resource":"arn:aws:s3:::states/%s"}`
	const listing = `{"Effect":"Allow","Action":"s3:ListBucket","Resource":"arn:aws:s3:::states","Condition":{"StringLike":{"s3:prefix":%q}}}`

	t.Run("credentials for the state's prefix", func(t *testing.T) {
		s3Job(t, minio.Limited(t, fmt.Sprintf(objects, "prod/*"), fmt.Sprintf(listing, "prod/*")), "prod/terraform.tfstate").work()
	})
	for key, list := range map[string]string{"lists/all.tfstate": "*", "lists/itself.tfstate": "lists/itself.tfstate"} {
		t.Run("credentials for the two keys of "+key, func(t *testing.T) {
			policy := []string{fmt.Sprintf(objects, key), fmt.Sprintf(objects, key+".tflock"), fmt.Sprintf(listing, list)}
			limited := s3Job(t, minio.Limited(t, policy...), key)
			grant := limited.wantDenied(home.Write).Grant
			s3Job(t, minio.Limited(t, append(policy, grant[1:len(grant)-1])...), key).work()
			_ = limited.wantDenied(home.Read) // there is a hold now, which it must not miss
		})
	}
	t.Run("other names for the server and the key", func(t *testing.T) {
		alias := minio
		alias.URL = strings.Replace(minio.URL, "127.0.0.1", "localhost", 1)
		first, second := s3Job(t, minio, "moved"), s3Job(t, alias, "./moved")
		if first.key("STATE") == second.key("STATE") {
			t.Fatal("the two have one key, so this shows nothing")
		}
		first.put("holds/STATE", "held")
		second.want("holds/STATE", "held")
	})
	t.Run("other keys", func(t *testing.T) {
		j := s3Job(t, minio, "alone")
		j.put("holds/STATE", "held")
		j.wantList("changes/by-id")
		for _, key := range []string{"changes/locks", "holds", "holds/0123"} {
			j.want(key, "")
			_, err := j.store.Put(t.Context(), key, nil, store.Absent)
			if !errors.Is(err, home.ErrNeedsNamedStore) || !errors.Is(err, store.ErrInvalidKey) {
				t.Errorf("Put(%s): %v", key, err)
			}
		}
		if _, _, err := stores.Open(t.Context(), fmt.Sprint(j.store), minio.Getenv); err == nil {
			t.Errorf("%q passes for a named store", j.store)
		}
	})
}

func TestBesideOnPostgresWithALimitedRole(t *testing.T) {
	t.Parallel()
	server := backendlab.Postgres(t)
	admin, err := pgx.Connect(t.Context(), server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close(t.Context())
	run := func(sql string) {
		if _, err := admin.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	run(`CREATE SCHEMA "my states"; CREATE ROLE ci LOGIN; GRANT USAGE ON SCHEMA "my states" TO ci`)
	as := func(role, table string) job {
		settings := testlab.Settings{"conn_str": strings.Replace(server.URL, "tf@", role+"@", 1), "schema_name": "my states", "table_name": table}
		return newJob(t, testlab.Recorded(t, "pg", settings), "default", server)
	}
	ci := as("ci", "states")
	if err := ci.choose(home.Read); err != nil {
		t.Errorf("reading before there are tables: %v", err)
	}
	run(ci.wantDenied(home.Write).Grant)
	ci.work()
	as("tf", "other_states").work()

	run(`CREATE ROLE late LOGIN`)
	late := as("late", "states")
	run(late.wantDenied(home.Read).Grant)
	late.want("holds/STATE", "default")
}

func TestBesideSendsTheBackendsEncryption(t *testing.T) {
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	const sse = "X-Amz-Server-Side-Encryption"
	for name, test := range map[string]struct {
		kind            string
		settings        testlab.Settings
		onWrite, onRead []string
	}{
		"none":   {"s3", testlab.Settings{"kms_key_id": "ignored", "acl": "public-read"}, nil, nil},
		"SSE-S3": {"s3", testlab.Settings{"encrypt": true, "acl": "private"}, []string{"X-Amz-Acl=private", sse + "=AES256"}, nil},
		"KMS":    {"s3", testlab.Settings{"encrypt": true, "kms_key_id": "k"}, []string{sse + "-Aws-Kms-Key-Id=k", sse + "=aws:kms"}, nil},
		"SSE-C": {
			"s3", testlab.Settings{"encrypt": true, "sse_customer_key": key},
			[]string{sse + "-Customer-Key=" + key}, []string{sse + "-Customer-Key=" + key},
		},
		"Cloud KMS": {"gcs", testlab.Settings{"kms_encryption_key": "projects/p/k"}, []string{"kmsKeyName=projects/p/k"}, nil},
		"a customer-supplied key": {
			"gcs", testlab.Settings{"encryption_key": key}, []string{"X-Goog-Encryption-Key=" + key}, []string{"X-Goog-Encryption-Key=" + key},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				want := test.onWrite
				if r.Method == http.MethodGet {
					want = test.onRead
				}
				var got []string
				for _, name := range []string{"X-Amz-Acl", sse + "-Aws-Kms-Key-Id", sse + "-Customer-Key", sse, "X-Goog-Encryption-Key", "kmsKeyName"} {
					if value := r.Header.Get(name) + r.URL.Query().Get(name); value != "" {
						got = append(got, name+"="+value)
					}
				}
				if !slices.Equal(got, want) {
					t.Errorf("%s had %q, want %q", r.Method, got, want)
				}
				w.Header().Set("ETag", "1")
				w.Header().Set("X-Goog-Generation", "1")
				fmt.Fprint(w, `{"generation":"1"}`)
			}))
			defer server.Close()
			settings := settingsFor(server.URL)
			maps.Copy(settings, test.settings)
			j := newJob(t, testlab.Recorded(t, test.kind, settings), "default", backendlab.Server{})
			j.put("holds/STATE", "")
			j.want("holds/STATE", `{"generation":"1"}`)
		})
	}
}

// A busy state's records have many more versions than the state, and would be paged through.
func TestAListingOfVersionsLeavesOutTheRecords(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isAboutTheBucket := r.FormValue("fields") == "versioning" || r.URL.Query().Has("versioning")
		if !isAboutTheBucket && r.FormValue("delimiter") != "/" {
			t.Errorf("%s goes below the state's name", r.URL)
		}
		if strings.HasSuffix(r.URL.Path, "/o") {
			fmt.Fprint(w, `{"kind":"storage#objects"}`)
		}
	}))
	defer server.Close()
	for _, kind := range []string{"s3", "gcs"} {
		newJob(t, testlab.Recorded(t, kind, settingsFor(server.URL)), "default", backendlab.Server{}).versions()
	}
}

// settingsFor serves as an s3 backend or a gcs one.
func settingsFor(endpoint string) testlab.Settings {
	return testlab.Settings{
		"bucket": "b", "key": "k", "use_path_style": true, "use_lockfile": true, "endpoint": endpoint,
		"storage_custom_endpoint": endpoint, "access_token": "t",
	}
}

func TestABackendWithNoPlaceBesideItsState(t *testing.T) {
	b, err := statelock.ReadBackend(testlab.Recorded(t, "http", testlab.Settings{"address": "http://127.0.0.1/state"}), nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := stores.Beside(t.Context(), b); !errors.Is(err, home.ErrNoPlace) {
		t.Errorf("Beside: %v", err)
	}
}
