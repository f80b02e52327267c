package inspectors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

type (
	settings = testlab.Settings
	env      map[string]string
)

func backend(t *testing.T, kind statelock.BackendType, s settings, e env) *statelock.Backend {
	t.Helper()
	// The variables are Terraform's alone, so a client that reads the process's misses them.
	getenv := func(name string) string {
		if value, ok := e[name]; ok {
			return value
		}
		return os.Getenv(name)
	}
	return must(statelock.ReadBackend(testlab.Recorded(t, string(kind), s), &statelock.BackendOptions{Getenv: getenv}))(t)
}

// open ends the context that it opens with, which an inspector must outlive.
func open(t *testing.T, b *statelock.Backend) statelock.Inspector {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	inspector := must(Open(ctx, b))(t)
	if closer, ok := inspector.(io.Closer); ok {
		t.Cleanup(func() { _ = closer.Close() })
	}
	return inspector
}

func wantFree(t *testing.T, inspector statelock.Inspector) {
	t.Helper()
	if lock, err := inspector.Inspect(t.Context()); lock != nil || err != nil {
		t.Fatalf("Inspect = %+v, %v; want no lock", lock, err)
	}
}

// wantApplySeen checks that the inspector of an initialised stack sees its real lock.
func wantApplySeen(t *testing.T, stack *testlab.Stack) {
	t.Helper()
	stack.Write("resource.tf", testlab.Gated("db"))
	stack.Start("apply", "-auto-approve")
	stack.AwaitStarted("db")
	inspector := open(t, must(statelock.ReadBackend(stack.Dir, nil))(t))
	if lock, err := inspector.Inspect(t.Context()); lock == nil || err != nil {
		t.Errorf("during an apply, Inspect = %+v, %v", lock, err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	return write(t, filepath.Join(t.TempDir(), "file"), content)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// A transcript is what servers were asked, and by whom.
type transcript struct {
	mu    sync.Mutex
	lines []string
}

func (tr *transcript) add(format string, args ...any) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.lines = append(tr.lines, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// want checks the lines since it was last called.
func (tr *transcript) want(t *testing.T, lines ...string) {
	t.Helper()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if diff := cmp.Diff(lines, tr.lines); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
	tr.lines = nil
}

func TestOpenSaysWhyItCannot(t *testing.T) {
	const secret = "hunter2!"
	for _, test := range []struct {
		kind     statelock.BackendType
		settings settings
		env      env
		is       error
		says     string
	}{
		{statelock.Consul, settings{"access_token": secret}, nil, statelock.ErrNoInspector, "consul"},
		{statelock.HTTP, settings{"address": "http://127.0.0.1:1", "password": secret}, nil, statelock.ErrLockingOff, "lock_address"},
		{statelock.S3, settings{"secret_key": secret}, nil, statelock.ErrLockingOff, "use_lockfile"},
		{statelock.S3, settings{"use_lockfile": true}, env{"AWS_REGION": ""}, nil, "no region"},
		{statelock.S3, settings{"use_lockfile": true, "profile": "absent"}, nil, nil, "absent"},
		{statelock.S3, settings{"use_lockfile": true, "custom_ca_bundle": "absent.pem"}, nil, os.ErrNotExist, "custom_ca_bundle"},
		{statelock.S3, settings{"use_lockfile": true, "encrypt": true, "sse_customer_key": secret}, nil, nil, "not base64"},
		{statelock.GCS, settings{"credentials": `{"private_key":"` + secret}, nil, nil, "GOOGLE_CREDENTIALS"},
		{statelock.Azure, settings{"access_key": secret}, nil, nil, "not base64"},
		{statelock.Azure, settings{"client_certificate": secret}, nil, nil, "not base64"},
		{statelock.Azure, settings{"use_cli": false}, nil, nil, "use_cli"},
		{statelock.Azure, settings{"environment": "stack"}, nil, statelock.ErrNoInspector, "metadata_host"},
		{statelock.Azure, settings{"lookup_blob_endpoint": true}, nil, statelock.ErrNoInspector, "lookup_blob_endpoint"},
		{statelock.Postgres, settings{"conn_str": "host=127.0.0.1 sslmode=sometimes password=" + secret}, nil, nil, "conn_str"},
		{statelock.Kubernetes, settings{"host": "127.0.0.1:1", "cluster_ca_certificate": secret}, nil, nil, "no PEM certificate"},
		{statelock.Cloud, settings{"hostname": "my-tfe.invalid", "organization": "lab", "workspaces": settings{"name": "app"}},
			nil, nil, "TF_TOKEN_my__tfe_invalid"},
	} {
		t.Run(string(test.kind)+": "+test.says, func(t *testing.T) {
			inspector, err := Open(t.Context(), backend(t, test.kind, test.settings, test.env))
			if inspector != nil || err == nil {
				t.Fatalf("Open = %v, %v", inspector, err)
			}
			if test.is != nil && !errors.Is(err, test.is) || !strings.Contains(err.Error(), test.says) || strings.Contains(err.Error(), secret) {
				t.Errorf("got %q; want it to wrap %v, say %q and keep the secret", err, test.is, test.says)
			}
		})
	}
}

func TestKubernetes(t *testing.T) {
	var seen transcript
	certificate := testlab.NewCertificate(t)
	host := certificate.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.add("%s %s", r.URL.Path, r.Header.Get("Authorization"))
		fmt.Fprint(w, `{"kind":"Lease","metadata":{"resourceVersion":"1"}}`)
	}))
	wantFree(t, open(t, backend(t, statelock.Kubernetes,
		settings{"host": host, "cluster_ca_certificate": string(certificate.CertPEM), "secret_suffix": "app"},
		env{"KUBE_TOKEN": "abc", "KUBE_NAMESPACE": "infra", "TF_WORKSPACE": "blue"})))
	seen.want(t, "/apis/coordination.k8s.io/v1/namespaces/infra/leases/lock-tfstate-blue-app Bearer abc")
}

func TestPostgres(t *testing.T) {
	t.Setenv("PG_CONN_STR", testlab.Postgres(t)+"&binary_parameters=yes&fallback_application_name=ci")
	wantApplySeen(t, testlab.NewStack(t, "terraform {\n backend \"pg\" {}\n}\n").Init())
}
