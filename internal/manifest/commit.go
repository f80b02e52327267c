package manifest

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// A Revision is what was checked out when a plan was made. Nothing rests on it
// without [Policy.ExpectCommit], so a release that does not know it may ignore it.
type Revision struct {
	Commit string `json:"commit,omitempty"`
	// Uncommitted is a file that differed from the commit, if any did.
	Uncommitted string `json:"uncommitted,omitempty"`
}

var (
	commitID          = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	configurationFile = regexp.MustCompile(`\.(tf|tofu)(\.json)?$`)
)

func normalCommit(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// RevisionOf asks git, unless the caller has said. Without an answer there is no commit.
func RevisionOf(ctx context.Context, dir, given string) Revision {
	if given != "" {
		return Revision{Commit: normalCommit(given)}
	}
	dir = ResolvePath(dir, ".")
	top, found := tfconfig.Checkout(dir)
	inside, err := filepath.Rel(top, dir)
	if !found || err != nil {
		return Revision{}
	}
	git := exec.CommandContext(ctx, "git", "--no-optional-locks", "-c", "core.fsmonitor=false",
		"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=normal")
	git.Dir = top
	// A git hook sets these, for a repository that may not be this one.
	git.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	status, err := git.Output()
	if err != nil {
		return Revision{}
	}
	return parseGitStatus(string(status), filepath.ToSlash(inside))
}

// parseGitStatus counts a tracked file anywhere, since it may be in a module. A job
// leaves untracked files about, so only configuration counts, and dir as a whole.
func parseGitStatus(status, dir string) (r Revision) {
	for entry := range strings.SplitSeq(status, "\x00") {
		switch kind, rest, _ := strings.Cut(entry, " "); kind {
		case "#":
			if id, ok := strings.CutPrefix(rest, "branch.oid "); ok && commitID.MatchString(id) {
				r.Commit = id
			}
		case "?":
			if configurationFile.MatchString(rest) || strings.HasPrefix(dir+"/", rest) && strings.HasSuffix(rest, "/") {
				r.Uncommitted = rest
			}
		case "1", "u":
			fields := strings.SplitN(rest, " ", map[string]int{"1": 8, "u": 10}[kind])
			// Terraform rewrites these two itself, and the plan is bound to both already.
			if file := fields[len(fields)-1]; path.Base(file) != ".terraform.lock.hcl" && !isLocalState(path.Base(file)) {
				r.Uncommitted = file
			}
		}
	}
	if r.Commit == "" {
		return Revision{}
	}
	return r
}
