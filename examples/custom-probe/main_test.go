package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// runEnv makes the test binary run the program.
const runEnv = "TFSAFE_TEST_RUN_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(runEnv) != "" {
		main()
		return
	}
	m.Run()
}

func TestProgram(t *testing.T) {
	states := map[string]string{"job-1": "running", "job-2": "destroyed", "job-3": "suspended"}
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if state, ok := states[r.FormValue("name")]; ok {
			fmt.Fprintf(w, `{"state": %q, "since": "2030-01-01T12:00:00Z"}`, state)
			return
		}
		http.NotFound(w, r)
	}))
	defer service.Close()

	for host, want := range map[string]struct{ verdict, evidence string }{
		"job-1":       {"alive", "machine job-1 is running"},
		"job-2":       {"dead", "machine job-2 is destroyed"},
		"job-3":       {"unknown", "machine job-3 is suspended"},
		"job-2&x=lie": {"unknown", "404 Not Found"},
	} {
		cmd := exec.Command(os.Args[0], service.URL)
		cmd.Env = append(os.Environ(), runEnv+"=1")
		cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"ID": "lock-1", "Who": "ci@%s"}`, host))
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.HasPrefix(string(out), "verdict: "+want.verdict+"\n") || !strings.Contains(string(out), want.evidence) {
			t.Errorf("%s: error %v, output:\n%s", host, err, out)
		}
	}
}
