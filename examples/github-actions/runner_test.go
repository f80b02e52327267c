//go:build linux

package githubactions_test

import (
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
)

// TestMain puts tfsafe on PATH, as the setup action does.
func TestMain(m *testing.M) {
	testlab.Isolate()
	bin, err := os.MkdirTemp("", "tfsafe-bin-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", bin, "../../cmd/tfsafe").CombinedOutput(); err != nil {
		log.Panicf("building tfsafe: %v\n%s", err, out)
	}
	_ = os.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	m.Run()
}

type workflow struct {
	Env  map[string]string
	Jobs map[string]struct{ Steps []step }
}

type step struct {
	Name, Run, Uses, If string
	Env                 map[string]string
}

// A repository uses one of the workflows. Its state, store and GitHub are on this machine.
type repository struct {
	workflow
	t             *testing.T
	backend       *httpbackend.Server
	store, gitHub string
	jobsStarted   int
}

func newRepository(t *testing.T, file string) *repository {
	gitHub := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(gitHub.Close)
	r := &repository{t: t, backend: testlab.HTTPBackend(t), store: t.TempDir(), gitHub: gitHub.URL}
	data, err := os.ReadFile(filepath.Join(".github", "workflows", file))
	if err == nil {
		err = yaml.Unmarshal(data, &r.workflow)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// A job runs the workflow's own scripts in a fresh checkout. Tests stand in for its actions.
type job struct {
	*testlab.Stack
	repo  *repository
	steps []step
	// contexts are the values of the expressions in env.
	contexts map[string]string
}

func (r *repository) job(name string, pullRequest int, config string) *job {
	r.jobsStarted++
	j := &job{testlab.NewStack(r.t, ""), r, r.Jobs[name].Steps, map[string]string{
		"github.token": "dummy-token", "github.repository": "org/infra", "github.event.number": fmt.Sprint(pullRequest),
	}}
	if err := os.CopyFS(j.Path(".github"), os.DirFS(".github")); err != nil {
		r.t.Fatal(err)
	}
	if out, err := exec.Command("git", "init", j.Dir).CombinedOutput(); err != nil {
		r.t.Fatalf("%v: %s", err, out)
	}
	j.Write("envs/prod/main.tf", r.backend.Block()+config)
	j.Env = []string{
		"TFSAFE_STORE=" + r.store, "TFSAFE_BINARY=" + j.Binary, "GITHUB_API_URL=" + r.gitHub, "GITHUB_SERVER_URL=" + r.gitHub,
		"CI=true", "GITHUB_ACTIONS=true", "GITHUB_REPOSITORY=org/infra", "GITHUB_RUN_ID=19000000081", "GITHUB_RUN_ATTEMPT=1",
		fmt.Sprint("RUNNER_NAME=GitHub Actions ", r.jobsStarted), "GITHUB_OUTPUT=" + j.Path("outputs"),
	}
	return j
}

func (j *job) start(name string) *testlab.Process {
	i := slices.IndexFunc(j.steps, func(s step) bool { return s.Name == name })
	if i < 0 {
		j.repo.t.Fatalf("there is no step %q", name)
	}
	return j.shell(j.steps[i])
}

func (j *job) shell(s step) *testlab.Process {
	cmd := exec.Command("bash", "-e", "-c", s.Run)
	cmd.Dir, cmd.Env = j.Dir, os.Environ()
	env := maps.Clone(j.repo.Env)
	maps.Copy(env, s.Env)
	for name, value := range env {
		for expression, result := range j.contexts {
			value = strings.ReplaceAll(value, "${{ "+expression+" }}", result)
		}
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, j.Env...) // last, so that nothing leaves this machine
	return testlab.Start(j.repo.t, cmd)
}

func (j *job) expect(p *testlab.Process, code int, says string) {
	j.repo.t.Helper()
	if got := p.Wait(j.repo.t); got != code || !strings.Contains(p.Output(), says) {
		j.repo.t.Fatalf("%s exited %d, want %d and %q:\n%s", p.Cmd, got, code, says, p.Output())
	}
}

// run runs a step, which must exit with code and say this.
func (j *job) run(name string, code int, says string) {
	j.repo.t.Helper()
	j.expect(j.start(name), code, says)
}

// plan runs the plan job, and returns the apply job with the artifact downloaded.
func (r *repository) plan(pullRequest int, config string) *job {
	r.t.Helper()
	plan, apply := r.job("plan", pullRequest, config), r.job("apply", pullRequest, config)
	plan.run("Plan", 0, "Saved to")
	plan.run("Record the digest", 0, "")
	plan.run(clearLock, 0, "")
	for _, file := range []string{"prod.tfplan", "prod.tfplan.tfsafe.json"} {
		apply.Write(file, plan.Read(file))
	}
	apply.contexts["needs.plan.outputs.digest"] = strings.TrimSpace(strings.TrimPrefix(plan.Read("outputs"), "digest="))
	return apply
}
