package gitlabci_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	token   = "glpat-hunter2"
	jobPage = "https://gitlab.com/acme/team/infra/-/jobs/81"
)

// now is the fake's clock. It is years from ours, which therefore must not matter.
var now = time.Date(2040, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }

// A job has the fields of the Jobs API's reply.
type job struct {
	ID            int        `json:"id"`
	Name          string     `json:"name"`
	Status        string     `json:"status"`
	FailureReason string     `json:"failure_reason,omitempty"`
	StartedAt     time.Time  `json:"started_at"`
	FinishedAt    *time.Time `json:"finished_at"`
	Page          string     `json:"web_url"`
	Runner        *runner    `json:"runner"`
	log           string
	// logURL is where the log has been archived, if it has.
	logURL string
}

type runner struct {
	Description string `json:"description"`
	Shared      bool   `json:"is_shared"`
}

// running returns the holder's job, which started before its lock.
func running() job {
	return job{
		ID: 81, Name: "apply", Status: "running", StartedAt: ago(50), Page: jobPage, Runner: &runner{"saas-linux-small", true},
		log: "Preparing environment\nRunning on runner-ab12-project-42-concurrent-0 via manager-1...\n$ export PASSWORD=hunter2\n",
	}
}

func (j job) ended(status, reason string, at time.Time) job {
	j.Status, j.FailureReason, j.FinishedAt = status, reason, &at
	return j
}

func (j job) logs(text string) job {
	j.log += text
	return j
}

func (j job) with(change func(*job)) job {
	change(&j)
	return j
}

// serve returns the address of a loopback GitLab, installed under /gitlab, that
// has these jobs in project 42, acme/team/infra.
func serve(t *testing.T, jobs ...job) string {
	mux := http.NewServeMux()
	handle := func(path string, reply func(http.ResponseWriter, *http.Request, job)) {
		mux.HandleFunc("GET /gitlab/api/v4/projects/{project}/"+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", now.Format(http.TimeFormat))
			i := slices.IndexFunc(jobs, func(j job) bool { return r.PathValue("job") == "" || j.ID == number(r.PathValue("job")) })
			switch project := r.PathValue("project"); {
			case r.Header.Get("Authorization") != "Bearer "+token:
				http.Error(w, `{"message": "401 Unauthorized"}`, http.StatusUnauthorized)
			case i < 0, project != "42" && project != "acme/team/infra":
				http.Error(w, `{"message": "404 Not found"}`, http.StatusNotFound)
			default:
				reply(w, r, jobs[i])
			}
		})
	}
	handle("jobs/{job}", func(w http.ResponseWriter, _ *http.Request, j job) { _ = json.NewEncoder(w).Encode(j) })
	handle("jobs/{job}/trace", func(w http.ResponseWriter, r *http.Request, j job) {
		if j.logURL != "" {
			http.Redirect(w, r, j.logURL, http.StatusFound)
			return
		}
		_, _ = io.Copy(w, strings.NewReader(j.log))
	})
	handle("jobs", func(w http.ResponseWriter, r *http.Request, _ job) {
		found := slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return j.Status != r.FormValue("scope") })
		page, size := number(r.FormValue("page")), min(100, number(r.FormValue("per_page")))
		if page*size < len(found) {
			w.Header().Set("X-Next-Page", strconv.Itoa(page+1))
		}
		_ = json.NewEncoder(w).Encode(found[min((page-1)*size, len(found)):min(page*size, len(found))])
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/gitlab/"
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
