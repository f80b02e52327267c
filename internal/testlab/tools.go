// Package testlab runs real Terraform and real or emulated servers on loopback,
// for tests and benchmarks.
package testlab

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// Isolate keeps a test binary and its children away from the network, and from
// the developer's credentials and settings. Call it first in TestMain.
func Isolate() {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if name == "TFSAFE_TOOLS" || strings.HasPrefix(name, "TFSAFE_TEST_") {
			continue
		}
		for _, prefix := range []string{"http_proxy", "https_proxy", "no_proxy", "TF_", "TFE_", "TFSAFE_", "AWS_", "ARM_", "AZURE_", "GOOGLE_", "KUBE",
			"CONSUL_", "PG", "GITHUB_", "GITLAB_", "CI_", "RUNNER_"} {
			if strings.HasPrefix(name, prefix) {
				_ = os.Unsetenv(name)
			}
		}
	}
	// A client that ignored its endpoint would turn to the vendor's. It gets no further than this.
	fence := httptest.NewServer(http.NotFoundHandler())
	for name, value := range map[string]string{
		"HTTP_PROXY":                  fence.URL,
		"HTTPS_PROXY":                 fence.URL,
		"NO_PROXY":                    "127.0.0.1",
		"CHECKPOINT_DISABLE":          "1",
		"TF_CLI_CONFIG_FILE":          os.DevNull,
		"XDG_STATE_HOME":              filepath.Join(os.TempDir(), fmt.Sprint("tfsafe-tests-", os.Getuid())),
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_ACCESS_KEY_ID":           "test",
		"AWS_SECRET_ACCESS_KEY":       "test",
		"AWS_REGION":                  "us-east-1",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
}

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

var toolPaths sync.Map

// Tool returns the path of a tool pinned in scripts/tool. Without it, the test
// is [Unavailable]. The quick tier skips a test that asks for a server.
func Tool(t testing.TB, name string) string {
	t.Helper()
	skipUnlessInTier(t, name)
	path, err := findTool(name)
	if err != nil {
		Unavailable(t, err.Error())
	}
	return path
}

// PutBinaryOnPath is [Binary] for examples, which have no test to skip.
func PutBinaryOnPath() {
	if path, err := findTool(BinaryName()); err == nil {
		_ = os.Setenv("PATH", filepath.Dir(path)+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
}

func findTool(name string) (string, error) {
	if path, ok := toolPaths.Load(name); ok {
		return path.(string), nil
	}
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(Root(), "scripts", "tool"), "--find", name)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	path := strings.TrimSpace(string(out))
	toolPaths.Store(name, path)
	return path, nil
}

// Unavailable ends a test that lacks something: a failure under CI, else a
// skip that `make test` reports.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	if path := os.Getenv("TFSAFE_TEST_SKIPS"); path != "" {
		if f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
			_, _ = f.WriteString("SKIPPED " + t.Name() + ": " + why + "\n")
			_ = f.Close()
		}
	}
	t.Skip("SKIPPED: " + why)
}

// Binary returns the Terraform or OpenTofu under test: the tool that
// TFSAFE_TEST_BINARY names, or the newest pinned Terraform.
func Binary(t testing.TB) string {
	t.Helper()
	return Tool(t, BinaryName())
}

// BinaryName returns "terraform", "terraform-1.9", "terraform-1.5" or "tofu".
func BinaryName() string { return cmp.Or(os.Getenv("TFSAFE_TEST_BINARY"), "terraform") }

// Patience bounds every wait in a test. Only a failing test waits this long.
// On two busy cores, a run with the AWS provider can take two minutes to reach its first resource.
const Patience = 5 * time.Minute

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// EventuallyDuring is [Eventually] for something that a run should bring about. It fails
// at once if the run ends first, which it shows by sending its error to the buffered result.
func EventuallyDuring(t testing.TB, what string, result <-chan error, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool { return len(result) > 0 || done() })
	if len(result) > 0 {
		t.Fatalf("before %s, the run ended with %v", what, <-result)
	}
}
