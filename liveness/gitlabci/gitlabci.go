// Package gitlabci asks GitLab about the CI job that holds a lock.
//
// The holder is Alive while its job runs or is being cancelled. It is Dead only if its own
// run record names the job, the runner was one that GitLab.com hosts, the runner itself
// reported the end, and five minutes have passed. Any other runner, or one that lost
// contact, proves nothing. A job that was found by its runner's name or by an operator's
// URL may be the wrong one, so it is never Dead.
//
// Requests and the token go only to the configured server, never to a host that
// a record or URL names. Job logs are read for the runner's first and last
// lines, and are never shown.
package gitlabci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/internal/cijob"
	"github.com/tfsafe/tfsafe/liveness/internal/holder"
)

// ErrNotJobURL means that [Options.JobURL] is not the page of a job.
var ErrNotJobURL = errors.New("not a GitLab CI URL; use the address of the job's page")

// Options adjust [New].
type Options struct {
	// Server is GitLab's web address. The default is https://gitlab.com.
	Server string
	// Token is an access token with the read_api scope. CI_JOB_TOKEN cannot
	// read other jobs.
	Token string
	// JobURL is the page of the job that an operator believes to hold the
	// lock. It is used for a holder whose run record names no job.
	JobURL string
	// Projects, each an ID or a path, are searched for a running job on the
	// host in the lock. So is a project whose ID is part of that host's name.
	Projects []string
}

// A Probe is a [liveness.Probe] for GitLab CI.
type Probe struct {
	api      *api
	named    *reference
	projects []string
}

// New returns a probe that asks through client. It makes no request. opts may be nil.
func New(client *http.Client, opts *Options) (*Probe, error) {
	if client == nil {
		return nil, errors.New("a GitLab CI probe needs a client")
	}
	opts = cmp.Or(opts, &Options{})
	api, err := newAPI(client, cmp.Or(opts.Server, "https://"+hostedService), opts.Token)
	if err != nil {
		return nil, err
	}
	p := &Probe{api: api, projects: slices.Clone(opts.Projects)}
	if opts.JobURL != "" {
		if p.named = parseURL(opts.JobURL, api.server); p.named == nil {
			return nil, ErrNotJobURL
		}
	}
	for _, project := range p.projects {
		if !isProject(project) {
			return nil, fmt.Errorf("%q is not a GitLab project; give its ID, or its path as group/name", project)
		}
	}
	return p, nil
}

// Probe implements [liveness.Probe].
func (p *Probe) Probe(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	e, err := p.findAndJudge(ctx, h)
	e.Probe, e.Subject = "gitlab", liveness.Container
	return e, err
}

func (p *Probe) findAndJudge(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	recorded := holder.Origin(h).Job
	if recorded != nil && recorded.System == liveness.GitLabCI {
		if !isProject(recorded.Project) || recorded.ID <= 0 {
			return cijob.Unknown("the run record lacks the project or the ID of its job"), nil
		}
		return p.judge(ctx, h, reference{server: recorded.Server, project: recorded.Project, job: recorded.ID, recorded: true})
	}
	named := p.named
	if named == nil && recorded != nil {
		named = parseURL(recorded.URL, p.api.server)
	}
	if named == nil {
		return p.searchByHost(ctx, h)
	}
	e, err := p.judge(ctx, h, *named)
	if e.Verdict != liveness.Alive {
		// The URL may be mistaken, and must not hide a job that is running.
		if found, _ := p.searchByHost(ctx, h); found.Verdict == liveness.Alive {
			return found, nil
		}
	}
	return e, err
}

func (p *Probe) judge(ctx context.Context, h liveness.Holder, ref reference) (liveness.Evidence, error) {
	// A token meant for another GitLab must not reach the default one.
	if p.api.server.Host == hostedService && !cijob.SameServer(ref.server, p.api.server.String()) {
		return liveness.Evidence{}, otherServer(ref)
	}
	j, reply, err := p.api.job(ctx, ref.project, ref.job)
	if err != nil {
		return liveness.Evidence{}, err
	}
	if !cijob.SameServer(j.WebURL, ref.server) {
		return liveness.Evidence{}, otherServer(ref)
	}
	described := j.describe()
	described.Age = cijob.Age(j.FinishedAt, reply)
	described.Recorded = ref.recorded
	if described.Recorded && described.Disposable && !described.Ended.IsZero() {
		described.SignedOff, err = p.signedOff(ctx, ref.project, j)
		if err != nil {
			return liveness.Evidence{}, err
		}
	}
	return cijob.Judge(h, []cijob.Job{described}), nil
}

func otherServer(ref reference) error {
	return fmt.Errorf("the job is on %q, which is not the configured GitLab; set that server's URL", ref.server)
}

// signedOff reports whether the runner ended j. The server can also cancel a
// job or time it out on its own, and then only the log tells the two apart.
func (p *Probe) signedOff(ctx context.Context, project string, j job) (bool, error) {
	switch {
	case j.Status == "success", j.FailureReason == "script_failure":
		return true, nil
	case j.Status == "canceled", j.FailureReason == "job_execution_timeout":
		return p.api.logEndsInFailure(ctx, project, j.ID)
	}
	return false, nil
}

func (p *Probe) searchByHost(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	host := holder.Host(h)
	projects := p.projects
	if m := containerHost().FindStringSubmatch(host); m != nil {
		projects = []string{m[1]}
	}
	if host == "" || len(projects) == 0 {
		return cijob.Unknown("no run record names a GitLab job; give the job's URL, or projects to search for its runner"), nil
	}
	var errs []error
	for _, project := range projects {
		jobs, err := p.api.runningJobs(ctx, project)
		errs = append(errs, err)
		for _, j := range jobs {
			if holder.Predates(h, j.StartedAt) {
				continue
			}
			there, err := p.runsOn(ctx, project, j, host)
			if there {
				return cijob.Judge(h, []cijob.Job{j.describe()}), nil
			}
			errs = append(errs, err)
		}
	}
	return cijob.Unknown("no running job in projects %s has been on %q since the lock was taken; if you know the job, give its URL",
		projects, host), errors.Join(errs...)
}

func (p *Probe) runsOn(ctx context.Context, project string, j job, host string) (bool, error) {
	if holder.SameHost(j.Runner.Description, host) {
		return true, nil
	}
	logged, err := p.api.hostInLog(ctx, project, j.ID)
	return holder.SameHost(logged, host), err
}
