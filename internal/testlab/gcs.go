package testlab

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// GCS starts fake-gcs-server with one versioned bucket, and returns the value
// for storage_custom_endpoint. A proxy adds what that server lacks: it enforces
// ifGenerationMatch on a delete.
func GCS(t testing.TB, bucket string) string {
	t.Helper()
	program := Tool(t, "fake-gcs-server")
	front := httptest.NewUnstartedServer(nil)
	public := front.Listener.Addr().String()
	port := Serve(t,
		func(port string) *exec.Cmd {
			return exec.Command(program, "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory",
				"-public-host", public, "-external-url", "http://"+public)
		},
		func(port string) bool { return Answers("http://127.0.0.1:" + port + "/storage/v1/b") })
	front.Config.Handler = conditionalDeletes(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
	front.Start()
	t.Cleanup(front.Close)

	endpoint := front.URL + "/storage/v1/"
	resp, err := http.Post(endpoint+"b?project=lab", "application/json",
		strings.NewReader(fmt.Sprintf(`{"name":%q,"versioning":{"enabled":true}}`, bucket)))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("creating the bucket: %s", resp.Status)
	}
	return endpoint
}

func conditionalDeletes(server *url.URL) http.HandlerFunc {
	var oneAtATime sync.Mutex
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // tests kill their clients
	return func(w http.ResponseWriter, r *http.Request) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		if want := r.URL.Query().Get("ifGenerationMatch"); r.Method == http.MethodDelete && want != "" {
			if live := generation(server.String() + r.URL.EscapedPath()); live != "" && live != want {
				http.Error(w, `{"error":{"code":412,"message":"Precondition failed"}}`, http.StatusPreconditionFailed)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}
}

// generation returns "" if there is no such object.
func generation(objectURL string) string {
	resp, err := http.Get(objectURL)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	var object struct{ Generation string }
	_ = json.NewDecoder(resp.Body).Decode(&object)
	return object.Generation
}
