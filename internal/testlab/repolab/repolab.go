// Package repolab makes git repositories and clones for tests, with real git.
package repolab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A Repo is a checkout in a temporary directory.
type Repo struct {
	Dir string
	// Date is that of the last commit. Step is added to it for each new one, and may be zero or negative.
	Date time.Time
	Step time.Duration

	t testing.TB
}

// New makes an empty repository on the branch main. It skips the test if git is not installed.
func New(t testing.TB) *Repo {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	r := &Repo{Dir: t.TempDir(), Date: time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC), Step: time.Minute, t: t}
	r.Git("init", "--quiet", "--template=", "--initial-branch=main")
	return r
}

// Git runs git in the checkout, without the developer's settings, and returns its output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...)...)
	cmd.Dir = r.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		cmd.Env = append(cmd.Env, role+"_NAME=test", role+"_EMAIL=test@example.com", fmt.Sprintf("%s_DATE=@%d +0000", role, r.Date.Unix()))
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %v: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Path returns the full path of a name, given with slashes, in the checkout.
func (r *Repo) Path(name string) string { return filepath.Join(r.Dir, filepath.FromSlash(name)) }

// Write writes a file, and makes its directories.
func (r *Repo) Write(name, content string) {
	r.t.Helper()
	path := r.Path(name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		r.t.Fatal(err)
	}
}

// Commit commits every file, and returns the commit's ID.
func (r *Repo) Commit(message string) string {
	r.t.Helper()
	r.Git("add", "--all")
	return r.Make("commit", "--quiet", "--allow-empty", "--message", message)
}

// Make runs a git command that makes commits, such as merge, revert or rebase, at the next date. It returns the new HEAD.
func (r *Repo) Make(args ...string) string {
	r.t.Helper()
	r.Date = r.Date.Add(r.Step)
	r.Git(args...)
	return r.Git("rev-parse", "HEAD")
}

// URL is the repository's address as a remote. Git makes no shallow or partial clone of a plain path.
func (r *Repo) URL() string { return "file://" + filepath.ToSlash(r.Dir) }

// Clone checks out one commit in a new directory, as a CI job does. With a depth
// of 0 the clone has the whole history of that commit and of every branch.
func (r *Repo) Clone(commit string, depth int) *Repo {
	r.t.Helper()
	c := New(r.t)
	c.Git("remote", "add", "origin", r.URL())
	what := "+refs/heads/*:refs/remotes/origin/*"
	if depth > 0 {
		what = fmt.Sprint("--depth=", depth)
	}
	c.Git("fetch", "--quiet", "origin", commit, what)
	c.Git("checkout", "--quiet", "--detach", commit)
	return c
}
