package githubactions_test

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/githubactions"
	"github.com/tfsafe/tfsafe/statelock"
)

const runPage = "https://github.com/acme/infra/actions/runs/81"

func bare() liveness.Holder {
	return liveness.Holder{Lock: statelock.Lock{ID: "lock-1", Who: "ci@runner-7.example.com", Created: ago(45)}}
}

type env = map[string]string

// recorded returns a run that started in the [running] job, or in one whose variables differ.
func recorded(differences env) liveness.Holder {
	usual := env{
		"GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "acme/infra", "GITHUB_RUN_ID": "81", "GITHUB_RUN_ATTEMPT": "2",
		"RUNNER_NAME": "runner-7", "RUNNER_ENVIRONMENT": "github-hosted",
	}
	h := bare()
	h.Run = &liveness.Run{ID: "run-1", Started: h.Lock.Created}
	h.Run.Origin = liveness.DetectOrigin(func(name string) string { return cmp.Or(differences[name], usual[name]) })
	return h
}

func expect(t *testing.T, api *url.URL, opts *githubactions.Options, h liveness.Holder, verdict liveness.Verdict, summary string) liveness.Evidence {
	t.Helper()
	p, err := githubactions.NewWithHTTPClient(http.DefaultClient, api.String(), opts)
	if err != nil {
		t.Fatal(err)
	}
	e := liveness.Check(t.Context(), h, []liveness.Probe{p}, nil).Evidence[0]
	if e.Probe != "github" || e.Verdict != verdict || !strings.Contains(e.Summary, summary) {
		t.Errorf("got %s, %s: %s\nwant %s: ...%s...", e.Probe, e.Verdict, e.Summary, verdict, summary)
	}
	return e
}

func TestRecordedJob(t *testing.T) {
	cancelled := running().ended("cancelled", ago(5))
	next := running().with(func(j *job) { j.ID, j.StartedAt = 8, ago(4) })
	for _, c := range []struct {
		name    string
		env     env
		jobs    []job
		verdict liveness.Verdict
		summary string
	}{
		{"running", nil, []job{running()}, liveness.Alive, `job "apply" is running`},
		{"running, self-hosted", env{"RUNNER_ENVIRONMENT": "self-hosted"}, []job{running()}, liveness.Alive, "is running"},
		{"running, with the holder's clock behind", nil, []job{next}, liveness.Alive, "is running"},
		{"succeeded", nil, []job{running().ended("success", ago(20))}, liveness.Dead, "ended (success)"},
		{"cancelled", nil, []job{cancelled}, liveness.Dead, "ended (cancelled)"},
		{"within the grace", nil, []job{running().ended("cancelled", ago(4))}, liveness.Unknown, "ask again in 1m"},
		{"contact lost", nil, []job{running().abandoned("failure", ago(20))}, liveness.Unknown, "may only have lost contact"},
		{"self-hosted", env{"RUNNER_ENVIRONMENT": "self-hosted"}, []job{cancelled}, liveness.Unknown, "not a hosted one"},
		{"labelled self-hosted", nil, []job{cancelled.with(func(j *job) { j.Labels = []string{"self-hosted"} })}, liveness.Unknown, "not a hosted one"},
		{"ended before the run began", nil, []job{running().ended("success", ago(48))}, liveness.Unknown, "no such job was running"},
		{"a sibling still runs", nil, []job{cancelled, running().with(func(j *job) { j.Runner = "runner-8" })}, liveness.Dead, "ended"},
		{"a re-run is running", nil, []job{cancelled, next.with(func(j *job) { j.Attempt = 3 })}, liveness.Dead, "ended"},
		{"an earlier attempt ended", nil, []job{cancelled.with(func(j *job) { j.Attempt = 1 }), running()}, liveness.Alive, "is running"},
		{"the runner's name is in use again", nil, []job{cancelled, next}, liveness.Unknown, "cannot be ruled out"},
		{"no job on that runner", env{"RUNNER_NAME": "runner-8"}, []job{cancelled}, liveness.Unknown, `had the runner "runner-8"`},
		{"no attempt recorded", env{"GITHUB_RUN_ATTEMPT": "?"}, []job{cancelled}, liveness.Unknown, "lacks"},
		{"a path for a repository", env{"GITHUB_REPOSITORY": "x/../acme/infra"}, []job{cancelled}, liveness.Unknown, "lacks"},
		{"no access", env{"GITHUB_REPOSITORY": "acme/private"}, []job{cancelled}, liveness.Unknown, "that the token may read Actions"},
		{"the same number on another server", env{"GITHUB_SERVER_URL": "https://github.invalid"}, []job{cancelled}, liveness.Unknown, "not the configured GitHub"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, serve(t, c.jobs...), nil, recorded(c.env), c.verdict, c.summary) })
	}
}

func TestJobOnTheThirdPage(t *testing.T) {
	var jobs []job
	for range 250 {
		jobs = append(jobs, running().with(func(j *job) { j.Runner = "another" }))
	}
	api := serve(t, append(jobs, running().ended("failure", ago(10)))...)
	e := expect(t, api, nil, recorded(nil), liveness.Dead, "ended (failure)")
	if e.Subject != liveness.Container || !e.At.Equal(ago(10)) || e.URL != running().Page {
		t.Errorf("got %+v", e)
	}
}

func TestOperatorsURLCanShowLifeButNotDeath(t *testing.T) {
	for _, page := range []string{runPage, runPage + "/attempts/2", runPage + "/job/7?pr=5#step:3:1"} {
		opts := &githubactions.Options{JobURL: page}
		expect(t, serve(t, running()), opts, bare(), liveness.Alive, "is running")
		expect(t, serve(t, running().ended("cancelled", ago(20))), opts, bare(), liveness.Unknown, "no run record ties that job")
		expect(t, serve(t, running().with(func(j *job) { j.StartedAt = ago(10) })), opts, bare(), liveness.Unknown, "no such job was running")
	}
}

func TestMistakenURLHidesNoRunningJob(t *testing.T) {
	api := serve(t, running(), running().ended("success", ago(20)).with(func(j *job) { j.Run = 80 }))
	opts := &githubactions.Options{JobURL: "https://github.com/acme/infra/actions/runs/80", Repositories: []string{"acme/infra"}}
	expect(t, api, opts, bare(), liveness.Alive, "is running")
	expect(t, api, opts, recorded(nil), liveness.Alive, "is running")
}

func TestSearchByRunnerName(t *testing.T) {
	opts := &githubactions.Options{Repositories: []string{"acme/infra"}}
	expect(t, serve(t, running()), nil, bare(), liveness.Unknown, "give the job's URL")
	expect(t, serve(t, running()), opts, bare(), liveness.Alive, "is running")
	expect(t, serve(t, running()), &githubactions.Options{Repositories: []string{"acme/private", "acme/infra"}}, bare(), liveness.Alive, "is running")

	other := running().with(func(j *job) { j.Runner = "runner-70" })
	for _, j := range []job{other, running().ended("success", ago(20)), running().with(func(j *job) { j.StartedAt = ago(10) })} {
		expect(t, serve(t, j), opts, bare(), liveness.Unknown, "no running job")
	}
	var crowd []job
	for run := range 31 {
		crowd = append(crowd, other.with(func(j *job) { j.Run = run + 1 }))
	}
	expect(t, serve(t, crowd...), opts, bare(), liveness.Unknown, "too many to search")
}

type unreachable struct{ t *testing.T }

func (u unreachable) RoundTrip(r *http.Request) (*http.Response, error) {
	u.t.Errorf("a request was made for %s", r.URL)
	return nil, errors.ErrUnsupported
}

func TestPublicGitHubIsNotAskedAboutAnotherServersJob(t *testing.T) {
	p, err := githubactions.NewWithHTTPClient(&http.Client{Transport: unreachable{t}}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	e := liveness.Check(t.Context(), recorded(env{"GITHUB_SERVER_URL": "https://github.invalid"}), []liveness.Probe{p}, nil).Evidence[0]
	if e.Verdict != liveness.Unknown || !strings.Contains(e.Summary, "set that server's API URL") {
		t.Errorf("got %s: %s", e.Verdict, e.Summary)
	}
}

func TestNewRefusesBadOptions(t *testing.T) {
	client := &http.Client{Transport: unreachable{t}}
	for _, page := range []string{"81", "https://github.com/acme/infra/pull/81", "https://github.com/acme/../actions/runs/81", runPage + "99999999999999999999"} {
		if _, err := githubactions.NewWithHTTPClient(client, "", &githubactions.Options{JobURL: page}); !errors.Is(err, githubactions.ErrNotJobURL) {
			t.Errorf("JobURL %q: %v", page, err)
		}
	}
	for _, name := range []string{"infra", "acme/..", "acme/infra?x"} {
		if _, err := githubactions.NewWithHTTPClient(client, "", &githubactions.Options{Repositories: []string{name}}); err == nil {
			t.Errorf("New accepted the repository %q", name)
		}
	}
}
