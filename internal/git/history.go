package git

import (
	"context"
	"slices"
	"strings"
	"time"
)

// An Answer is what part of a history can tell.
type Answer string

// The answers. Yes and No are proven.
const (
	Unknown Answer = "unknown"
	Yes     Answer = "yes"
	No      Answer = "no"
)

// Beyond these numbers of commits, a history is unknown and a copy is not looked for.
const (
	maxHistory        = "50000"
	maxCopyCandidates = 2000
)

// A History is what is known of the ancestors of two sources, ours and theirs:
// what a clone has, joined with the parents that each source recorded.
type History struct {
	ours, theirs Source
	clone        clone
	// parents has no entry for a commit whose parents are unknown.
	parents map[string][]string
	// listed are the commits that the clone has, newest first, and dates are theirs.
	listed []string
	dates  map[string]time.Time
	// descends is true if ours is known to contain theirs, in which case the rest is not read.
	descends bool
}

// ReadHistory reads what the clone that holds dir, if there is one, knows of two sources.
// It starts no process if ours is theirs or its child, one for a later descendant, and otherwise two.
func ReadHistory(ctx context.Context, dir string, ours, theirs Source) *History {
	h := &History{ours: ours, theirs: theirs, parents: map[string][]string{}, dates: map[string]time.Time{}}
	if !h.comparable() {
		return h
	}
	for _, s := range []Source{ours, theirs} {
		if s.Tree != "" { // the commit was read, so no parents means that it has none
			h.parents[s.Commit] = s.Parents
		}
	}
	h.descends = ours.Commit == theirs.Commit || slices.Contains(ours.Parents, theirs.Commit)
	c, _, found := findClone(realPath(dir))
	if h.descends || !found {
		return h
	}
	h.clone = c
	_, err := c.run(ctx, nil, "merge-base", "--is-ancestor", theirs.Commit, ours.Commit)
	h.descends = err == nil
	if !h.descends {
		h.list(ctx)
	}
	return h
}

func (h *History) comparable() bool {
	return fullID().MatchString(h.ours.Commit) && fullID().MatchString(h.theirs.Commit) && !h.ours.Terragrunt && !h.theirs.Terragrunt
}

func (h *History) list(ctx context.Context) {
	tips := slices.Concat([]string{h.ours.Commit, h.theirs.Commit}, h.ours.Parents, h.theirs.Parents)
	tips = slices.DeleteFunc(tips, func(id string) bool { return !fullID().MatchString(id) })
	args := []string{"rev-list", "--ignore-missing", "--timestamp", "--parents", "--max-count=" + maxHistory}
	out, err := h.clone.run(ctx, nil, slices.Concat(args, tips, []string{"--"})...)
	if err != nil {
		return
	}
	// Git lists the commits at which a shallow clone ends as if they had no parents.
	shallow := h.clone.readFile("shallow")
	for line := range strings.Lines(out) {
		fields := strings.Fields(line) // SECONDS COMMIT PARENT...
		if len(fields) < 2 {
			continue
		}
		id, parents := fields[1], fields[2:]
		h.listed = append(h.listed, id)
		h.dates[id] = parseSeconds(fields[0])
		if len(parents) > 0 || !strings.Contains(shallow, id) {
			h.parents[id] = parents
		}
	}
}

// ancestors returns the known ancestors of a commit, itself included. complete is false if there may be others.
// It does not pass through the commits in stop.
func (h *History) ancestors(commit string, stop map[string]bool) (found map[string]bool, complete bool) {
	found = map[string]bool{}
	complete = true
	for queue := []string{commit}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if found[id] || stop[id] {
			continue
		}
		found[id] = true
		parents, known := h.parents[id]
		complete = complete && known
		queue = append(queue, parents...)
	}
	return found, complete
}

// Contains reports whether ancestor is commit, or one of its ancestors.
func (h *History) Contains(commit, ancestor string) Answer {
	if !h.comparable() {
		return Unknown
	}
	if h.descends && commit == h.ours.Commit && ancestor == h.theirs.Commit {
		return Yes
	}
	if h.descends && commit == h.theirs.Commit && ancestor == h.ours.Commit {
		return No
	}
	// History has no cycles, so no path to a commit leads through its own ancestors.
	// That is how two children of one commit are told apart with nothing but their parents.
	older, _ := h.ancestors(ancestor, nil)
	delete(older, ancestor)
	found, complete := h.ancestors(commit, older)
	switch {
	case found[ancestor]:
		return Yes
	case complete:
		return No
	}
	return Unknown
}

// SameRepository reports whether the two sources are of one repository. A shared commit
// shows that for forks, mirrors and renamed repositories, and a shared remote for shallow clones.
// No is the one answer here that is not proven: two shallow forks may have nothing in common to see.
func (h *History) SameRepository() Answer {
	if h.descends || slices.ContainsFunc(h.ours.Remotes, func(r string) bool { return slices.Contains(h.theirs.Remotes, r) }) {
		return Yes
	}
	if h.comparable() {
		ours, complete := h.ancestors(h.ours.Commit, nil)
		theirs, _ := h.ancestors(h.theirs.Commit, nil)
		for id := range theirs {
			if ours[id] {
				return Yes
			}
		}
		if complete && h.theirs.Tree != "" {
			return No
		}
	}
	if len(h.ours.Remotes) > 0 && len(h.theirs.Remotes) > 0 {
		return No
	}
	return Unknown
}

// HasCopy reports whether ours has their work under another ID, as a squash or a rebase leaves it:
// a commit that changed the repository, or their root module's folder, to just what they have.
// It may start one process.
func (h *History) HasCopy(ctx context.Context) bool {
	theirs, complete := h.ancestors(h.theirs.Commit, nil)
	onlyOurs, _ := h.ancestors(h.ours.Commit, theirs)
	var before, after, want []string
	ask := func(id, folder, tree string) {
		before = append(before, treeName(h.parents[id][0], folder))
		after = append(after, treeName(id, folder))
		want = append(want, tree)
	}
	candidates := slices.DeleteFunc(slices.Clone(h.listed), func(id string) bool {
		// What a commit changed is known only if the clone has its parent too.
		return !onlyOurs[id] || len(h.parents[id]) == 0 || h.dates[h.parents[id][0]].IsZero()
	})
	for _, id := range candidates[:min(len(candidates), maxCopyCandidates)] {
		ask(id, ".", h.theirs.Tree)
		// Their work may lie outside the folder, and then a common ancestor left the folder as they have it.
		// Where their history is not all known, only its date sets a copy apart from that.
		if complete || !h.dates[id].Before(h.theirs.Committed) {
			ask(id, h.theirs.Path, h.theirs.PathTree)
		}
	}
	if len(want) == 0 {
		return false
	}
	out, err := h.clone.run(ctx, slices.Concat(before, after), "cat-file", "--batch-check=%(objectname)")
	trees := strings.Split(out, "\n")
	if err != nil || len(trees) < 2*len(want) {
		return false
	}
	for i, tree := range want {
		if trees[i] != tree && trees[len(want)+i] == tree {
			return true
		}
	}
	return false
}
