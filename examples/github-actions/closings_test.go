//go:build linux

package githubactions_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestAPlanReportsClosingsThatStartedNoWorkflow(t *testing.T) {
	t.Parallel()
	const report = "Report closings that started no workflow"
	r := newRepository(t, "pull-request.yml")
	j := r.job("plan", 9, "")
	if i := slices.IndexFunc(j.steps, func(s step) bool { return s.Name == report }); j.steps[i+1].Name != "Plan" {
		t.Errorf("the step after the report is %+v", j.steps[i+1])
	}
	pulls := map[string]string{
		"1": `{"state":"closed","merged":true}`, "2": `{"state":"closed","merged":false}`, "3": `{"state":"open","merged":false}`,
	}
	gitHub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dir, number := path.Split(r.URL.Path)
		if dir != "/repos/org/infra/pulls/" || r.Header.Get("Authorization") != "Bearer dummy-token" || pulls[number] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, pulls[number])
	}))
	t.Cleanup(gitHub.Close)
	j.Env = append(j.Env, "GITHUB_API_URL="+gitHub.URL)
	j.run(report, 0, "")

	locks := r.lockAsApplied("org/infra#0", "org/infra#1", "org/infra#2", "org/infra#3", "org/other#1", "hotfix")
	j.run(report, 0, "what became of pull request 0")

	held, err := locks.List(t.Context())
	got := map[string]changelock.Status{}
	for _, lock := range held {
		got[lock.Change] = lock.Status
	}
	want := map[string]changelock.Status{"org/infra#0": "open", "org/infra#2": "closed", "org/infra#3": "open", "org/other#1": "open", "hotfix": "open"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("the locks are %v, %v; want %v", got, err, want)
	}
}

// lockAsApplied gives each change the lock on a state of its own.
func (r *repository) lockAsApplied(changes ...string) *changelock.Locks {
	check := func(err error) {
		if err != nil {
			r.t.Fatal(err)
		}
	}
	ctx := r.t.Context()
	dir, err := store.NewDir(r.store)
	check(err)
	locks, err := changelock.New(dir, nil)
	check(err)
	for _, id := range changes {
		target := changelock.Target{State: statelock.State{Backend: statelock.HTTP, Location: id, Workspace: "default"}}
		planned, err := locks.Planned(ctx, id, target)
		check(err)
		_, err = locks.Acquire(ctx, id, target, planned)
		check(err)
		check(locks.Applied(ctx, id, target))
	}
	return locks
}
