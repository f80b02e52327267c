package githubactions

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	// go-github puts these names into paths unescaped, so they are held to GitHub's own rules.
	repositoryName = lazy.MustCompile(`^([\w-]+)/([\w.-]+)$`)
	pagePath       = lazy.MustCompile(`^/([^/]+/[^/]+)/actions/runs/(\d{1,18})(?:/attempts/(\d{1,9}))?(?:/job/(\d{1,18}))?/?$`)
)

type repository struct{ owner, name string }

func (r repository) String() string { return r.owner + "/" + r.name }

func parseRepository(text string) (repository, bool) {
	m := repositoryName().FindStringSubmatch(text)
	if m == nil || strings.Trim(m[2], ".") == "" {
		return repository{}, false
	}
	return repository{m[1], m[2]}, true
}

// A reference names a workflow run and, unless they are 0, its attempt or job.
type reference struct {
	// server is compared with GitHub's replies, and never contacted.
	server            string
	repo              repository
	run, attempt, job int64
}

// parseURL returns nil for anything but the page of a run, an attempt or a job.
func parseURL(text string) *reference {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return nil
	}
	m := pagePath().FindStringSubmatch(u.Path)
	if m == nil {
		return nil
	}
	repo, ok := parseRepository(m[1])
	if !ok {
		return nil
	}
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // 0 for a part that is left out
		return n
	}
	return &reference{u.Scheme + "://" + u.Host, repo, number(m[2]), number(m[3]), number(m[4])}
}
