package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/repolab"
)

// A commit is one of the history that every schedule shares:
//
//	base ── first ── second ── third ── merge
//	          └───── branch ───────────┘
type commit string

const (
	base   commit = "base"
	first  commit = "first"
	second commit = "second"
	third  commit = "third"
	branch commit = "branch"
	merge  commit = "merge"
)

// commits are oldest first. Each letter of keys is an object that the commit declares.
var commits = []struct {
	name    commit
	parents []commit
	keys    string
}{
	{base, nil, "ao"},
	{first, []commit{base}, "aobx"},
	{second, []commit{first}, "abcxy"},
	{third, []commit{second}, "acdpyz"},
	{branch, []commit{first}, "aobexw"},
	{merge, []commit{third, branch}, "aobcdepwxyz"},
}

func (c commit) keys() (keys []string) {
	for _, each := range commits {
		if each.name == c {
			for _, key := range each.keys {
				keys = append(keys, string(key))
			}
		}
	}
	return keys
}

func (c commit) declares(key string) bool { return slices.Contains(c.keys(), key) }

// contains is true of the commit itself, and of its ancestors.
func (c commit) contains(other commit) bool {
	for _, each := range commits {
		if each.name == c && slices.ContainsFunc(each.parents, func(parent commit) bool { return parent.contains(other) }) {
			return true
		}
	}
	return c == other
}

// A repository has the commits, in real git.
type repository struct {
	*repolab.Repo
	ids map[commit]string
}

func newRepository(t *testing.T) *repository {
	r := &repository{repolab.New(t), map[commit]string{}}
	provider, _ := testlab.Mirrored(t, "lab")
	r.Write("main.tf", provider+resources)
	r.Write(".gitignore", "backend.tf\n.terraform*\n*.tfstate\n")
	for _, c := range commits {
		keys, _ := json.Marshal(c.name.keys()) // strings always encode
		r.Write("keys.tf", fmt.Sprintf("locals {\n  keys = %s\n}\n", keys))
		r.Git("add", "--all")
		args := []string{"commit-tree", "-m", string(c.name), r.Git("write-tree")}
		for _, parent := range c.parents {
			args = append(args, "-p", r.ids[parent])
		}
		r.Date = r.Date.Add(r.Step)
		r.ids[c.name] = r.Git(args...)
		r.Git("branch", string(c.name), r.ids[c.name])
	}
	return r
}

// named returns the commit with this ID, or "".
func (r *repository) named(id string) commit {
	for name, each := range r.ids {
		if each == id {
			return name
		}
	}
	return ""
}
