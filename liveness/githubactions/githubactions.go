// Package githubactions asks GitHub about the Actions job that holds a lock.
//
// The holder is Alive while its job runs. It is Dead only if its own run record names the
// job, the runner was GitHub-hosted, the runner itself reported the end, and five minutes
// have passed. A self-hosted runner, or one that lost contact, proves nothing. A job that
// was found by its runner's name or by an operator's URL may be the wrong one, so it is never Dead.
//
// Requests go only to the configured API, never to a host that a record or
// URL names. The token needs read access to Actions.
//
// A workflow's token gets 1,000 requests an hour, so keep one [Probe] for a whole
// wait. It remembers each lock's search, and repeats requests with their ETags,
// which GitHub does not count if nothing has changed.
package githubactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/go-github/v75/github"

	"github.com/tfsafe/tfsafe/internal/bearer"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/internal/cijob"
	"github.com/tfsafe/tfsafe/liveness/internal/holder"
)

// ErrNotJobURL means that [Options.JobURL] is not the page of a job or a run.
var ErrNotJobURL = errors.New("not a GitHub Actions URL; use the address of the job's or the workflow run's page")

// Options say where to look for a holder whose run record names no job.
type Options struct {
	// JobURL is the page of the job, or workflow run, that an operator
	// believes to hold the lock.
	JobURL string
	// Repositories, each as owner/name, are searched for a running job whose runner is named
	// like the host in the lock. Only self-hosted runners have such names.
	Repositories []string
}

// A Probe is a [liveness.Probe] for GitHub Actions.
type Probe struct {
	client       *github.Client
	named        *reference
	repositories []repository
	searches     *searches
}

// NewWithHTTPClient returns a probe that asks the API at apiURL through client,
// which carries the token. An empty apiURL is https://api.github.com; GitHub
// Enterprise Server's ends in /api/v3. It makes no request. opts may be nil.
func NewWithHTTPClient(client *http.Client, apiURL string, opts *Options) (*Probe, error) {
	if client == nil {
		return nil, errors.New("a GitHub Actions probe needs a client")
	}
	api, ok := bearer.ParseServer(cmp.Or(apiURL, "https://api.github.com"))
	if !ok {
		return nil, errors.New("GitHub's API URL must be a web address such as https://HOST/api/v3, without credentials")
	}
	api.Path += "/"
	p := &Probe{client: github.NewClient(withETags(client)), searches: &searches{}}
	p.client.BaseURL = api
	if opts == nil {
		return p, nil
	}
	if opts.JobURL != "" {
		if p.named = parseURL(opts.JobURL); p.named == nil {
			return nil, ErrNotJobURL
		}
	}
	for _, name := range opts.Repositories {
		repo, ok := parseRepository(name)
		if !ok {
			return nil, fmt.Errorf("%q is not a GitHub repository; write it as owner/name", name)
		}
		p.repositories = append(p.repositories, repo)
	}
	return p, nil
}

// Probe implements [liveness.Probe].
func (p *Probe) Probe(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	e, err := p.findAndJudge(ctx, h)
	e.Probe, e.Subject = "github", liveness.Container
	return e, err
}

func (p *Probe) findAndJudge(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	recorded := holder.Origin(h).Job
	if recorded != nil && recorded.System == liveness.GitHubActions {
		return p.judgeRecorded(ctx, h, recorded)
	}
	named := p.named
	if named == nil && recorded != nil {
		named = parseURL(recorded.URL)
	}
	if named == nil {
		return p.searchByRunner(ctx, h)
	}
	e, err := p.judgeNamed(ctx, h, *named)
	if e.Verdict != liveness.Alive {
		// The URL may be mistaken, and must not hide a job that is running.
		if found, _ := p.searchByRunner(ctx, h); found.Verdict == liveness.Alive {
			return found, nil
		}
	}
	return e, err
}

func (p *Probe) judgeRecorded(ctx context.Context, h liveness.Holder, recorded *liveness.Job) (liveness.Evidence, error) {
	repo, ok := parseRepository(recorded.Project)
	if !ok || recorded.ID <= 0 || recorded.Attempt <= 0 || recorded.Runner == "" {
		return cijob.Unknown("the run record lacks the repository, workflow run, attempt or runner of its job"), nil
	}
	jobs, err := p.jobs(ctx, reference{server: recorded.Server, repo: repo, run: recorded.ID, attempt: recorded.Attempt})
	if err != nil {
		return liveness.Evidence{}, err
	}
	var candidates []cijob.Job
	for _, j := range jobs {
		if j.runner == recorded.Runner {
			j.Recorded = true
			j.Disposable = recorded.RunnerEnvironment == "github-hosted" && !slices.Contains(j.labels, "self-hosted")
			candidates = append(candidates, j.Job)
		}
	}
	if len(candidates) == 0 {
		return cijob.Unknown("no job in attempt %d of workflow run %d had the runner %q", recorded.Attempt, recorded.ID, recorded.Runner), nil
	}
	return cijob.Judge(h, candidates), nil
}

func (p *Probe) judgeNamed(ctx context.Context, h liveness.Holder, ref reference) (liveness.Evidence, error) {
	jobs, err := p.jobs(ctx, ref)
	if err != nil {
		return liveness.Evidence{}, err
	}
	var candidates []cijob.Job
	for _, j := range jobs {
		candidates = append(candidates, j.Job)
	}
	return cijob.Judge(h, candidates), nil
}
