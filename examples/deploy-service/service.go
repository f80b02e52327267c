package main

import (
	"cmp"
	"crypto/subtle"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"path/filepath"

	"github.com/tfsafe/tfsafe/safeapply"
)

type settings struct {
	Stack, Plans string            // directories
	Users        map[string]string // passwords, by name
	Backend      map[string]string
	Tenants      map[string]struct {
		Replicas    int
		Tags        map[string]string
		Credentials map[string]string // environment variables
	}
}

// A service holds only its settings. Plans wait on disk, and tfsafe has the queues, runs and logs.
type service struct {
	settings
	options   safeapply.Options
	newRunner func(dir string, opts *safeapply.Options) (*safeapply.Runner, error)
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.handle(s.fleet))
	mux.Handle("POST /tenants/{tenant}/plans", s.forTenant(s.plan))
	mux.Handle("POST /tenants/{tenant}/plans/{id}/approve", s.forTenant(s.approve))
	mux.Handle("GET /tenants/{tenant}/runs/{id}/log", s.forTenant(follow))
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *service) handle(next func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if password == "" || subtle.ConstantTimeCompare([]byte(password), []byte(s.Users[user])) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="deploy"`)
			http.Error(w, "sign in", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		switch err := next(w, r); {
		case err == nil:
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, safeapply.ErrNoRun):
			http.Error(w, err.Error(), http.StatusNotFound)
		case safeapply.CategoryOf(err) == safeapply.CategoryFailed:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default: // a lock, a hold or the plan itself is in the way
			http.Error(w, err.Error(), http.StatusConflict)
		}
	}
}

func (s *service) forTenant(next func(http.ResponseWriter, *http.Request, *safeapply.Runner) error) http.HandlerFunc {
	return s.handle(func(w http.ResponseWriter, r *http.Request) error {
		user, _, _ := r.BasicAuth()
		runner, err := s.runner(r.PathValue("tenant"), user)
		if err != nil {
			return err
		}
		return next(w, r, runner)
	})
}

// runner is cheap, so each request makes its own.
func (s *service) runner(name, user string) (*safeapply.Runner, error) {
	tenant, known := s.Tenants[name]
	if !known {
		return nil, fmt.Errorf("tenant %q: %w", name, fs.ErrNotExist)
	}
	opts := s.options
	opts.BackendConfig = map[string]string{}
	maps.Copy(opts.BackendConfig, s.Backend)
	opts.BackendConfig["key"] = "tenants/" + name + ".tfstate"
	opts.VarValues = map[string]any{"replicas": tenant.Replicas, "tags": tenant.Tags}
	opts.Env = tenant.Credentials
	opts.CleanEnv = true // so Terraform gets none of the service's variables
	opts.Actor = user
	opts.Labels = map[string]string{"tenant": name}
	return s.newRunner(s.Stack, &opts)
}

func (s *service) planFile(r *http.Request) string {
	return filepath.Join(s.Plans, r.PathValue("tenant")+".tfplan")
}

func (s *service) plan(w http.ResponseWriter, r *http.Request, runner *safeapply.Runner) error {
	plan, err := runner.Plan(r.Context(), &safeapply.PlanOptions{Out: s.planFile(r), NoLock: true}) // a restart then strands no lock
	if err != nil {
		return err
	}
	diff, err := plan.Diff(r.Context())
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(map[string]string{"plan": plan.ID, "summary": plan.Summary.String(), "diff": diff})
}

// approve hands the plan to a supervisor, so the apply outlives both the request and the service.
func (s *service) approve(w http.ResponseWriter, r *http.Request, runner *safeapply.Runner) error {
	plan, err := safeapply.LoadPlan(s.planFile(r))
	if err != nil || plan.ID != r.PathValue("id") {
		return cmp.Or(err, fmt.Errorf("only the tenant's latest plan can be approved: %w", fs.ErrNotExist))
	}
	user, _, _ := r.BasicAuth()
	plan.SetApprover(user)
	run, err := runner.Start(r.Context(), plan)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(map[string]string{"run": run.ID()})
}

func follow(w http.ResponseWriter, r *http.Request, runner *safeapply.Runner) error {
	run, err := runner.Attach(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	for event, err := range run.Events(r.Context(), 0) {
		if err != nil {
			return err
		}
		if event.Message != "" {
			fmt.Fprintln(w, event.Message)
			_ = http.NewResponseController(w).Flush()
		}
	}
	_, err = run.Wait(r.Context())
	fmt.Fprintln(w, "Result:", cmp.Or[any](err, "success"))
	return nil
}

//go:embed fleet.html
var fleetHTML string

func (s *service) fleet(w http.ResponseWriter, r *http.Request) error {
	states, err := safeapply.States(r.Context(), s.options.Store)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return template.Must(template.New("").Parse(fleetHTML)).Execute(w, states)
}
