package git

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab/repolab"
)

// branched makes a - b - c - d on main, and x on a branch from a.
func branched(t *testing.T) (*repolab.Repo, map[string]Source) {
	t.Helper()
	r := repolab.New(t)
	sources := map[string]Source{}
	commit := func(name string) {
		r.Write("app/"+name+".tf", name)
		r.Commit(name)
		sources[name] = Describe(t.Context(), r.Path("app"), "")
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		commit(name)
	}
	r.Git("checkout", "-b", "side", sources["a"].Commit)
	commit("x")
	return r, sources
}

func TestAncestryIsProvenOrUnknown(t *testing.T) {
	t.Parallel()
	r, s := branched(t)
	dirs := []string{r.Dir, r.Clone(s["d"].Commit, 2).Dir, r.Clone(s["d"].Commit, 1).Dir, t.TempDir()}
	for _, c := range []struct {
		commit, ancestor string
		want             [4]Answer // in a full clone, in one of d and c, in one of d, and in none
	}{
		{"d", "d", [4]Answer{Yes, Yes, Yes, Yes}},
		{"d", "c", [4]Answer{Yes, Yes, Yes, Yes}},
		{"c", "d", [4]Answer{No, No, No, No}},
		{"x", "b", [4]Answer{No, No, No, No}},
		{"a", "d", [4]Answer{No, No, No, No}},
		{"d", "a", [4]Answer{Yes, Unknown, Unknown, Unknown}},
		{"d", "x", [4]Answer{No, Unknown, Unknown, Unknown}},
		{"b", "d", [4]Answer{No, Unknown, Unknown, Unknown}},
	} {
		commit, ancestor := s[c.commit], s[c.ancestor]
		for i, dir := range dirs {
			forward := ReadHistory(t.Context(), dir, commit, ancestor).Contains(commit.Commit, ancestor.Commit)
			backward := ReadHistory(t.Context(), dir, ancestor, commit).Contains(commit.Commit, ancestor.Commit)
			if forward != c.want[i] || backward != c.want[i] {
				t.Errorf("in clone %d, %s contains %s: got %s and %s, want %s", i, c.commit, c.ancestor, forward, backward, c.want[i])
			}
		}
	}
}

func TestRepositoriesAreOneByACommitOrARemote(t *testing.T) {
	t.Parallel()
	r, s := branched(t)
	other := repolab.New(t)
	other.Commit("another beginning")
	at := func(s Source, remotes ...string) Source {
		s.Remotes = remotes
		return s
	}
	none := t.TempDir()
	for name, c := range map[string]struct {
		dir          string
		ours, theirs Source
		want         Answer
	}{
		"a remote in common":       {none, at(s["x"], "fork", "acme"), at(s["d"], "acme"), Yes},
		"a fork with its history":  {r.Dir, at(s["x"], "fork"), at(s["d"], "acme"), Yes},
		"a fork with one parent":   {none, at(s["x"], "fork"), at(s["b"], "acme"), Yes},
		"no remote, with history":  {r.Dir, s["x"], s["d"], Yes},
		"no remote, no history":    {none, s["x"], s["d"], Unknown},
		"other remotes":            {none, at(s["x"], "fork"), at(s["d"], "acme"), No},
		"an unrelated, whole past": {other.Dir, Describe(t.Context(), other.Dir, ""), s["d"], No},
	} {
		if got := ReadHistory(t.Context(), c.dir, c.ours, c.theirs).SameRepository(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// traceGit returns a function that gives the git commands started since it was last called.
func traceGit(t *testing.T) func() []string {
	t.Helper()
	log := filepath.Join(t.TempDir(), "trace")
	t.Setenv("GIT_TRACE", log)
	return func() (commands []string) {
		for line := range strings.Lines(readText(log)) {
			if _, command, ok := strings.Cut(line, "trace: built-in: git "); ok {
				commands = append(commands, command)
			}
		}
		_ = os.Remove(log)
		return commands
	}
}

func TestFewProcessesAreStarted(t *testing.T) {
	r, s := branched(t)
	started := traceGit(t)
	Describe(t.Context(), r.Dir, "")
	if got := started(); len(got) != 2 {
		t.Errorf("describing a source ran %q, want 2 commands", got)
	}
	for deployed, want := range map[string]int{"d": 0, "c": 0, "a": 1, "x": 2} {
		ReadHistory(t.Context(), r.Dir, s["d"], s[deployed])
		if got := started(); len(got) != want {
			t.Errorf("comparing d with %s ran %q, want %d commands", deployed, got, want)
		}
	}
}

func TestTextFromARecordIsNoArgumentOfGits(t *testing.T) {
	r, s := branched(t)
	started := traceGit(t)
	for _, text := range []string{"--all", "main", "HEAD~1", s["a"].Commit + "..main", s["a"].Commit + "\n"} {
		h := ReadHistory(t.Context(), r.Dir, s["d"], Source{Commit: text})
		if got := h.Contains(s["d"].Commit, text); got != Unknown || h.HasCopy(t.Context()) {
			t.Errorf("%q as a commit: got %s", text, got)
		}
		if got := started(); len(got) > 0 {
			t.Errorf("%q as a commit ran %q", text, got)
		}
		theirs := s["x"]
		theirs.Parents = []string{text}
		ReadHistory(t.Context(), r.Dir, s["d"], theirs)
		if got := started(); len(got) != 2 || strings.Contains(got[1], text) {
			t.Errorf("%q as a parent ran %q", text, got)
		}
	}
}

func TestAPartialCloneFetchesNothing(t *testing.T) {
	t.Parallel()
	r, s := branched(t)
	r.Git("config", "uploadpack.allowFilter", "true")
	r.Git("config", "uploadpack.allowAnySHA1InWant", "true")
	for _, filter := range []string{"blob:none", "tree:0"} {
		partial := repolab.New(t)
		partial.Git("clone", "--filter="+filter, "--single-branch", "--branch=main", r.URL(), "clone")
		objects := partial.Git("-C", "clone", "count-objects", "-v")

		dir := partial.Path("clone/app")
		ours := Describe(t.Context(), dir, "")
		h := ReadHistory(t.Context(), dir, ours, s["x"])
		if got := h.Contains(ours.Commit, s["x"].Commit); ours.PathTree != s["d"].PathTree || got != No || h.HasCopy(t.Context()) {
			t.Errorf("with %s, %+v contains x: got %s, want no", filter, ours, got)
		}
		if after := partial.Git("-C", "clone", "count-objects", "-v"); after != objects {
			t.Errorf("with %s, the clone had\n%s\nand now has\n%s", filter, objects, after)
		}
	}
}
