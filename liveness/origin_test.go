package liveness_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/liveness"
)

func TestDetectOrigin(t *testing.T) {
	type env = map[string]string
	page := func(url string) liveness.Origin { return liveness.Origin{Job: &liveness.Job{URL: url}} }
	for name, c := range map[string]struct {
		env  env
		want liveness.Origin
	}{
		"laptop": {nil, liveness.Origin{}},
		"GitHub Actions": {
			env{
				"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": "https://github.example.com", "GITHUB_REPOSITORY": "acme/infra",
				"GITHUB_RUN_ID": "9000000001", "GITHUB_RUN_ATTEMPT": "2", "RUNNER_NAME": "runner-7", "RUNNER_ENVIRONMENT": "self-hosted",
			},
			liveness.Origin{Job: &liveness.Job{
				URL: "https://github.example.com/acme/infra/actions/runs/9000000001/attempts/2", System: liveness.GitHubActions,
				Server: "https://github.example.com", Project: "acme/infra", ID: 9000000001, Attempt: 2, Runner: "runner-7", RunnerEnvironment: "self-hosted",
			}},
		},
		"GitLab CI": {
			env{
				"GITLAB_CI": "true", "CI_SERVER_URL": "https://gitlab.example.com", "CI_PROJECT_ID": "42", "CI_JOB_ID": "81",
				"CI_JOB_URL": "https://gitlab.example.com/acme/infra/-/jobs/81", "CI_RUNNER_DESCRIPTION": "runner-7",
			},
			liveness.Origin{Job: &liveness.Job{
				URL: "https://gitlab.example.com/acme/infra/-/jobs/81", System: liveness.GitLabCI,
				Server: "https://gitlab.example.com", Project: "42", ID: 81, Runner: "runner-7",
			}},
		},
		"Buildkite": {env{"BUILDKITE_BUILD_URL": "https://ci.example.com/5", "BUILDKITE_JOB_ID": "a1"}, page("https://ci.example.com/5#a1")},
		"CircleCI":  {env{"CIRCLE_BUILD_URL": "https://ci.example.com/5"}, page("https://ci.example.com/5")},
		"Jenkins":   {env{"BUILD_URL": "https://ci.example.com/5"}, page("https://ci.example.com/5")},
		"own URL": {
			env{"BUILD_URL": "https://ci.example.com/5", "TFSAFE_ORIGIN_URL": "https://deploy.example.com/6"}, page("https://deploy.example.com/6"),
		},
		"password in a URL":  {env{"BUILD_URL": "https://bot:hunter2@ci.example.com/5"}, page("https://ci.example.com/5")},
		"not a web address":  {env{"BUILD_URL": "javascript://host/alert(1)"}, liveness.Origin{}},
		"pod without a name": {env{"TFSAFE_POD_NAMESPACE": "ci"}, liveness.Origin{}},
		"pod on AWS": {
			env{
				"TFSAFE_POD_NAMESPACE": "ci", "TFSAFE_POD_NAME": "apply-1", "TFSAFE_POD_UID": "uid-1", "TFSAFE_POD_CONTAINER": "main",
				"AWS_ROLE_SESSION_NAME": "deploy", "AWS_DEFAULT_REGION": "eu-west-1",
			},
			liveness.Origin{
				Pod:   &liveness.Pod{Namespace: "ci", Name: "apply-1", UID: "uid-1", Container: "main"},
				Cloud: &liveness.CloudSession{User: "deploy", Region: "eu-west-1"},
			},
		},
	} {
		got := liveness.DetectOrigin(func(name string) string { return c.env[name] })
		got.Instance = nil // the tests may run on one
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
