package gitlabci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tfsafe/tfsafe/internal/bearer"
	"github.com/tfsafe/tfsafe/liveness/internal/cijob"
)

const (
	// hostedService is the only GitLab whose instance runners are known to get
	// a new machine for every job.
	hostedService = "gitlab.com"
	maxJobPages   = 5
	maxReply      = 16 << 20
)

type job struct {
	ID            int64     `json:"id"`
	Name          string    `json:"name"`
	Status        string    `json:"status"`
	FailureReason string    `json:"failure_reason"`
	StartedAt     time.Time `json:"started_at"`
	FinishedAt    time.Time `json:"finished_at"`
	WebURL        string    `json:"web_url"`
	Runner        struct {
		Description string `json:"description"`
		IsShared    bool   `json:"is_shared"`
	} `json:"runner"`
}

func (j job) describe() cijob.Job {
	described := cijob.Job{
		Name:       j.Name,
		URL:        j.WebURL,
		Status:     cmp.Or(j.FailureReason, j.Status),
		Running:    j.Status == "running" || j.Status == "canceling",
		Started:    j.StartedAt,
		Disposable: j.Runner.IsShared && cijob.SameServer(j.WebURL, "https://"+hostedService),
	}
	if j.Status == "success" || j.Status == "failed" || j.Status == "canceled" {
		described.Ended = j.FinishedAt
	}
	return described
}

// api is the part of GitLab's Jobs API that the probe needs.
type api struct {
	client *http.Client
	server *url.URL
}

func newAPI(client *http.Client, server, token string) (*api, error) {
	u, ok := bearer.ParseServer(server)
	if !ok {
		return nil, errors.New("the GitLab server must be a web address such as https://gitlab.com, without credentials")
	}
	return &api{client: bearer.Client(client, u, token), server: u}, nil
}

func (a *api) job(ctx context.Context, project string, id int64) (job, http.Header, error) {
	var j job
	header, err := a.getJSON(ctx, project, fmt.Sprintf("jobs/%d", id), &j)
	return j, header, err
}

// runningJobs returns what it could read, even with an error.
func (a *api) runningJobs(ctx context.Context, project string) ([]job, error) {
	var all []job
	for page := 1; page <= maxJobPages; page++ {
		var jobs []job
		header, err := a.getJSON(ctx, project, fmt.Sprintf("jobs?scope=running&per_page=100&page=%d", page), &jobs)
		all = append(all, jobs...)
		if err != nil || header.Get("X-Next-Page") == "" {
			return all, err
		}
	}
	return all, fmt.Errorf("project %s has too many running jobs to search; give the job's URL", project)
}

func (a *api) getJSON(ctx context.Context, project, path string, into any) (http.Header, error) {
	resp, err := a.get(ctx, project, path)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(into); err != nil {
		return nil, fmt.Errorf("reading %s of GitLab project %s (check the server's URL): %w", path, project, err)
	}
	return resp.Header, nil
}

func (a *api) get(ctx context.Context, project, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/api/v4/projects/%s/%s", a.server, url.PathEscape(project), path), nil)
	if err != nil {
		return nil, err
	}
	resp, err := a.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // after a redirect to a log, its URL is a signed one
	}
	if err != nil {
		return nil, fmt.Errorf("asking GitLab at %s: %w", a.server, err)
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("GitLab answered %s for %s of project %s; check the server's URL, and that the token has read_api there", resp.Status, path, project)
	}
	return resp, nil
}
