package liveness

// An Origin says where a run executes, so that people and probes can find it.
// Every part is optional.
type Origin struct {
	Job   *Job          `json:"job,omitempty"`
	Pod   *Pod          `json:"pod,omitempty"`
	Cloud *CloudSession `json:"cloud,omitempty"`
}

// A Job is a CI job.
type Job struct {
	// URL is the page to open.
	URL string `json:"url"`
}

// A Pod is a container in a Kubernetes pod.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// A CloudSession is the identity under which a run's providers call the cloud.
type CloudSession struct {
	User string `json:"user,omitempty"`
}

// DetectOrigin reads the origin from an environment, such as os.Getenv.
func DetectOrigin(getenv func(string) string) Origin {
	var origin Origin
	if url := getenv("CI_JOB_URL"); url != "" {
		origin.Job = &Job{URL: url}
	}
	return origin
}

// UserAgent returns the tag that a run adds to its providers' requests.
func UserAgent(runID string) string { return "tfsafe-run/" + runID }
