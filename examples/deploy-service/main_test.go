//go:build linux

package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

const (
	// runEnv makes the test binary run the program.
	runEnv = "TFSAFE_TEST_RUN_EXAMPLE"
	token  = "dummy-token"
)

func TestMain(m *testing.M) {
	if os.Getenv(runEnv) != "" {
		main()
		return
	}
	testlab.Isolate()
	m.Run()
}

// A service is the running program. Its stacks are under files.
type service struct {
	*testlab.Process
	t     *testing.T
	files *testlab.Stack
	url   string
}

// startService serves these stacks, each of which stays in flight until it is released.
func startService(t *testing.T, stacks ...string) service {
	files := testlab.NewStack(t, "")
	for _, name := range stacks {
		files.Write("stacks/"+name+"/main.tf", testlab.HTTPBackend(t).Block()+testlab.Gated("db"))
	}
	return service{t: t, files: files}.start()
}

func (s service) start() service {
	t, files := s.t, s.files
	cmd := exec.Command(os.Args[0], "-port", "0", "-binary", files.Binary, "-stacks", files.Path("stacks"), "-data", files.Path("data"))
	cmd.Env = append(os.Environ(), runEnv+"=1", "DEPLOY_TOKEN="+token)
	s.Process = testlab.Start(t, cmd)
	testlab.Eventually(t, "the service to listen", func() bool {
		s.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(s.Output())
		return s.url != ""
	})
	return s
}

func (s service) request(method, path, token string, want int) io.ReadCloser {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := (&http.Client{Timeout: testlab.Patience}).Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != want {
		s.t.Fatalf("%s %s: %s, want %d\n%s", method, path, resp.Status, want, s.Output())
	}
	return resp.Body
}

func decode[T any](t *testing.T, body io.Reader) (value T) {
	t.Helper()
	if err := json.NewDecoder(body).Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func (s service) deploy(stack string) (path string) {
	s.t.Helper()
	return "/deployments/" + decode[report](s.t, s.request("POST", "/stacks/"+stack+"/deployments", token, http.StatusAccepted)).ID
}

// A follower is a client of one deployment's log.
type follower struct {
	t    *testing.T
	body io.ReadCloser
	seen string
}

func (s service) follow(deployment string) *follower {
	return &follower{t: s.t, body: s.request("GET", deployment+"/log", token, http.StatusOK)}
}

func (f *follower) await(text string) *follower {
	f.t.Helper()
	for chunk := make([]byte, 4096); !strings.Contains(f.seen, text); {
		n, err := f.body.Read(chunk)
		if f.seen += string(chunk[:n]); n == 0 && err != nil {
			f.t.Fatalf("%v before %q in:\n%s", err, text, f.seen)
		}
	}
	return f
}

// outcome follows the log to its end first.
func (s service) outcome(deployment string) report {
	s.t.Helper()
	if _, err := io.Copy(io.Discard, s.follow(deployment).body); err != nil {
		s.t.Fatal(err)
	}
	return decode[report](s.t, s.request("GET", deployment, token, http.StatusOK))
}

func (s service) release(stack string) { s.files.Write("stacks/"+stack+"/go.db", "") }

func TestStacksRunSideBySideAndEachTakesTurns(t *testing.T) {
	t.Parallel()
	s := startService(t, "web", "data")
	web, data := s.deploy("web"), s.deploy("data")
	s.follow(web).await("Creating...").body.Close() // a client that leaves
	s.follow(data).await("Creating...")
	webAgain := s.deploy("web")
	s.follow(webAgain).await("Queued with 1 ahead")
	if got := decode[report](t, s.request("GET", web, token, http.StatusOK)); got.Done {
		t.Errorf("in flight, got %+v", got)
	}
	if got := decode[struct{ Verdict string }](t, s.request("GET", "/stacks/web", token, http.StatusOK)); got.Verdict != "alive" {
		t.Errorf("got %+v", got)
	}

	s.release("web")
	s.release("data")
	for deployment, want := range map[string]string{web: "applied", data: "applied", webAgain: "no_changes"} {
		if got := s.outcome(deployment); string(got.Outcome) != want || !got.Done || got.Error != "" {
			t.Errorf("got %+v, want %s", got, want)
		}
	}

	config, _, _ := strings.Cut(s.files.Read("stacks/data/main.tf"), "resource")
	s.files.Write("stacks/data/main.tf", config)
	if got := s.outcome(s.deploy("data")); got.Outcome != "refused" || !strings.Contains(got.Error, "plan refused") {
		t.Errorf("for a plan that destroys, got %+v", got)
	}
}

func TestDeploymentsOutliveTheService(t *testing.T) {
	t.Parallel()
	s := startService(t, "web")
	running := s.deploy("web")
	before := s.follow(running).await("Creating...")
	queued := s.deploy("web")
	s.follow(queued).await("Queued with 1 ahead")

	s.Kill()
	s = s.start()
	if err := s.Cmd.Process.Signal(syscall.SIGTERM); err != nil || s.Wait(t) != 0 {
		t.Fatalf("%v:\n%s", err, s.Output())
	}
	s = s.start()

	s.release("web")
	if after := s.follow(running).await("Apply complete!"); !strings.HasPrefix(after.seen, before.seen) {
		t.Errorf("the log was:\n%s\nand is now:\n%s", before.seen, after.seen)
	}
	s.outcome(queued)
	got := decode[[]report](t, s.request("GET", "/stacks/web/deployments", token, http.StatusOK))
	if len(got) != 2 || got[0].Outcome != "no_changes" || got[1].Outcome != "applied" {
		t.Errorf("got %+v", got)
	}
}

func TestACancelledApplyIsStoppedCleanly(t *testing.T) {
	t.Parallel()
	s := startService(t, "web")
	deployment := s.deploy("web")
	running := s.follow(deployment).await("local-exec")
	s.request("POST", deployment+"/cancel", token, http.StatusAccepted)
	running.await("Interrupt received").await("Failed:")
	s.request("POST", deployment+"/cancel", token, http.StatusConflict)
	// This fails if the lock was left.
	if got := s.files.Terraform("-chdir=stacks/web", "plan", "-no-color"); !strings.Contains(got, "is tainted") {
		t.Errorf("the state does not record the interrupted resource:\n%s", got)
	}
}

func TestRequestsNeedTheTokenAndAKnownName(t *testing.T) {
	t.Parallel()
	s := startService(t, "web")
	s.request("POST", "/stacks/web/deployments", "", http.StatusUnauthorized)
	s.request("GET", "/stacks/web", token+"x", http.StatusUnauthorized)
	s.request("POST", "/stacks/..%2Fstacks%2Fweb/deployments", token, http.StatusNotFound)
	s.request("GET", "/deployments/unknown/log", token, http.StatusNotFound)

	if err := serve(t.Context(), config{}); err == nil || !strings.Contains(err.Error(), "DEPLOY_TOKEN") {
		t.Errorf("without a token, got %v", err)
	}
}
