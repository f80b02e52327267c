package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/safeapply/safeapplytest"
)

// A site is all that outlasts the service.
type site struct {
	t     *testing.T
	tf    *safeapplytest.Terraform
	plans string
}

func newSite(t *testing.T) site {
	t.Parallel()
	s := site{t, safeapplytest.New(), t.TempDir()}
	t.Cleanup(s.tf.Close)
	return s
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) start() *service {
	started := &service{newRunner: s.tf.NewRunner, options: safeapply.Options{Store: s.tf.Store(), LockTimeout: safeapply.NoWait}}
	data, err := os.ReadFile("settings.example.json")
	s.check(err)
	s.check(json.Unmarshal(data, &started.settings))
	started.Plans = s.plans
	return started
}

func (s site) runner(tenant string) *safeapply.Runner {
	runner, err := s.start().runner(tenant, "test")
	s.check(err)
	return runner
}

// request starts the service anew, so each one comes after a restart.
func (s site) request(method, path string, status int, want ...string) string {
	s.t.Helper()
	r := httptest.NewRequestWithContext(s.t.Context(), method, path, nil)
	r.SetBasicAuth("dana", "choose-a-password")
	w := httptest.NewRecorder()
	s.start().routes().ServeHTTP(w, r)
	body := w.Body.String()
	if w.Code != status {
		s.t.Fatalf("%s %s: %d, want %d: %s", method, path, w.Code, status, body)
	}
	for _, part := range want {
		if !strings.Contains(body, part) {
			s.t.Errorf("%s %s: no %q in:\n%s", method, path, part, body)
		}
	}
	return body
}

func (s site) post(path, field string) string {
	s.t.Helper()
	var reply map[string]string
	s.check(json.Unmarshal([]byte(s.request("POST", path, http.StatusOK)), &reply))
	return reply[field]
}

func (s site) deploy(tenant string, wantInLog ...string) {
	s.t.Helper()
	base := "/tenants/" + tenant
	plan := s.post(base+"/plans", "plan")
	run := s.post(base+"/plans/"+plan+"/approve", "run")
	s.request("GET", base+"/runs/"+run+"/log", http.StatusOK, wantInLog...)
}

func TestEachTenantHasItsOwnStateAndVariables(t *testing.T) {
	s := newSite(t)
	for tenant, tags := range map[string]string{"acme": `{"greeting":"Hello, ${name}"}`, "globex": `{}`} {
		s.deploy(tenant, "1 added", "Result: success")
		runner := s.runner(tenant)
		if got := string(s.tf.State(runner).Variables()["tags"]); got != tags {
			t.Errorf("%s has tags %s", tenant, got)
		}
		trail, err := runner.Audit(t.Context())
		s.check(err)
		if len(trail) != 1 || trail[0].Apply.Approver != "dana" {
			t.Errorf("%s has the trail %+v", tenant, trail)
		}
	}
	s.request("GET", "/", http.StatusOK, "tenants/acme.tfstate", "tenants/globex.tfstate")
}

func TestTerraformGetsOnlyItsTenantsCredentials(t *testing.T) {
	service := newSite(t).start()
	service.newRunner = func(_ string, opts *safeapply.Options) (*safeapply.Runner, error) {
		if !opts.CleanEnv || len(opts.Env) != 1 || opts.Env["AWS_PROFILE"] != "globex" {
			t.Errorf("CleanEnv = %t, Env = %v", opts.CleanEnv, opts.Env)
		}
		return nil, nil
	}
	if _, err := service.runner("globex", "dana"); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheReviewedPlanIsAppliedAndOnlyOnce(t *testing.T) {
	s := newSite(t)
	replaced := s.post("/tenants/acme/plans", "plan")
	latest := s.post("/tenants/acme/plans", "plan")
	s.request("POST", "/tenants/acme/plans/"+replaced+"/approve", http.StatusNotFound, "latest plan")
	s.request("POST", "/tenants/globex/plans/"+latest+"/approve", http.StatusNotFound)
	for _, want := range []string{"Result: success", "Result: plan refused"} {
		run := s.post("/tenants/acme/plans/"+latest+"/approve", "run")
		s.request("GET", "/tenants/acme/runs/"+run+"/log", http.StatusOK, want)
	}
}

func TestAFailureAndALockAreReported(t *testing.T) {
	s := newSite(t)
	state := s.tf.State(s.runner("acme"))
	state.FailNextApply("quota exceeded")
	s.deploy("acme", "Result: terraform apply exited with code 1: quota exceeded")
	state.Lock("sam@laptop")
	s.deploy("acme", "sam@laptop", "Wait longer")
}

func TestTheFleetPageShowsAnIncidentAndEscapesText(t *testing.T) {
	s := newSite(t)
	s.tf.State(s.runner("acme")).CrashNextApply()
	s.deploy("acme", "its outcome is unknown")
	_, err := s.runner("globex").SetHold(t.Context(), safeapply.HoldRequest{By: "sam", Reason: "<script>alert(1)</script>"})
	s.check(err)
	s.request("GET", "/", http.StatusOK, "ended without saving its work", "&lt;script&gt;alert(1)")
}

func TestRequestsNeedAPasswordAndAKnownName(t *testing.T) {
	s := newSite(t)
	for user, password := range map[string]string{"dana": "wrong", "nobody": ""} {
		r := httptest.NewRequestWithContext(t.Context(), "GET", "/", nil)
		r.SetBasicAuth(user, password)
		w := httptest.NewRecorder()
		s.start().routes().ServeHTTP(w, r)
		if w.Code != http.StatusUnauthorized {
			t.Errorf("%s got %d", user, w.Code)
		}
	}
	s.request("POST", "/tenants/..%2Facme/plans", http.StatusNotFound)
	s.request("GET", "/tenants/acme/runs/unknown/log", http.StatusNotFound)
}
