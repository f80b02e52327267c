package auto_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

var bare = liveness.Holder{Lock: statelock.Lock{ID: "lock-1", Who: "ci@runner-7", Created: time.Now().Add(-45 * time.Minute)}}

const started = "2020-01-01T00:00:00Z"

// parse reads flags of the form --NAME=VALUE or --NAME.
func parse(t *testing.T, args ...string) *auto.Config {
	t.Helper()
	config, err := auto.FromFlags(t.TempDir(), func(name string) (values []string, _ bool) {
		for _, arg := range args {
			if flag, value, _ := strings.Cut(arg, "="); flag == "--"+name {
				values = append(values, cmp.Or(value, "true"))
			}
		}
		return values, true
	})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func connect(t *testing.T, config *auto.Config) *auto.Wiring {
	t.Helper()
	wiring, err := config.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(wiring.Close)
	return wiring
}

// wantAlive checks that args turn on these probes, and that each finds h alive.
func wantAlive(t *testing.T, h liveness.Holder, args []string, names ...string) {
	t.Helper()
	built := connect(t, parse(t, args...)).Options.Probes
	evidence := liveness.Check(t.Context(), h, built, nil).Evidence
	if !slices.EqualFunc(evidence, names, func(e liveness.Evidence, name string) bool { return e.Probe == name && e.Verdict == liveness.Alive }) {
		t.Errorf("%q: got %+v; want alive from %q", args, evidence, names)
	}
}

// service answers its paths, for a client that has the token "hunter2".
func service(t *testing.T, start func(http.Handler) *httptest.Server, replies map[string]string) string {
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := replies[r.URL.EscapedPath()]; ok && r.Header.Get("Authorization") == "Bearer hunter2" {
			fmt.Fprint(w, reply)
			return
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// stranger returns the address of a server that must never see a token.
func stranger(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("a token was sent for %s", r.URL)
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNothingIsOnByDefault(t *testing.T) {
	t.Setenv("GITHUB_REPOSITORY", "acme/infra")
	t.Setenv("CI_PROJECT_ID", "42")
	if w := connect(t, parse(t)); len(w.Options.Probes) != 0 || w.Trail != nil || w.Options.Origin != nil || w.Options.Store != nil {
		t.Errorf("got %+v", w)
	}
}

func TestEachFlagTurnsOnItsOwnProbe(t *testing.T) {
	turnsOn := map[string]string{
		"--cloudtrail-region=eu-west-1": "cloudtrail", "--cloudtrail-user=deploy": "cloudtrail", "--cloudtrail-window=1h": "cloudtrail",
		"--github-repo=acme/infra": "github", "--job-url=https://example.com/acme/infra/actions/runs/81": "github",
		"--gitlab-project=42": "gitlab", "--job-url=https://example.com/acme/infra/-/jobs/81": "gitlab",
		"--kubernetes-namespace=ci": "kubernetes",
	}
	all := parse(t).Probes.Off()
	for _, name := range all {
		turnsOn["--probe-"+name] = name
	}
	for arg, name := range turnsOn {
		if off := parse(t, arg).Probes.Off(); len(off) != len(all)-1 || slices.Contains(off, name) {
			t.Errorf("%s leaves off %v", arg, off)
		}
	}
}

func TestCloudTrail(t *testing.T) {
	aws := testlab.StartCloudTrail(t)
	t.Setenv("AWS_ENDPOINT_URL", aws.URL)
	t.Setenv("AWS_REGION", "")
	aws.Add(testlab.CloudTrailEvent{Time: time.Now().Add(-30 * time.Minute), Region: "eu-west-1", Service: "rds", Name: "CreateDBInstance", User: "deploy"})
	args := []string{"--cloudtrail-user=deploy", "--cloudtrail-region=us-east-1,eu-west-1", "--cloudtrail-window=40m"}
	wantAlive(t, bare, args, "cloudtrail")

	trail := connect(t, parse(t, args...)).Trail
	if calls, err := trail.Calls(t.Context(), bare.Lock.Created, time.Now()); err != nil || len(calls) != 1 {
		t.Errorf("Calls = %v, %v", calls, err)
	}
	if w, err := parse(t, "--probe-cloudtrail").Connect(t.Context()); w != nil || err == nil || !strings.Contains(err.Error(), "set AWS_REGION") {
		t.Errorf("Connect without a region = %v, %v", w, err)
	}
}

func TestSession(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", testlab.Moto(t))
	want := liveness.CloudSession{User: "moto", Region: "us-east-1"}
	if got := connect(t, parse(t, "--cloudtrail-region=eu-west-1")).Options.Origin; got == nil || *got.Cloud != want {
		t.Errorf("the origin is %+v", got)
	}
}

func TestGitHub(t *testing.T) {
	const page = "https://github.invalid/acme/infra/actions/runs/81"
	t.Setenv("GH_TOKEN", "")
	t.Setenv("GITHUB_TOKEN", "hunter2")
	t.Setenv("GITHUB_API_URL", service(t, httptest.NewServer, map[string]string{
		"/api/v3/repos/acme/infra/actions/runs": fmt.Sprintf(`{"workflow_runs": [{"id": 81, "html_url": %q}]}`, page),
		"/api/v3/repos/acme/infra/actions/runs/81/jobs": fmt.Sprintf(
			`{"jobs": [{"status": "in_progress", "started_at": %q, "html_url": %q, "runner_name": "runner-7"}]}`, started, page),
	})+"/api/v3/")
	wantAlive(t, bare, []string{"--job-url=" + page}, "github")
	wantAlive(t, bare, []string{"--github-repo=acme/infra"}, "github")
	t.Setenv("GITHUB_REPOSITORY", "acme/infra")
	wantAlive(t, bare, []string{"--probe-github"}, "github")
}

func TestGitLab(t *testing.T) {
	const page = "https://gitlab.invalid/acme/infra/-/jobs/81"
	job := fmt.Sprintf(`{"status": "running", "started_at": %q, "web_url": %q, "runner": {"description": "runner-7"}}`, started, page)
	t.Setenv("GITLAB_TOKEN", "hunter2")
	t.Setenv("CI_SERVER_URL", service(t, httptest.NewServer, map[string]string{
		"/api/v4/projects/acme%2Finfra/jobs/81": job,
		"/api/v4/projects/42/jobs":              "[" + job + "]",
	}))
	wantAlive(t, bare, []string{"--job-url=" + page}, "gitlab")
	wantAlive(t, bare, []string{"--gitlab-project=42"}, "gitlab")

	t.Setenv("GITLAB_HOST", os.Getenv("CI_SERVER_URL"))
	t.Setenv("CI_SERVER_URL", stranger(t))
	t.Setenv("CI_PROJECT_ID", "42")
	wantAlive(t, bare, []string{"--probe-gitlab"}, "gitlab")
}

func TestKubernetes(t *testing.T) {
	pod := fmt.Sprintf(`{"status": {"containerStatuses": [{"state": {"running": {"startedAt": %q}}}]}}`, started)
	for namespace, arg := range map[string]string{"current": "--probe-kubernetes", "ci": "--kubernetes-namespace=ci"} {
		server := service(t, httptest.NewTLSServer, map[string]string{"/api/v1/namespaces/" + namespace + "/pods/runner-7": pod})
		t.Setenv("KUBECONFIG", writeFile(t, "config", fmt.Sprintf(`
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab, namespace: current}}]
clusters: [{name: lab, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: lab, user: {token: hunter2}}]`, server)))
		wantAlive(t, bare, []string{arg}, "kubernetes")
	}
}

func TestProbesUseTheRunnersEnvironment(t *testing.T) {
	const page = "https://gitlab.invalid/acme/infra/-/jobs/81"
	aws := testlab.StartCloudTrail(t)
	aws.Add(testlab.CloudTrailEvent{Time: time.Now().Add(-10 * time.Minute), Region: "eu-west-1", Service: "rds", Name: "CreateDBInstance", User: "deploy"})
	config := auto.Config{Probes: auto.Probes{CloudTrailUser: "deploy", JobURL: page}}
	config.Options.Origin = &liveness.Origin{}
	config.Options.Env = map[string]string{
		"AWS_ENDPOINT_URL": aws.URL, "AWS_REGION": "eu-west-1", "GITLAB_TOKEN": "hunter2",
		"GITLAB_HOST": service(t, httptest.NewServer, map[string]string{
			"/api/v4/projects/acme%2Finfra/jobs/81": fmt.Sprintf(`{"status": "running", "started_at": %q, "web_url": %q}`, started, page),
		}),
	}
	evidence := liveness.Check(t.Context(), bare, connect(t, &config).Options.Probes, nil).Evidence
	if len(evidence) != 2 || evidence[0].Verdict != liveness.Alive || evidence[1].Verdict != liveness.Alive {
		t.Errorf("got %+v", evidence)
	}
}

func TestCommands(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the programs are shell scripts")
	}
	const script = "#!/bin/sh\necho '{\"verdict\": \"alive\"}'"
	wantAlive(t, bare, []string{"--probe-command=" + writeFile(t, "first", script), "--probe-command=" + writeFile(t, "a, b", script)}, "first", "a, b")
}

func TestTokenGoesToNoServerThatARecordURLOrRedirectNames(t *testing.T) {
	other := stranger(t)
	configured := httptest.NewServer(http.RedirectHandler(other, http.StatusFound))
	defer configured.Close()
	env := map[string]string{"GH_TOKEN": "hunter2", "GITLAB_TOKEN": "hunter2", "GITHUB_API_URL": configured.URL, "GITLAB_HOST": configured.URL}
	for name, value := range env {
		t.Setenv(name, value)
	}
	for system, path := range map[liveness.CISystem]string{liveness.GitHubActions: "/acme/infra/actions/runs/81", liveness.GitLabCI: "/acme/infra/-/jobs/81"} {
		built := connect(t, parse(t, "--job-url="+other+path)).Options.Probes
		recorded := bare
		recorded.Run = &liveness.Run{Origin: liveness.Origin{Job: &liveness.Job{
			URL: other + path, System: system, Server: other, Project: "acme/infra", ID: 81, Attempt: 1, Runner: "runner-7",
		}}}
		for _, h := range []liveness.Holder{bare, recorded} {
			if e := liveness.Check(t.Context(), h, built, nil).Evidence[0]; !strings.Contains(e.Summary, "404") {
				t.Errorf("%s: got %+v, want the stranger's 404", system, e)
			}
		}
	}
}

func TestBadSettingsSayWhatToDo(t *testing.T) {
	for _, c := range []struct{ arg, variable, value, want string }{
		{arg: "--job-url=https://a:hunter2@ci.invalid/build/81", want: "ask a program"},
		{arg: "--job-url=https://a:hunter2@ci.invalid/a/b/actions/runs/x", want: "not a GitHub Actions URL"},
		{arg: "--probe-command=sh check.sh", want: "one program, without arguments"},
		{arg: "--cloudtrail-region=Ireland", want: "not an AWS region"},
		{arg: "--github-repo=infra", want: "owner/name"},
		{"--probe-github", "GITHUB_API_URL", "https://a:hunter2@github.invalid", "GITHUB_API_URL must be"},
		{"--probe-gitlab", "GITLAB_HOST", "a:hunter2@gitlab.invalid", "without credentials"},
		{"--probe-kubernetes", "KUBECONFIG", os.DevNull, "check KUBECONFIG"},
	} {
		t.Run(c.want, func(t *testing.T) {
			if c.variable != "" {
				t.Setenv(c.variable, c.value)
			}
			_, err := parse(t, c.arg).Connect(t.Context())
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: %v", c.arg, err)
			}
		})
	}
}
