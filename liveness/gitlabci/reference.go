package gitlabci

import (
	"io/fs"
	"net/url"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	projectName = lazy.MustCompile(`^\w[\w./-]*$`)
	pagePath    = lazy.MustCompile(`^/(.+)/-/jobs/(\d{1,18})/?$`)
	// containerHost is how the Docker and Kubernetes executors name a job's host.
	// Jobs on different machines can share such a name.
	containerHost = lazy.MustCompile(`^runner-[\w-]*-project-(\d+)-concurrent-\d+`)
)

// A reference names a job.
type reference struct {
	// server is compared with GitLab's reply, and never contacted.
	server  string
	project string
	job     int64
	// recorded means that the holder's own run record names it.
	recorded bool
}

func isProject(text string) bool { return projectName().MatchString(text) && fs.ValidPath(text) }

// parseURL returns nil for anything but the page of a job. GitLab may be
// installed under a path, which server gives.
func parseURL(text string, server *url.URL) *reference {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return nil
	}
	path := u.Path
	if rest, ok := strings.CutPrefix(path, server.Path+"/"); ok {
		path = "/" + rest
	}
	m := pagePath().FindStringSubmatch(path)
	if m == nil || !isProject(m[1]) {
		return nil
	}
	id, _ := strconv.ParseInt(m[2], 10, 64) // 18 digits always fit
	return &reference{server: u.Scheme + "://" + u.Host, project: m[1], job: id}
}
