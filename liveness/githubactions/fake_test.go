package githubactions_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"testing"
	"time"
)

// now is the fake's clock. It is years from ours, which therefore must not matter.
var now = time.Date(2040, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }

// A job has the fields of the REST API's workflow job, spelt out so that they
// do not depend on the client's.
type job struct {
	ID          int        `json:"id"`
	Run         int        `json:"run_id"`
	Attempt     int        `json:"run_attempt"`
	Name        string     `json:"name"`
	Page        string     `json:"html_url"`
	Status      string     `json:"status"`
	Conclusion  *string    `json:"conclusion"`
	StartedAt   time.Time  `json:"started_at"`
	CompletedAt *time.Time `json:"completed_at"`
	Steps       []step     `json:"steps"`
	Labels      []string   `json:"labels"`
	Runner      string     `json:"runner_name"`
}

type step struct {
	Name       string `json:"name"`
	Conclusion string `json:"conclusion,omitempty"`
}

// running returns the holder's job, which started before its lock.
func running() job {
	return job{
		ID: 7, Run: 81, Attempt: 2, Name: "apply", Page: "https://github.com/acme/infra/actions/runs/81/job/7",
		Status: "in_progress", StartedAt: ago(50), Labels: []string{"ubuntu-latest"}, Runner: "runner-7",
		Steps: []step{{"Set up job", "success"}, {"Apply", ""}},
	}
}

// abandoned is j after GitHub has given up on its runner.
func (j job) abandoned(conclusion string, at time.Time) job {
	j.Status, j.Conclusion, j.CompletedAt = "completed", &conclusion, &at
	return j
}

// ended is j after its runner has reported the end.
func (j job) ended(conclusion string, at time.Time) job {
	j.Steps = []step{{"Set up job", "success"}, {"Apply", conclusion}, {"Complete job", "success"}}
	return j.abandoned(conclusion, at)
}

func (j job) with(change func(*job)) job {
	change(&j)
	return j
}

// serve returns the address of a loopback GitHub that has these jobs in acme/infra.
func serve(t *testing.T, jobs ...job) *url.URL {
	where := func(keep func(job) bool) []job {
		return slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return !keep(j) })
	}
	mux := http.NewServeMux()
	const actions = "GET /repos/acme/infra/actions/"
	mux.HandleFunc(actions+"jobs/{job}", func(w http.ResponseWriter, r *http.Request) {
		if found := where(func(j job) bool { return j.ID == number(r.PathValue("job")) }); len(found) > 0 {
			_ = json.NewEncoder(w).Encode(found[0])
			return
		}
		http.NotFound(w, r)
	})
	mux.HandleFunc(actions+"runs/{run}/attempts/{attempt}/jobs", func(w http.ResponseWriter, r *http.Request) {
		list(w, r, "jobs", where(func(j job) bool {
			return j.Run == number(r.PathValue("run")) && j.Attempt == number(r.PathValue("attempt"))
		}))
	})
	mux.HandleFunc(actions+"runs/{run}/jobs", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("filter") != "all" {
			t.Error("the default filter hides earlier attempts")
		}
		list(w, r, "jobs", where(func(j job) bool { return j.Run == number(r.PathValue("run")) }))
	})
	mux.HandleFunc(actions+"runs", func(w http.ResponseWriter, r *http.Request) {
		var runs []json.RawMessage
		for _, j := range where(func(j job) bool { return j.Status == r.FormValue("status") }) {
			runs = append(runs, fmt.Appendf(nil, `{"id": %d, "html_url": "https://github.com/acme/infra/actions/runs/%[1]d"}`, j.Run))
		}
		list(w, r, "workflow_runs", runs)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", now.Format(http.TimeFormat))
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
}

// list writes one page, with a link to the next.
func list[T any](w http.ResponseWriter, r *http.Request, field string, items []T) {
	page, size := max(1, number(r.FormValue("page"))), min(100, number(r.FormValue("per_page")))
	if page*size < len(items) {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?page=%d>; rel="next"`, r.Host, r.URL.Path, page+1))
	}
	body, _ := json.Marshal(items[min((page-1)*size, len(items)):min(page*size, len(items))])
	fmt.Fprintf(w, `{"total_count": %d, %q: %s}`, len(items), field, body)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
