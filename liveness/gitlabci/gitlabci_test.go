package gitlabci_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/gitlabci"
	"github.com/tfsafe/tfsafe/statelock"
)

const signOff = "\x1b[31;1mERROR: Job failed: canceled\n\x1b[0;m\n"

func bare(host string) liveness.Holder {
	return liveness.Holder{Lock: statelock.Lock{ID: "lock-1", Who: "root@" + host, Created: ago(45)}}
}

type env = map[string]string

// recorded returns a run that started in the [running] job, or in one whose variables differ.
func recorded(differences env) liveness.Holder {
	usual := env{"GITLAB_CI": "true", "CI_SERVER_URL": "https://gitlab.com", "CI_PROJECT_ID": "42", "CI_JOB_ID": "81"}
	h := bare("host")
	h.Run = &liveness.Run{ID: "run-1", Started: h.Lock.Created}
	h.Run.Origin = liveness.DetectOrigin(func(name string) string { return cmp.Or(differences[name], usual[name]) })
	return h
}

// loopbackOnly fails its test for a request to anywhere else.
type loopbackOnly struct{ t *testing.T }

func (l loopbackOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Hostname() != "127.0.0.1" {
		l.t.Errorf("a request was made for %s", r.URL)
		return nil, errors.ErrUnsupported
	}
	return http.DefaultTransport.RoundTrip(r)
}

func expect(t *testing.T, opts gitlabci.Options, h liveness.Holder, verdict liveness.Verdict, summary string) liveness.Evidence {
	t.Helper()
	opts.Token = cmp.Or(opts.Token, token)
	p, err := gitlabci.New(&http.Client{Transport: loopbackOnly{t}}, &opts)
	if err != nil {
		t.Fatal(err)
	}
	e := liveness.Check(t.Context(), h, []liveness.Probe{p}, nil).Evidence[0]
	if e.Probe != "gitlab" || e.Verdict != verdict || !strings.Contains(e.Summary, summary) || strings.Contains(e.Summary, "hunter2") {
		t.Errorf("got %s, %s: %s\nwant %s, without secrets: ...%s...", e.Probe, e.Verdict, e.Summary, verdict, summary)
	}
	return e
}

func TestRecordedJob(t *testing.T) {
	failed := running().ended("failed", "script_failure", ago(5))
	cancelled := running().ended("canceled", "", ago(20))
	timedOut := running().ended("failed", "job_execution_timeout", ago(20))
	noise := strings.Repeat("Still creating...\n", 10000)
	for _, c := range []struct {
		name    string
		env     env
		job     job
		verdict liveness.Verdict
		summary string
	}{
		{"running", nil, running(), liveness.Alive, `job "apply" is running`},
		{"being cancelled", nil, running().with(func(j *job) { j.Status = "canceling" }), liveness.Alive, "is running"},
		{"running, with the holder's clock behind", nil, running().with(func(j *job) { j.StartedAt = ago(10) }), liveness.Alive, "is running"},
		{"succeeded", nil, running().ended("success", "", ago(20)), liveness.Dead, "ended (success)"},
		{"failed", nil, failed, liveness.Dead, "ended (script_failure)"},
		{"within the grace", nil, running().ended("success", "", ago(4)), liveness.Unknown, "ask again in 1m"},
		{"cancelled", nil, cancelled.logs(noise + signOff), liveness.Dead, "ended (canceled)"},
		{"cancelled by the server alone", nil, cancelled, liveness.Unknown, "may only have lost contact"},
		{"a script printed the runner's words", nil, cancelled.logs(signOff + noise), liveness.Unknown, "may only have lost contact"},
		{"timed out", nil, timedOut.logs("ERROR: Job failed: execution took longer than 1h0m0s seconds\n"), liveness.Dead, "ended"},
		{"timed out by the server alone", nil, timedOut, liveness.Unknown, "may only have lost contact"},
		{"contact lost", nil, running().ended("failed", "stuck_or_timeout_failure", ago(20)), liveness.Unknown, "may only have lost contact"},
		{"the runner broke", nil, running().ended("failed", "runner_system_failure", ago(20)), liveness.Unknown, "may only have lost contact"},
		{"a status we do not know", nil, running().ended("suspended", "", ago(20)), liveness.Unknown, "is suspended"},
		{"a project's own runner", nil, failed.with(func(j *job) { j.Runner = &runner{"ours", false} }), liveness.Unknown, "not a hosted one"},
		{"a deleted runner", nil, failed.with(func(j *job) { j.Runner = nil }), liveness.Unknown, "not a hosted one"},
		{"a self-managed GitLab's shared runner", env{"CI_SERVER_URL": "https://gitlab.invalid"},
			failed.with(func(j *job) { j.Page = "https://gitlab.invalid/a/b/-/jobs/81" }), liveness.Unknown, "not a hosted one"},
		{"the same number on another server", env{"CI_SERVER_URL": "https://gitlab.invalid"}, failed, liveness.Unknown, "not the configured GitLab"},
		{"a deleted job", env{"CI_JOB_ID": "80"}, failed, liveness.Unknown, "404"},
		{"a path for a project", env{"CI_PROJECT_ID": "1/../42"}, failed, liveness.Unknown, "lacks"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := expect(t, gitlabci.Options{Server: serve(t, c.job)}, recorded(c.env), c.verdict, c.summary)
			if c.verdict == liveness.Dead && (e.Subject != liveness.Container || !e.At.Equal(*c.job.FinishedAt) || e.URL != jobPage) {
				t.Errorf("got %+v", e)
			}
		})
	}
}

func TestOperatorsURLCanShowLifeButNotDeath(t *testing.T) {
	ended := running().ended("success", "", ago(20))
	for _, page := range []string{jobPage + "#L12", "https://gitlab.com/gitlab/acme/team/infra/-/jobs/81/"} {
		expect(t, gitlabci.Options{Server: serve(t, running()), JobURL: page}, bare("host"), liveness.Alive, "is running")
		expect(t, gitlabci.Options{Server: serve(t, ended), JobURL: page}, bare("host"), liveness.Unknown, "no run record ties that job")
	}
	// A mistaken URL hides no running job.
	server := serve(t, ended, running().with(func(j *job) { j.ID = 82 }))
	expect(t, gitlabci.Options{Server: server, JobURL: jobPage}, bare("runner-ab12-project-42-concurrent-0"), liveness.Alive, "is running")
}

func TestSearchByHost(t *testing.T) {
	const container = "runner-ab12-project-42-concurrent-0"
	shell := running().with(func(j *job) { j.log = "Running on build-7...\n" })
	named := running().with(func(j *job) { j.Runner, j.log = &runner{Description: "build-7"}, "" })
	newer := running().with(func(j *job) { j.StartedAt = ago(10) })
	for _, c := range []struct {
		name, host string
		projects   []string
		jobs       []job
		verdict    liveness.Verdict
		summary    string
	}{
		{"a container names its project", container, nil, []job{running()}, liveness.Alive, "is running"},
		{"another container", container + "1", nil, []job{running()}, liveness.Unknown, "no running job"},
		{"a later job in a container of that name", container, nil, []job{newer}, liveness.Unknown, "no running job"},
		{"the log names the host", "build-7.example.com", []string{"private", "acme/team/infra"}, []job{shell}, liveness.Alive, "is running"},
		{"the runner is named like the host", "build-7", []string{"42"}, []job{named}, liveness.Alive, "is running"},
		{"nowhere to look", "build-7", nil, []job{named}, liveness.Unknown, "give the job's URL"},
		{"on the third page", container, nil, append(slices.Repeat([]job{newer}, 250), running()), liveness.Alive, "is running"},
		{"past the last page", container, nil, slices.Repeat([]job{newer}, 501), liveness.Unknown, "too many running jobs"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, gitlabci.Options{Server: serve(t, c.jobs...), Projects: c.projects}, bare(c.host), c.verdict, c.summary)
		})
	}
}

func TestArchivedLogIsReadWithoutTheToken(t *testing.T) {
	archive := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect")
		}
		fmt.Fprint(w, signOff)
	}))
	defer archive.Close()
	cancelled := running().ended("canceled", "", ago(20)).with(func(j *job) { j.logURL = archive.URL + "?signature=hunter2" })
	opts := gitlabci.Options{Server: serve(t, cancelled)}
	expect(t, opts, recorded(nil), liveness.Dead, "ended (canceled)")
	archive.Close()
	expect(t, opts, recorded(nil), liveness.Unknown, "could not run")
}

func TestWrongTokenSaysWhatIsNeeded(t *testing.T) {
	expect(t, gitlabci.Options{Server: serve(t, running()), Token: "expired-hunter2"}, recorded(nil), liveness.Unknown, "read_api")
}

func TestPublicGitLabIsNotAskedAboutAnotherServersJob(t *testing.T) {
	expect(t, gitlabci.Options{}, recorded(env{"CI_SERVER_URL": "https://gitlab.invalid"}), liveness.Unknown, "set that server's URL")
}

func TestNewRefusesBadOptions(t *testing.T) {
	client := &http.Client{Transport: loopbackOnly{t}}
	for _, page := range []string{"81", "https://gitlab.com/acme/infra/-/pipelines/81", "https://gitlab.com/a/../b/-/jobs/81"} {
		if _, err := gitlabci.New(client, &gitlabci.Options{JobURL: page}); !errors.Is(err, gitlabci.ErrNotJobURL) {
			t.Errorf("JobURL %q: %v", page, err)
		}
	}
	for _, opts := range []gitlabci.Options{{Server: "gitlab.invalid"}, {Server: "https://a:hunter2@gitlab.invalid"}, {Projects: []string{".."}}} {
		if _, err := gitlabci.New(client, &opts); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}
