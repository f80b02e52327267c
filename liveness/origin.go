package liveness

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/redact"
)

// An Origin says where a run executes, so that people and probes can find it.
// Every part is optional, and none is secret.
//
// Probes trust it: when the job, container or instance named here is destroyed, they call the run
// [Dead]. So never name one that Terraform could outlive.
type Origin struct {
	Job      *Job          `json:"job,omitempty"`
	Pod      *Pod          `json:"pod,omitempty"`
	Cloud    *CloudSession `json:"cloud,omitempty"`
	Instance *Instance     `json:"instance,omitempty"`
}

// A CISystem is a CI service that has a probe.
type CISystem string

// The systems whose jobs [DetectOrigin] describes in full.
const (
	GitHubActions CISystem = "github-actions"
	GitLabCI      CISystem = "gitlab-ci"
)

// A Job is a CI job. Without a System, only its URL is known.
type Job struct {
	// URL is the page to open.
	URL    string   `json:"url"`
	System CISystem `json:"system,omitempty"`
	// Server is the service's web address, such as https://github.com.
	Server string `json:"server,omitempty"`
	// Project is owner/repository on GitHub, and the project's ID on GitLab.
	Project string `json:"project,omitempty"`
	// ID is the job's ID on GitLab. GitHub does not tell a job its ID, so there
	// it is the workflow run's, which Attempt and Runner narrow to one job.
	ID      int64  `json:"id,omitempty"`
	Attempt int64  `json:"attempt,omitempty"`
	Runner  string `json:"runner,omitempty"`
	// RunnerEnvironment is GitHub's "github-hosted" or "self-hosted".
	RunnerEnvironment string `json:"runner_environment,omitempty"`
}

// A Pod is a container in a Kubernetes pod.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID tells this pod from a later one of the same name.
	UID string `json:"uid,omitempty"`
	// Container may be empty if the pod has only one.
	Container string `json:"container,omitempty"`
}

// An Instance is an EC2 instance.
type Instance struct {
	ID string `json:"id"`
	// Region and Account are empty if the metadata service was not asked, or did not answer.
	Region  string `json:"region,omitempty"`
	Account string `json:"account,omitempty"`
}

// A CloudSession is the identity under which a run's providers call the cloud. Sessions
// are often shared, so it only says where in the cloud's audit log to look first. A run's
// calls are recognised by its [UserAgent].
type CloudSession struct {
	// User is the name that the trail shows: on AWS, the role session or IAM user.
	User   string `json:"user,omitempty"`
	Region string `json:"region,omitempty"`
}

// DetectOrigin reads the origin from an environment, such as os.Getenv. It
// makes no network call.
//
// The job comes from the variables of GitHub Actions, GitLab CI, Buildkite,
// CircleCI or Jenkins; TFSAFE_ORIGIN_URL supplies or replaces its URL. The pod
// comes from TFSAFE_POD_NAMESPACE, TFSAFE_POD_NAME, TFSAFE_POD_UID and
// TFSAFE_POD_CONTAINER, which the pod's spec must set. The cloud session comes
// from AWS_ROLE_SESSION_NAME, and AWS_REGION or AWS_DEFAULT_REGION. The
// instance's ID comes from the firmware, on Linux on EC2's Nitro system.
func DetectOrigin(getenv func(string) string) Origin {
	return Origin{Job: detectJob(getenv), Pod: detectPod(getenv), Cloud: detectCloud(getenv), Instance: detectInstance(assetTagFile)}
}

// UserAgent returns the tag that a run adds to its providers' requests.
func UserAgent(runID string) string { return "tfsafe-run/" + runID }

func detectJob(getenv func(string) string) *Job {
	var job Job
	switch {
	case getenv("GITHUB_ACTIONS") == "true" && getenv("GITHUB_RUN_ID") != "":
		job = gitHubJob(getenv)
	case getenv("GITLAB_CI") == "true":
		job = gitLabJob(getenv)
	case getenv("BUILDKITE_BUILD_URL") != "":
		job.URL = getenv("BUILDKITE_BUILD_URL")
		if id := getenv("BUILDKITE_JOB_ID"); id != "" {
			job.URL += "#" + id
		}
	default:
		job.URL = cmp.Or(getenv("CIRCLE_BUILD_URL"), getenv("BUILD_URL"), getenv("CI_JOB_URL"))
	}
	job.URL = cmp.Or(redact.Link(getenv("TFSAFE_ORIGIN_URL")), redact.Link(job.URL))
	return unlessZero(job)
}

func gitHubJob(getenv func(string) string) Job {
	job := Job{
		System:            GitHubActions,
		Server:            redact.Link(cmp.Or(getenv("GITHUB_SERVER_URL"), "https://github.com")),
		Project:           getenv("GITHUB_REPOSITORY"),
		ID:                number(getenv("GITHUB_RUN_ID")),
		Attempt:           number(getenv("GITHUB_RUN_ATTEMPT")),
		Runner:            getenv("RUNNER_NAME"),
		RunnerEnvironment: getenv("RUNNER_ENVIRONMENT"),
	}
	job.URL = job.Server + "/" + job.Project + "/actions/runs/" + getenv("GITHUB_RUN_ID")
	if job.Attempt > 0 {
		job.URL += "/attempts/" + getenv("GITHUB_RUN_ATTEMPT")
	}
	return job
}

func gitLabJob(getenv func(string) string) Job {
	return Job{
		URL:     getenv("CI_JOB_URL"),
		System:  GitLabCI,
		Server:  redact.Link(getenv("CI_SERVER_URL")),
		Project: getenv("CI_PROJECT_ID"),
		ID:      number(getenv("CI_JOB_ID")),
		Runner:  getenv("CI_RUNNER_DESCRIPTION"),
	}
}

func detectPod(getenv func(string) string) *Pod {
	pod := Pod{
		Namespace: getenv("TFSAFE_POD_NAMESPACE"),
		Name:      getenv("TFSAFE_POD_NAME"),
		UID:       getenv("TFSAFE_POD_UID"),
		Container: getenv("TFSAFE_POD_CONTAINER"),
	}
	if pod.Namespace == "" || pod.Name == "" {
		return nil
	}
	return &pod
}

func detectCloud(getenv func(string) string) *CloudSession {
	return unlessZero(CloudSession{
		User:   getenv("AWS_ROLE_SESSION_NAME"),
		Region: cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION")),
	})
}

// assetTagFile can be read by any user, and in a container too.
const assetTagFile = "/sys/devices/virtual/dmi/id/board_asset_tag"

var instanceID = regexp.MustCompile(`^i-[0-9a-f]{17}$`)

func detectInstance(file string) *Instance {
	tag, _ := os.ReadFile(file) // most machines have none
	id := strings.TrimSpace(string(tag))
	if !instanceID.MatchString(id) {
		return nil
	}
	return &Instance{ID: id}
}

// number returns 0 for anything but a number, and probes treat 0 as not recorded.
func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0
	}
	return n
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
