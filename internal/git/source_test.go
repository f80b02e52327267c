package git

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/testlab/repolab"
)

func TestASourceIsItsCommitOnlyIfNothingIsUncommitted(t *testing.T) {
	t.Parallel()
	r := repolab.New(t)
	want := func(dir, commit, uncommitted string) {
		t.Helper()
		if got := Describe(t.Context(), r.Path(dir), ""); got.Commit != commit || got.Uncommitted != uncommitted {
			t.Errorf("%s is at %q with %q uncommitted, want %q with %q", dir, got.Commit, got.Uncommitted, commit, uncommitted)
		}
	}
	for _, name := range []string{"app/main.tf", "app/.terraform.lock.hcl", "app/terraform.tfstate", "modules/a b/script.sh"} {
		r.Write(name, "")
	}
	want("app", "", "")
	head := r.Commit("first")

	r.Write("app/pr.tfplan", "")
	r.Write("app/.terraform/modules/m/main.tf", "")
	r.Write("app/.terraform.lock.hcl", "another platform's hash")
	r.Write("app/terraform.tfstate", "{}")
	want("app", head, "")

	r.Write("new/main.tf", "")
	want("new", head, "new/")
	r.Write("modules/a b/script.sh", "edited")
	want("app", head, "modules/a b/script.sh")
	r.Git("checkout", ".")
	r.Write("app/extra.tf", "")
	want("app", head, "app/extra.tf")
}

func TestEveryKindOfCloneDescribesACommitAlike(t *testing.T) {
	t.Parallel()
	r := repolab.New(t)
	r.Write("envs/a b/main.tf", "")
	first := r.Commit("first")
	r.Git("checkout", "-b", "side")
	side := r.Commit("side")
	r.Git("checkout", "main")
	merge := r.Make("merge", "--no-ff", "side", "--message", "merge\n\nparent "+strings.Repeat("0", 40))

	full := r.Clone(merge, 0)
	worktree := filepath.Join(t.TempDir(), "worktree")
	full.Git("worktree", "add", "--detach", worktree)
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(full.Dir, link); err != nil {
		t.Fatal(err)
	}
	want := Source{
		Commit: merge, Parents: []string{first, side}, Committed: r.Date,
		Tree: r.Git("rev-parse", "HEAD:"), PathTree: r.Git("rev-parse", "HEAD:envs/a b"),
		Path: "envs/a b", Folder: "a b", Remotes: remotesIn("[remote \"origin\"]\nurl = " + r.URL()),
	}
	for name, top := range map[string]string{"full": full.Dir, "shallow": r.Clone(merge, 1).Dir, "worktree": worktree, "link": link} {
		if diff := cmp.Diff(want, Describe(t.Context(), filepath.Join(top, "envs", "a b"), "")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestACommitThatTheCallerNamesIsTakenOnTrust(t *testing.T) {
	t.Parallel()
	r := repolab.New(t)
	first := r.Commit("first")
	second := r.Commit("second")
	r.Git("branch", "abcdef0")
	r.Write("extra.tf", "")
	got := Describe(t.Context(), r.Dir, " "+strings.ToUpper(second[:9])+"\r\n")
	if got.Commit != second || got.Uncommitted != "" || !slices.Equal(got.Parents, []string{first}) {
		t.Errorf("got %+v, want commit %s after %s", got, second, first)
	}
	for _, given := range []string{"abcdef0", "main", "--all", "release 12"} {
		if got := Describe(t.Context(), r.Dir, given); got.Commit != given || got.Tree != "" {
			t.Errorf("%q is no commit here, but got %+v", given, got)
		}
	}
}

func TestATreeWithNoGitHasOnlyItsFolder(t *testing.T) {
	t.Parallel()
	if diff := cmp.Diff(Source{Folder: "app"}, Describe(t.Context(), filepath.Join(t.TempDir(), "app"), "")); diff != "" {
		t.Error(diff)
	}
}

func TestAHooksVariablesNameNoOtherRepository(t *testing.T) {
	r, other := repolab.New(t), repolab.New(t)
	head := r.Commit("ours")
	other.Commit("theirs")
	t.Setenv("GIT_DIR", other.Path(".git"))
	t.Setenv("GIT_OBJECT_DIRECTORY", other.Path(".git/objects"))
	if got := Describe(t.Context(), r.Dir, ""); got.Commit != head || got.Tree == "" {
		t.Errorf("got %+v, want commit %s", got, head)
	}
}

func TestInTerragruntsCacheTheRootModuleIsTheUnit(t *testing.T) {
	t.Parallel()
	live, module := repolab.New(t), repolab.New(t)
	live.Write("prod/db/terragrunt.hcl", "")
	liveHead := live.Commit("live")
	module.Write("db/main.tf", "")
	moduleHead := module.Commit("module")
	live.Git("clone", module.URL(), "prod/db/.terragrunt-cache/a/b")
	live.Write("prod/db/.terragrunt-cache/a/copied/main.tf", "")

	got := Describe(t.Context(), live.Path("prod/db/.terragrunt-cache/a/b/db"), "")
	if diff := cmp.Diff(Source{Commit: moduleHead, Terragrunt: true, Path: "prod/db", Folder: "db"}, got); diff != "" {
		t.Errorf("a cloned module (-want +got):\n%s", diff)
	}
	got = Describe(t.Context(), live.Path("prod/db/.terragrunt-cache/a/copied"), "")
	if got.Commit != liveHead || got.Terragrunt || got.Path != "prod/db" {
		t.Errorf("a module that was copied from the same repository: got %+v", got)
	}
	module.Write(".terragrunt-source-version", "")
	if !Describe(t.Context(), module.Path("db"), "").Terragrunt {
		t.Error("a download outside .terragrunt-cache was not recognised")
	}
}

func TestARepositoryHasOneNameHoweverItIsReached(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"https://git.example.com/Acme/Infra":                       "acme/infra",
		"https://x-access-token:s3/cr@t@git.example.com/infra.git": "infra",
		"https://git.example.com/acme/infra.git/?token=a/b":        "acme/infra",
		"git@git.example.com:acme/infra.git":                       "acme/infra",
		"work:acme/infra":                                          "acme/infra",
		"ssh://git@ssh.example.com:443/acme/infra.git":             "acme/infra",
		"https://git.example.com/scm/acme/infra.git":               "acme/infra",
		"https://org@dev.example.com/org/acme/_git/infra":          "acme/infra",
		"git@ssh.dev.example.com:v3/org/acme/infra":                "acme/infra",
		"file:///srv/acme/infra/.git":                              "acme/infra",
		`C:\\repos\\acme\\infra`:                                   "acme/infra",
		"git@git.example.com:fork/infra.git":                       "fork/infra",
	} {
		if got := repositoryName(url); got != want {
			t.Errorf("%s is named %q, want %q", url, got, want)
		}
	}
}

func TestRemotesAreKeptOnlyAsDigests(t *testing.T) {
	t.Parallel()
	r := repolab.New(t)
	r.Git("remote", "add", "origin", "https://ci:hunter2;x@git.example.com/fork/infra.git")
	r.Git("remote", "add", "upstream", "git@git.example.com:acme/infra.git")
	r.Git("config", "submodule.m.url", "https://git.example.com/acme/modules.git")
	got := Describe(t.Context(), r.Dir, "")
	want := remotesIn("[remote \"a\"]\n\turl = host:acme/infra\n[remote \"b\"]\n\turl = host:fork/infra")
	stored, err := json.Marshal(got)
	if err != nil || len(want) != 2 || !slices.Equal(got.Remotes, want) || strings.Contains(string(stored), "hunter2") {
		t.Errorf("got %s, %v; want the remotes %s", stored, err, want)
	}
}
