package deployed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/testlab/repolab"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A world is a repository and a state, whose CI jobs each get a fresh clone. Git is
// real. In place of Terraform, each NAME.tf file in a root module is one resource.
type world struct {
	*repolab.Repo
	t     *testing.T
	depth int

	record    Record
	resources []string
	serial    uint64
	runs      int
}

// A job is one run. By default it applies all of the folder app, and succeeds.
type job struct {
	commit, folder string
	// dir is a root module to use in place of a fresh clone's.
	dir                         string
	target, rollbackFrom        string
	destroy, refreshOnly, fails bool
}

const passes Reason = ""

func (w *world) add(names ...string) string {
	for _, name := range names {
		w.Write("app/"+name+".tf", name)
	}
	return w.Commit(fmt.Sprint("add ", names))
}

func (w *world) remove(name string) string {
	w.Git("rm", "app/"+name+".tf")
	return w.Commit("remove " + name)
}

// note makes a commit that changes no resource.
func (w *world) note(text string) string {
	w.Write(text+".md", text)
	return w.Commit(text)
}

func (w *world) branch(name, from string) { w.Git("checkout", "-B", name, from) }

// squash merges the branch pr as one commit, and deletes it.
func (w *world) squash() string {
	w.Git("checkout", "main")
	w.Git("merge", "--squash", "pr")
	w.Git("branch", "-D", "pr")
	return w.Commit("squash")
}

// testMerge makes the commit that CI checks out for a pull request. No branch has it.
func (w *world) testMerge(branch string) string {
	w.Git("checkout", "--detach", "main")
	merge := w.Make("merge", "--no-ff", branch, "--message", "test merge")
	w.Git("update-ref", "refs/pull/1/merge", merge)
	w.Git("checkout", branch)
	return merge
}

// ifFull is for a refusal that a clone of depth 1 cannot know of.
func (w *world) ifFull(reason Reason) Reason {
	if w.depth == 0 {
		return reason
	}
	return passes
}

// unlessBackdated is for a commit that a clone of depth 1 can judge only by its date. If that is
// before both the deployed commit's and its apply's, nothing there can tell that it is newer.
func (w *world) unlessBackdated(reason Reason) Reason {
	if w.depth == 1 && w.Step < 0 {
		return OlderCommit
	}
	return reason
}

func (w *world) live() State {
	return State{Lineage: "one", Serial: w.serial, Resources: len(w.resources)}
}

func (w *world) plan(j job) (plan Plan, result []string) {
	files, err := filepath.Glob(filepath.Join(j.dir, "*.tf"))
	if err != nil || len(files) == 0 {
		w.t.Fatalf("%s has no configuration: %v", j.dir, err)
	}
	wanted := map[string]bool{}
	for _, name := range w.resources {
		wanted[name] = false
	}
	for _, file := range files {
		wanted[strings.TrimSuffix(filepath.Base(file), ".tf")] = !j.destroy
	}
	plan = Plan{Source: viaJSON(w.t, git.Describe(w.t.Context(), j.dir, "")), Targeted: j.target != "", Destroy: j.destroy, RefreshOnly: j.refreshOnly}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		exists := slices.Contains(w.resources, name)
		if exists != wanted[name] && !j.refreshOnly && (j.target == "" || j.target == name) {
			exists = !exists
			action := tfmsg.Delete
			if exists {
				action = tfmsg.Create
			}
			plan.Changes = append(plan.Changes, outcome.Change{Address: name, Action: action})
		}
		if exists {
			result = append(result, name)
		}
	}
	plan.HasChanges = len(plan.Changes) > 0 || j.refreshOnly
	return plan, result
}

func viaJSON[T any](t *testing.T, value T) (decoded T) {
	t.Helper()
	data, err := json.Marshal(value)
	if err := errors.Join(err, json.Unmarshal(data, &decoded)); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func (w *world) run(j job, want Reason) {
	w.t.Helper()
	if j.dir == "" {
		j.dir = w.Clone(j.commit, w.depth).Path(cmp.Or(j.folder, "app"))
	}
	plan, result := w.plan(j)
	if loss := w.record.Lost(w.live()); loss != nil {
		w.t.Fatal(loss.Reason())
	}
	d, err := w.record.Check(w.t.Context(), j.dir, plan, w.live(), j.rollbackFrom)
	refused := &RefusedError{}
	if err != nil && !errors.As(err, &refused) || refused.Reason != want {
		w.t.Fatalf("a plan of %v: got %q (%v), want %q", plan.Changes, refused.Reason, err, want)
	}
	if err != nil {
		return
	}
	w.runs++
	d = viaJSON(w.t, d)
	w.record = viaJSON(w.t, w.record.Started(d, fmt.Sprint("run-", w.runs), time.Now()))
	if plan.HasChanges {
		w.serial++
		if !j.fails {
			w.resources = result
		}
		w.record = w.record.Finished(d, !j.fails, new(w.live()))
	}
}

func (w *world) apply(commit string, want Reason) {
	w.t.Helper()
	w.run(job{commit: commit}, want)
}

func (w *world) wantDeployed(commit string) {
	w.t.Helper()
	if got := w.record.Last.Source.Commit; got != commit {
		w.t.Fatalf("%s is deployed, want %s", got, commit)
	}
}

// export copies a folder out of the repository, as into an image.
func (w *world) export(folder string) string {
	dir := filepath.Join(w.t.TempDir(), folder)
	if err := os.CopyFS(dir, os.DirFS(w.Path(folder))); err != nil {
		w.t.Fatal(err)
	}
	return dir
}

// Each history starts with the commit base on main, whose one resource, net, a bare Terraform has built.
var histories = map[string]func(w *world, base string){
	"merges in order, and a re-run after drift": func(w *world, _ string) {
		w.apply(w.add("db"), passes)
		next := w.remove("db")
		w.apply(next, passes)
		w.resources = []string{"made-by-hand"}
		w.serial++
		w.apply(next, passes)
	},
	"a revert": func(w *world, _ string) {
		w.apply(w.add("db"), passes)
		w.apply(w.Make("revert", "--no-edit", "HEAD"), passes)
	},
	"a squash merge that is applied, then reverted": func(w *world, base string) {
		w.branch("pr", base)
		w.add("db")
		w.apply(w.add("dns"), passes)
		w.apply(w.squash(), passes)
		w.apply(w.Make("revert", "--no-edit", "HEAD"), w.unlessBackdated(passes))
	},
	"a squash merge that is never applied, then reverted": func(w *world, base string) {
		w.note("elsewhere")
		w.branch("pr", base)
		w.apply(w.add("db"), passes)
		w.squash()
		w.apply(w.Make("revert", "--no-edit", "HEAD"), w.unlessBackdated(passes))
	},
	"a squash merge with more changes": func(w *world, base string) {
		w.branch("pr", base)
		w.apply(w.add("db"), passes)
		w.add("dns")
		w.apply(w.squash(), passes)
	},
	"a rebase": func(w *world, base string) {
		w.add("dns")
		w.branch("pr", base)
		w.apply(w.add("db"), passes)
		w.apply(w.Make("rebase", "main"), w.unlessBackdated(passes))
	},
	"a squash merge of commits from a clock that is a year fast": func(w *world, base string) {
		w.branch("pr", base)
		w.Date = time.Now().AddDate(1, 0, 0)
		w.add("db")
		w.apply(w.add("dns"), passes)
		w.record.Last.Time = time.Now().Add(-time.Hour)
		w.add("queue")
		w.Date = time.Now().Add(-10 * time.Minute)
		w.apply(w.squash(), passes)
	},
	"a pull request's test merges, then its real one": func(w *world, base string) {
		w.branch("pr", base)
		w.add("db", "typo")
		w.apply(w.testMerge("pr"), passes)
		w.apply(base, OlderCommit)
		w.remove("typo")
		w.apply(w.testMerge("pr"), w.unlessBackdated(passes))
		w.Date = w.Date.Add(time.Hour)
		w.Git("checkout", "main")
		merge := w.Make("merge", "--no-ff", "pr", "--message", "merge")
		w.apply(merge, passes)
		w.wantDeployed(merge)
	},
	"a renamed folder": func(w *world, _ string) {
		w.apply(w.add("db"), passes)
		w.Git("mv", "app", "service")
		w.run(job{commit: w.Commit("rename"), folder: "service"}, passes)
		w.Git("rm", "-r", "service")
		w.Write("service/other.tf", "")
		w.run(job{commit: w.Commit("rewrite"), folder: "service"}, passes)
	},
	"a teardown from main, and a reused preview key": func(w *world, base string) {
		w.branch("pr", base)
		w.apply(w.add("db"), passes)
		w.run(job{commit: base, target: "db", destroy: true}, OlderCommit)
		w.run(job{commit: base, destroy: true}, passes)
		w.Write("other/queue.tf", "")
		w.run(job{commit: w.Commit("other"), folder: "other"}, passes)
	},
	"a tree with no git": func(w *world, _ string) {
		w.apply(w.add("db"), passes)
		w.Git("rm", "-r", "app")
		w.add("other")
		w.run(job{dir: w.export("app")}, passes)
		w.Write("copy/queue.tf", "")
		w.run(job{dir: w.export("copy")}, OtherRoot)
		w.run(job{dir: w.export("copy"), rollbackFrom: "run-1"}, OtherRoot)
		w.run(job{dir: w.export("copy"), rollbackFrom: "run-2"}, passes)
	},
	"another repository": func(w *world, _ string) {
		w.apply(w.add("db"), passes)
		w.Repo = repolab.New(w.t)
		w.Date = w.Date.AddDate(-1, 0, 0)
		w.apply(w.add("queue"), OtherRoot)
		w.apply(w.add("net"), passes)
	},
	"Terragrunt's clone, pinned back to an older version": func(w *world, base string) {
		live := repolab.New(w.t)
		pin := func(unit, commit string) string {
			cache := unit + "/.terragrunt-cache/hash/" + commit
			live.Git("clone", "--quiet", fmt.Sprint("--depth=", max(w.depth, 2)), w.URL(), cache)
			live.Git("-C", cache, "checkout", commit)
			return live.Path(cache + "/app")
		}
		w.run(job{dir: pin("prod", w.add("db"))}, passes)
		w.run(job{dir: pin("prod", base)}, passes)
		w.add("queue")
		w.run(job{dir: pin("copy", w.remove("net"))}, OtherRoot)
	},
	"uncommitted changes, committed later": func(w *world, base string) {
		checkout := w.Clone(base, w.depth)
		checkout.Write("app/db.tf", "")
		w.run(job{dir: checkout.Path("app")}, passes)
		w.apply(w.add("database"), passes)
		w.run(job{dir: checkout.Path("app")}, OlderCommit)
	},
	"two merges in reverse, and a rollback": func(w *world, base string) {
		first := w.add("db")
		second := w.add("dns")
		w.apply(second, passes)
		w.apply(first, OlderCommit)
		w.run(job{commit: first, rollbackFrom: second[:7]}, passes)
		w.wantDeployed(first)
		w.run(job{commit: base, rollbackFrom: second}, OlderCommit)
		w.apply(second, passes)
	},
	"three merges in reverse, the first cloned before the others": func(w *world, _ string) {
		stale := w.Clone(w.add("db"), w.depth)
		w.add("dns")
		w.apply(w.add("queue"), passes)
		want := OlderCommit
		if w.Step <= 0 {
			want = w.ifFull(UndoesLastApply)
		}
		w.run(job{dir: stale.Path("app")}, want)
	},
	"three merges in reverse": func(w *world, _ string) {
		first := w.add("db")
		w.add("dns")
		w.apply(w.add("queue"), passes)
		want := OlderCommit
		if w.Step <= 0 {
			want = w.ifFull(OlderCommit)
		}
		w.apply(first, want)
	},
	"a branch that was not rebased": func(w *world, base string) {
		w.apply(w.add("db"), passes)
		w.branch("pr", base)
		w.apply(w.add("dns"), UndoesLastApply)
		w.apply(w.add("queue"), w.unlessBackdated(w.ifFull(UndoesLastApply)))
	},
	"a branch that was not rebased, where the deployed work is outside the root module": func(w *world, base string) {
		w.Write("modules/db.tf", "")
		deployed := w.Clone(w.Commit("a module's new resource"), w.depth)
		deployed.Write("app/db.tf", "") // stands for the module's resource
		w.run(job{dir: deployed.Path("app")}, passes)
		w.branch("pr", base)
		w.apply(w.note("docs"), UndoesLastApply)
	},
	"a branch that was not rebased, after its own targeted apply": func(w *world, base string) {
		w.apply(w.add("db"), passes)
		w.branch("pr", base)
		branch := w.add("dns")
		w.run(job{commit: branch, target: "dns"}, passes)
		w.apply(branch, UndoesLastApply)
		w.run(job{commit: branch, rollbackFrom: branch}, passes)
	},
	"a failed apply of a newer commit": func(w *world, base string) {
		first := w.add("db")
		w.apply(first, passes)
		failed := w.remove("net")
		w.run(job{commit: failed, fails: true}, passes)
		w.apply(first, passes) // it has nothing to do
		w.wantDeployed(failed)
		w.branch("pr", base)
		w.Date = w.Date.Add(time.Hour)
		w.apply(w.add("dns"), UndoesLastApply)
	},
	"empty plans move the commit only forward, and keep what was created": func(w *world, base string) {
		first := w.add("db")
		w.apply(first, passes)
		second := w.note("docs")
		w.run(job{commit: second, target: "db"}, passes)
		w.run(job{commit: second, refreshOnly: true}, passes)
		w.wantDeployed(first)
		w.apply(second, passes)
		w.apply(first, passes)
		w.wantDeployed(second)
		if w.depth == 0 {
			w.branch("stale", base)
			w.apply(w.add("dns"), UndoesLastApply)
		}
		w.branch("knows-of-db", first)
		w.apply(w.remove("db"), passes)
	},
	"a copied backend block": func(w *world, base string) {
		w.apply(base, passes) // an empty plan is enough to say whose state it is
		w.Write("copy/queue.tf", "")
		copied := w.Commit("copy")
		w.run(job{commit: copied, folder: "copy"}, OtherRoot)
		w.run(job{commit: copied, folder: "copy", destroy: true}, passes)
	},
}

func TestHistories(t *testing.T) {
	t.Parallel()
	clocks := map[string]time.Duration{"equal dates": 0, "rising dates": time.Minute, "falling dates": -time.Minute}
	if testing.Short() {
		clocks = map[string]time.Duration{"rising dates": time.Minute}
	}
	for name, history := range histories {
		for clone, depth := range map[string]int{"full": 0, "shallow": 1} {
			for clock, step := range clocks {
				t.Run(name+"/"+clone+"/"+clock, func(t *testing.T) {
					t.Parallel()
					w := &world{Repo: repolab.New(t), t: t, depth: depth, resources: []string{"net"}, serial: 1}
					w.Step = step
					w.note("readme")
					history(w, w.add("net"))
				})
			}
		}
	}
}
