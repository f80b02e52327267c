package main

import (
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/repolab"
)

func resources(names ...string) (config string) {
	for _, name := range names {
		config += `resource "terraform_data" "` + name + "\" {}\n"
	}
	return config
}

// in returns the project as another job has it, in its own checkout.
func (p *project) in(dir string) *project {
	other, stack := *p, *p.Stack
	stack.Dir = dir
	other.Stack = &stack
	return &other
}

func (p *project) deployedCommit() string {
	p.t.Helper()
	var status struct{ Deployed struct{ Commit string } }
	p.tfsafe("status", "--json").exits(0).decode(&status)
	return status.Deployed.Commit
}

func TestJobsThatRunOutOfOrderUndoNothing(t *testing.T) {
	t.Parallel()
	testlab.Slow(t, "nine runs")
	p := newProject(t, "")
	repo := repolab.New(t)
	commit := func(names ...string) string {
		repo.Write("app/main.tf", p.backend.Block()+resources(names...))
		return repo.Commit(strings.Join(names, " "))
	}
	job := func(commit string, depth int) *project { return p.in(repo.Clone(commit, depth).Path("app")) }
	first, second := commit("a"), commit("a", "b")
	repo.Git("checkout", "--quiet", "-b", "unrebased", first)
	branch := commit("a", "c")
	repo.Write("copied/main.tf", p.backend.Block()+resources("x"))
	copied := repo.Commit("a copied backend block")

	newest, late := job(second, 1), job(first, 1)
	newest.tfsafe("run", "--auto-approve").exits(0)
	late.tfsafe("run", "--auto-approve", "--json").exits(4).says(`"reason":"older_commit"`, "--rollback-from "+second)
	late.tfsafe("plan", "--out", "late.tfplan").exits(0)
	late.tfsafe("apply", "late.tfplan", "--rollback-from", first).exits(4)
	job(branch, 0).tfsafe("run", "--auto-approve", "--json").exits(4).says(`"reason":"undoes_last_apply"`)
	p.in(repo.Clone(copied, 0).Path("copied")).tfsafe("run", "--auto-approve", "--json").exits(4).says(`"reason":"other_root"`)
	if got := late.deployedCommit(); got != second {
		t.Fatalf("after the refusals, %s is deployed, want %s", got, second)
	}

	// A refused plan is unspent, and the exception is audited.
	late.tfsafe("apply", "late.tfplan", "--rollback-from", second[:7]).exits(0)
	late.tfsafe("audit").exits(0).says("rollback", second)
	newest.tfsafe("run", "--auto-approve").exits(0).says("1 added")
	newest.tfsafe("runs", "--json").exits(0).says(`"commit"`, first, second)
	late.tfsafe("run", "--auto-approve", "--destroy").exits(0)
}

func TestALostStateIsNotBuiltAgain(t *testing.T) {
	t.Parallel()
	testlab.Slow(t, "seven runs")
	p := &project{Stack: testlab.NewStack(t, resources("a")), t: t, store: t.TempDir()}
	p.tfsafe("run", "--auto-approve").exits(0)
	old := p.Read("terraform.tfstate")
	p.Write("main.tf", resources("a", "b"))
	p.tfsafe("run", "--auto-approve").exits(0)

	// A bare Terraform's write is no loss.
	p.Write("main.tf", resources("a", "b", "c"))
	p.Terraform("apply", "-auto-approve")
	if got := p.tfsafe("status").headline(); got != "FREE" {
		t.Fatalf("after a bare apply, the state is %s", got)
	}

	p.Write("terraform.tfstate", old)
	p.tfsafe("status").exits(0).says("ON HOLD", "went back to serial")
	if err := os.Remove(p.Path("terraform.tfstate")); err != nil {
		t.Fatal(err)
	}
	p.tfsafe("drift").exits(5).says("is gone")
	p.tfsafe("plan", "--out", "p.tfplan", "--json").exits(0).says(`"state_lost"`)
	p.tfsafe("apply", "p.tfplan").exits(5)
	p.tfsafe("hold", "lift", "--by", "tfsafe", "--reason", "a drill is over").exits(0).says("still stops applies")
	p.tfsafe("recover", "verify", "--by", "on-call").exits(5)

	var status struct{ Hold struct{ ID, Cause string } }
	p.tfsafe("status", "--json").exits(0).decode(&status)
	if status.Hold.Cause != "state_lost" {
		t.Fatalf("the hold is %+v", status.Hold)
	}
	p.tfsafe("hold", "lift", status.Hold.ID, "--by", "on-call", "--reason", "it was torn down by hand").exits(0)
	p.tfsafe("apply", "p.tfplan").exits(0).says("3 added")
}
