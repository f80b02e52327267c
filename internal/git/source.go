package git

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// A Source is where a root module came from. It is stored in manifests and records, so
// that it can be compared in another clone or in none. Any field may be empty.
type Source struct {
	Commit string `json:"commit,omitempty"`
	// Uncommitted is a file that differed from the commit, if any did.
	Uncommitted string   `json:"uncommitted,omitempty"`
	Parents     []string `json:"parents,omitempty"`
	// Committed is the committer's date.
	Committed time.Time `json:"committed,omitzero"`
	// Tree and PathTree are the IDs of the commit's files: of all, and of those under Path.
	Tree     string `json:"tree,omitempty"`
	PathTree string `json:"path_tree,omitempty"`
	// Terragrunt is true if Commit is of a module that Terragrunt cloned. Such a commit is
	// a pinned version, and says nothing of the order of deployments.
	Terragrunt bool `json:"terragrunt,omitempty"`

	// Path is the root module's place in its repository, which is "." at the top, and Folder
	// is its directory's name. In Terragrunt's cache, these and Remotes describe the unit.
	Path   string `json:"path,omitempty"`
	Folder string `json:"folder,omitempty"`
	// Remotes are digests of the names that the repository has on its remotes.
	Remotes []string `json:"remotes,omitempty"`
}

// Describe returns the source of the root module in dir, with at most two git processes.
// If commit is not empty, the caller vouches that dir holds exactly that commit.
func Describe(ctx context.Context, dir, commit string) Source {
	dir = realPath(dir)
	unit, _, _ := strings.Cut(dir, terragruntCache)
	s := Source{Folder: filepath.Base(unit)}
	s.Commit, _ = ParseID(commit)
	if c, inside, found := findClone(unit); found {
		s.Path = inside
		s.Remotes = remotesIn(c.readFile("config"))
	}
	c, inside, found := findClone(dir)
	if !found {
		return s
	}
	if commit == "" {
		s.Commit, s.Uncommitted = c.status(ctx, inside)
	}
	s.Terragrunt = c.isTerragrunts()
	if shortID().MatchString(s.Commit) && !s.Terragrunt {
		c.readCommit(ctx, &s)
	}
	return s
}

const terragruntCache = string(filepath.Separator) + ".terragrunt-cache" + string(filepath.Separator)

// isTerragrunts also knows a cache that was put elsewhere, by the file that Terragrunt leaves in each download.
func (c clone) isTerragrunts() bool {
	_, err := os.Lstat(filepath.Join(string(c), ".terragrunt-source-version"))
	return err == nil || strings.Contains(string(c), terragruntCache)
}

func (c clone) status(ctx context.Context, dir string) (commit, uncommitted string) {
	out, err := c.run(ctx, nil, "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=normal")
	if err != nil {
		return "", ""
	}
	return parseStatus(out, dir)
}

var configurationFile = lazy.MustCompile(`\.(tf|tofu)(\.json)?$`)

// parseStatus counts a tracked file anywhere, since it may be in a module. A job
// leaves untracked files about, so only configuration counts, and dir as a whole.
func parseStatus(status, dir string) (commit, uncommitted string) {
	for entry := range strings.SplitSeq(status, "\x00") {
		kind, rest, _ := strings.Cut(entry, " ")
		switch kind {
		case "#":
			if id, ok := strings.CutPrefix(rest, "branch.oid "); ok && fullID().MatchString(id) {
				commit = id
			}
		case "?":
			if configurationFile().MatchString(rest) || strings.HasPrefix(dir+"/", rest) && strings.HasSuffix(rest, "/") {
				uncommitted = rest
			}
		case "1", "u":
			fields := strings.SplitN(rest, " ", map[string]int{"1": 8, "u": 10}[kind])
			if file := fields[len(fields)-1]; !isTerraformsOwn(path.Base(file)) {
				uncommitted = file
			}
		}
	}
	if commit == "" {
		return "", ""
	}
	return commit, uncommitted
}

// isTerraformsOwn is true of the files that Terraform rewrites itself. A plan is bound to them already.
func isTerraformsOwn(name string) bool {
	return name == ".terraform.lock.hcl" || strings.HasPrefix(strings.TrimPrefix(name, "."), "terraform.tfstate")
}

// readCommit fills in what the object of s.Commit says. It reads the object
// itself, because a shallow clone hides its oldest commits' parents from `git log`.
func (c clone) readCommit(ctx context.Context, s *Source) {
	out, err := c.run(ctx, []string{s.Commit, treeName(s.Commit, s.Path)}, "cat-file", "--batch")
	id, kind, body, rest := cutObject(out)
	// A branch may be named like a short ID.
	if err != nil || kind != "commit" || !strings.HasPrefix(id, s.Commit) {
		return
	}
	s.Commit = id
	if id, kind, _, _ := cutObject(rest); kind == "tree" {
		s.PathTree = id
	}
	headers, _, _ := strings.Cut(body, "\n\n")
	for line := range strings.SplitSeq(headers, "\n") {
		name, value, _ := strings.Cut(line, " ")
		switch name {
		case "tree":
			s.Tree = value
		case "parent":
			s.Parents = append(s.Parents, value)
		case "committer": // NAME <EMAIL> SECONDS ZONE
			seconds, _, _ := strings.Cut(strings.TrimSpace(value[strings.LastIndex(value, ">")+1:]), " ")
			s.Committed = parseSeconds(seconds)
		}
	}
}

// cutObject takes the first object from the output of `git cat-file --batch`. A missing one has no kind.
func cutObject(out string) (id, kind, body, rest string) {
	header, rest, _ := strings.Cut(out, "\n")
	fields := strings.Fields(header)
	if len(fields) != 3 {
		return "", "", "", rest
	}
	size, err := strconv.Atoi(fields[2])
	if err != nil || size >= len(rest) {
		return "", "", "", rest
	}
	return fields[0], fields[1], rest[:size], rest[size+1:]
}

// treeName is git's name for a folder in a commit. Names go to git one to a line,
// so a folder with a line break in its name is not found.
func treeName(commit, folder string) string {
	if folder == "." {
		folder = ""
	}
	return commit + ":" + strings.ReplaceAll(folder, "\n", "?")
}

// parseSeconds returns the zero time for a date that JSON could not hold.
func parseSeconds(text string) time.Time {
	const year10000 = 253402300800
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < 0 || seconds >= year10000 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}
