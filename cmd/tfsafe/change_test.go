package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/testlab"
)

// A branch is a checkout in which commands run, with a store that others share.
type branch struct {
	*testlab.Stack
	t     *testing.T
	store string
}

// checkOutBranches returns an initialised checkout of each configuration, all of one state.
func checkOutBranches(t *testing.T, configs ...string) (branches []branch) {
	t.Setenv("CHECKPOINT_DISABLE", "1")
	server, store := testlab.HTTPBackend(t), t.TempDir()
	for _, config := range configs {
		stack := testlab.NewStack(t, config)
		stack.Write("backend.tf", server.Block())
		stack.Write(".git", "")
		branches = append(branches, branch{stack.Init(), t, store})
	}
	return branches
}

func (b branch) args(words string) []string {
	return append(strings.Fields(strings.ReplaceAll(words, "PLAN", b.Path("p.tfplan"))), "--dir", b.Dir, "--binary", b.Binary, "--store", b.store)
}

// expect runs a command line that must exit with code and say this. It returns stdout.
func (b branch) expect(words string, code int, says string) string {
	b.t.Helper()
	var stdout, stderr strings.Builder
	got := execute(b.t.Context(), b.args(words), strings.NewReader(""), &stdout, &stderr)
	if output := stdout.String() + stderr.String(); got != code || !strings.Contains(output, says) {
		b.t.Fatalf("tfsafe %s: exit code %d, want %d and %q:\n%s", words, got, code, says, output)
	}
	return stdout.String()
}

func TestTwoPullRequestsTakeTurns(t *testing.T) {
	const first, second = `resource "terraform_data" "first" {}` + "\n", `resource "terraform_data" "second" {}` + "\n"
	branches := checkOutBranches(t, first, second)
	one, two := branches[0], branches[1]

	one.expect("run --auto-approve --change org/repo#1", exitDone, "")
	two.expect("plan --out PLAN --change org/repo#2", exitDone, "")
	two.expect("apply PLAN --change org/repo#2", exitLocked, "locked by change org/repo#1")
	two.expect("run --auto-approve", exitLocked, "locked by change org/repo#1")

	var listed struct{ Locks []changelock.Lock }
	if err := json.Unmarshal([]byte(two.expect("change list --json", exitDone, `"age_seconds"`)), &listed); err != nil ||
		len(listed.Locks) != 1 || listed.Locks[0].Change != "org/repo#1" || listed.Locks[0].Target.Dir != "." {
		t.Fatalf("got %+v and %v", listed, err)
	}
	two.expect("change list --change org/repo#2", exitDone, "holds no locks")

	// The state has not changed since this plan, so Terraform alone would apply it and destroy "first".
	one.expect("change merged --change org/repo#1", exitDone, "holds no locks")
	two.expect("apply PLAN --change org/repo#2", exitPlanRefused, "change org/repo#1 was applied or merged")

	two.Write("main.tf", first+second)
	two.expect("plan --out PLAN --change org/repo#2", exitDone, "")
	two.expect("apply PLAN --change org/repo#2", exitDone, "")
	two.expect("change merged --change org/repo#2", exitDone, "holds no locks")
	two.expect("change list --json", exitDone, `"locks": []`)
	if got := two.Terraform("state", "list"); !strings.Contains(got, "terraform_data.first\nterraform_data.second\n") {
		t.Errorf("the state holds:\n%s", got)
	}
}

func TestChangeUnlockWaitsForTheApply(t *testing.T) {
	b := checkOutBranches(t, testlab.Gated("db"))[0]
	code := make(chan int, 1)
	go func() {
		code <- execute(t.Context(), b.args("run --auto-approve --change 7"), strings.NewReader(""), io.Discard, io.Discard)
	}()
	b.AwaitStarted("db")
	b.expect("change unlock --change 7 --by on-call", exitUnlockRefused, "is being applied")
	b.Release("db")
	if got := <-code; got != exitDone {
		t.Fatalf("the apply exited %d", got)
	}

	b.expect("change closed --change 7", exitDone, "is closed, and holds these locks")
	b.expect("run --auto-approve --change 8", exitLocked, "closed without merging")
	b.expect("change unlock --change 7", exitUsage, "--by")
	b.expect("change merged", exitUsage, "--change")
	b.expect("change unlock --change 7 --by on-call --reason abandoned", exitDone, "Unlocked")
	b.expect("change unlock --change 7 --by on-call --json", exitDone, `"removed": []`)
	b.expect("audit", exitDone, "change_unlock by on-call")
	b.expect("run --auto-approve --change 8", exitDone, "")
}

func TestChangeMergedBeforeItIsApplied(t *testing.T) {
	b := checkOutBranches(t, `resource "terraform_data" "a" {}`)[0]
	b.expect("plan --out PLAN --change 1 --change-policy merge", exitDone, "")
	b.expect("change merged --change 1", exitDone, "holds these locks")
	b.expect("run --auto-approve", exitLocked, "it is merged")
	b.expect("run --auto-approve --change 1 --change-policy merge", exitDone, "")
	b.expect("change list", exitDone, "No change holds a lock")
}
