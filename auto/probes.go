package auto

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/liveness"
)

// Probes choose the services that are asked about a lock's holder. The process and
// heartbeat probes are always asked. Any setting of a probe turns that probe on. See
// docs/locks.md.
//
// Tokens and endpoints come only from the environment. No setting, lock or run
// record can send a token to another server.
type Probes struct {
	// CloudTrail looks for the holder's calls in AWS.
	CloudTrail bool
	// CloudTrailRegions default to the configured region.
	CloudTrailRegions []string
	// CloudTrailUser is the IAM user or role session of a holder that tfsafe did not start.
	CloudTrailUser string
	// CloudTrailWindow is how long an event counts as a sign of life. The default is 20 minutes.
	CloudTrailWindow time.Duration

	// GitHub asks GitHub Actions, with GH_TOKEN or GITHUB_TOKEN, at GITHUB_API_URL.
	GitHub bool
	// GitHubRepositories are searched for a job on the lock's host. The default is GITHUB_REPOSITORY.
	GitHubRepositories []string

	// GitLab asks GitLab CI, with GITLAB_TOKEN, at GITLAB_HOST or CI_SERVER_URL.
	GitLab bool
	// GitLabProjects are searched for a job on the lock's host. The default is CI_PROJECT_ID.
	GitLabProjects []string

	// JobURL is the GitHub Actions or GitLab CI job that is believed to hold the lock.
	JobURL string

	// Kubernetes asks the cluster that kubectl would use.
	Kubernetes bool
	// KubernetesNamespaces are searched for a pod named like the lock's host. The default is the current one.
	KubernetesNamespaces []string

	// EC2 asks whether the instance that a run recorded is terminated.
	EC2 bool

	// Commands are programs to run as probes: see [liveness.CommandProbe].
	Commands []string
}

// Off returns the names of the probes that ask a service and are not turned on.
func (p *Probes) Off() (names []string) {
	for _, r := range p.remotes() {
		if !r.on {
			names = append(names, r.name)
		}
	}
	return names
}

// A remote is a probe that asks a service.
type remote struct {
	name string
	on   bool
	open func(ctx context.Context, w *Wiring, getenv access.Environment) (liveness.Probe, error)
}

func (p *Probes) remotes() []remote {
	return []remote{
		{"cloudtrail", p.CloudTrail || len(p.CloudTrailRegions) > 0 || p.CloudTrailUser != "" || p.CloudTrailWindow != 0, p.openCloudTrail},
		{"github", p.GitHub || len(p.GitHubRepositories) > 0 || p.jobOn(liveness.GitHubActions) != "", p.openGitHub},
		{"gitlab", p.GitLab || len(p.GitLabProjects) > 0 || p.jobOn(liveness.GitLabCI) != "", p.openGitLab},
		{"kubernetes", p.Kubernetes || len(p.KubernetesNamespaces) > 0, p.openKubernetes},
		{"ec2", p.EC2, openEC2},
	}
}

// addTo checks the probes' settings, and asks no service about a holder.
func (p *Probes) addTo(ctx context.Context, w *Wiring, getenv access.Environment) error {
	if p.JobURL != "" && systemOf(p.JobURL) == "" {
		return &SettingError{
			Source:    "the job's URL",
			Err:       errors.New("it must be the page of a GitHub Actions job or run, or of a GitLab CI job; for other systems, ask a program"),
			Suggested: "probe_command",
		}
	}
	detectsOrigin := w.Options.Origin == nil
	probes := slices.Clone(w.Options.Probes)
	for _, r := range p.remotes() {
		if !r.on {
			continue
		}
		probe, err := r.open(ctx, w, getenv)
		if errors.Is(err, errNoRegion) {
			return &SettingError{Source: "the " + r.name + " probe", Err: err, Suggested: "cloudtrail_region"}
		}
		if err != nil {
			err = fmt.Errorf("%w. Fix that, or turn this probe off, which overrules %s", err, fileName)
			return &SettingError{Source: "the " + r.name + " probe", Err: err, Suggested: "probe_" + r.name + "=false"}
		}
		probes = append(probes, probe)
	}
	for _, program := range p.Commands {
		if _, err := exec.LookPath(program); err != nil {
			return settingErrorf("a probe command", "it must be one program, without arguments: %w", err)
		}
		probes = append(probes, liveness.CommandProbe(program))
	}
	w.Options.Probes = probes
	if detectsOrigin {
		recordInstance(ctx, w, getenv)
	}
	return nil
}
