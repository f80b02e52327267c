// Package git asks git where a root module comes from, and how two commits are related.
//
// It never fetches, and changes nothing in a checkout. Git may be missing, may refuse
// the directory, or may have only part of the history, so there are no errors here:
// what git cannot tell is left empty, or is [Unknown].
package git

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

var (
	shortID = lazy.MustCompile(`^[0-9a-f]{7,64}$`)
	// Only text that matches fullID is handed to git from a record. Any other could be an option, a range or a branch.
	fullID = lazy.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// ParseID returns text in lower case and without surrounding space, and reports
// whether that is a commit's ID or at least its first 7 digits.
func ParseID(text string) (id string, ok bool) {
	id = strings.ToLower(strings.TrimSpace(text))
	return id, shortID().MatchString(id)
}

// A clone is the top directory of a checkout.
type clone string

// findClone returns the clone that holds dir, and dir's path in it, with slashes.
func findClone(dir string) (c clone, inside string, found bool) {
	top, found := tfconfig.Checkout(dir)
	inside, err := filepath.Rel(top, dir)
	if !found || err != nil {
		return "", "", false
	}
	return clone(top), filepath.ToSlash(inside), true
}

// realPath makes dir absolute and follows its links, as far as it can.
func realPath(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return dir
}

// A git hook sets these, for a repository that may not be this one.
var hookVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}

// run runs git with the given lines as its input, and returns its output.
func (c clone) run(ctx context.Context, input []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "--no-replace-objects", "-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = string(c)
	cmd.WaitDelay = time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(hookVariables, name)
	})
	// A partial clone fetches any object that it lacks. Older releases of git know only the second way to stop that.
	cmd.Env = append(cmd.Env, "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none")
	if len(input) > 0 {
		cmd.Stdin = strings.NewReader(strings.Join(input, "\n") + "\n")
	}
	out, err := cmd.Output()
	return string(out), err
}

// readFile returns a file that all of a repository's worktrees share, or "" if there is none.
// Reading it saves a process. The layout is that of gitrepository-layout(5).
func (c clone) readFile(name string) string {
	dir := filepath.Join(string(c), ".git")
	if link, ok := strings.CutPrefix(readText(dir), "gitdir: "); ok {
		dir = resolve(string(c), link)
	}
	return readText(filepath.Join(resolve(dir, readText(filepath.Join(dir, "commondir"))), name))
}

func readText(path string) string {
	data, _ := os.ReadFile(path) // every file read here is optional
	return strings.TrimSpace(string(data))
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
