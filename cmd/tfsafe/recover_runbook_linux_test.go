package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
)

// A drill is one section of the runbook, and a versioned bucket to try it on.
type drill struct {
	*project
	commands []string
}

// TestStateRunbook stages the trouble that each section is for, and runs its commands as written.
func TestStateRunbook(t *testing.T) {
	t.Parallel()
	drills := map[string]func(*drill){
		"One writer overwrote another, or could not save": drillOverwrite,
		"The merge is refused":                            drillConflict,
		"A runner was lost":                               drillLostRunner,
		"`verify` still refuses":                          drillRollback,
		"Does the object exist?":                          drillProviders,
	}
	aws := awslab.Start(t)
	sections := runbookCommands(t)
	if len(sections) != len(drills) {
		t.Fatalf("the runbook has commands in %d sections, and there are %d drills", len(sections), len(drills))
	}
	for title, stage := range drills {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			d := &drill{&project{Stack: testlab.NewStack(t, ""), t: t, store: t.TempDir()}, sections[title]}
			key := regexp.MustCompile(`\W`).ReplaceAllString(title, "")
			d.Write("backend.tf", aws.Block(key))
			d.Env = []string{"NAME=on-call"}
			if stage(d); len(d.commands) > 0 {
				t.Errorf("these were not run: %q", d.commands)
			}
		})
	}
}

func TestAStaleDigestIsExplained(t *testing.T) {
	t.Parallel()
	aws, p := awslab.Start(t), &project{Stack: testlab.NewStack(t, ""), t: t, store: t.TempDir()}
	p.Write("main.tf", aws.Block("stale")+`resource "terraform_data" "db" {}`)
	p.Init().Terraform(applyArgs()...)
	aws.SetDigest(t, awslab.Bucket+"/stale", strings.Repeat("0", 32))

	refusal := p.tfsafe("recover", "verify").exits(1).says("waiting does not fix it").output()
	wanted := regexp.MustCompile(`following value: (\w+)`).FindStringSubmatch(refusal)
	if wanted == nil {
		t.Fatalf("the refusal has no digest:\n%s", refusal)
	}
	aws.SetDigest(t, awslab.Bucket+"/stale", wanted[1])
	p.tfsafe("recover", "verify").exits(0).says("Verified")
}

func runbookCommands(t *testing.T) map[string][]string {
	text, err := os.ReadFile(filepath.Join(testlab.Root(), "docs", "runbook-state.md"))
	if err != nil {
		t.Fatal(err)
	}
	sections := map[string][]string{}
	for section := range strings.SplitSeq(string(text), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
			sections[title] = append(sections[title], strings.Split(block[1], "\n")...)
		}
	}
	return sections
}

// next runs the section's next command, which must succeed.
func (d *drill) next() *invocation {
	d.t.Helper()
	if len(d.commands) == 0 {
		d.t.Fatal("the section has no more commands")
	}
	command := d.commands[0]
	d.commands = d.commands[1:]
	return d.launch(d.prepare("sh", "-uc", command)).exits(0)
}

func (d *drill) set(name, value string) { d.Env = append(d.Env, name+"="+value) }

func (d *drill) apply(targets ...string) { d.Terraform(applyArgs(targets...)...) }

func applyArgs(targets ...string) []string {
	args := []string{"apply", "-auto-approve"}
	for _, target := range targets {
		args = append(args, "-target="+target)
	}
	return args
}

func (d *drill) useLocalProvider(resources string) {
	block, env := testlab.Mirrored(d.t, "local")
	d.set("TF_CLI_CONFIG_FILE", env["TF_CLI_CONFIG_FILE"])
	d.Write("files.tf", block+resources)
}

// collide has two bare writers overlap. The evicted one makes db, and writes last.
func (d *drill) collide(intruderTargets ...string) {
	d.Write("main.tf", `resource "terraform_data" "base" {}`+testlab.Gated("db"))
	d.Init().Terraform(applyArgs("terraform_data.base")...)
	laptop := testlab.NewStack(d.t, "")
	laptop.Env = d.Env
	for _, name := range slices.DeleteFunc([]string{"main.tf", "backend.tf", "files.tf"}, func(name string) bool { return !d.Has(name) }) {
		laptop.Write(name, d.Read(name))
	}
	laptop.Init().Release("db")

	ci := d.Start(applyArgs("terraform_data.db")...)
	d.AwaitStarted("db")
	laptop.Terraform("force-unlock", "-force", d.status().Lock.ID)
	laptop.Terraform(applyArgs(intruderTargets...)...)
	d.Release("db")
	ci.Wait(d.t)
}

func (d *drill) hotfixFile() string {
	return `resource "local_file" "hotfix" {
  filename = "` + filepath.Join(d.t.TempDir(), "hotfix") + `"
  content  = "hunter2-in-state"
}`
}

func drillOverwrite(d *drill) {
	d.useLocalProvider(d.hotfixFile())
	d.collide("local_file.hotfix")
	d.tfsafe("recover", "verify").exits(5).says("Not verified", "local_file.hotfix")
	d.next().says("lacks its work on local_file.hotfix", "the backend's past versions", "Next: tfsafe recover merge").omits("hunter2")
	d.next().says("restore  local_file.hotfix", "Next: tfsafe recover verify").omits("hunter2")
	d.next().says("Verified", "Not read logs of other applies", "Lifted")
	d.Terraform("plan", "-detailed-exitcode")
}

func drillConflict(d *drill) {
	d.collide("terraform_data.db")
	var refused struct {
		Conflicts []struct{ Addresses []string }
	}
	d.tfsafe("recover", "merge", "--json").exits(5).decode(&refused)
	if len(refused.Conflicts) != 1 || !slices.Equal(refused.Conflicts[0].Addresses, []string{"terraform_data.db"}) {
		d.t.Fatalf("the conflicts are %v", refused.Conflicts)
	}
	d.next().says("overwrite terraform_data.db")
	d.next().says("State is unchanged")
	d.next().says("Verified")
	d.Terraform("plan", "-detailed-exitcode")
}

func drillLostRunner(d *drill) {
	d.Write("main.tf", testlab.Gated("db")+`resource "terraform_data" "app" {
  count = 20
  input = terraform_data.db.id
}`)
	job := d.tfsafe("run", "--auto-approve", "--summary")
	d.AwaitStarted("db")
	d.set("LOCK_ID", d.awaitStatus("the run to record its lock", func(s statusDocument) bool { return s.Run != nil }).Lock.ID)
	d.set("DB_ID", "found-in-the-console")
	if err := job.Cmd.Process.Signal(syscall.SIGKILL); err != nil {
		d.t.Fatal(err)
	}
	job.Wait(d.t)
	d.Release("db") // ends the provisioner, which outlives Terraform
	d.awaitStatus("the holder to be dead", func(s statusDocument) bool { return s.Verdict == "dead" })

	d.next().says("Removed lock")
	d.next().says("terraform_data.app[19]", "may have started")
	d.next().says("Imported terraform_data.db")
	d.next().says("terraform_data.app[19] does not exist").omits("terraform_data.db")
	d.next().says("Verified", "Left for the next apply: create terraform_data.app[19]", "Lifted")
}

func drillRollback(d *drill) {
	d.Write("main.tf", `resource "terraform_data" "old" {}`)
	d.Init()
	d.apply()
	_, good, _ := strings.Cut(d.Terraform("state", "pull"), "{") // warnings may come first
	d.Write("good.tfstate", "{"+good)
	d.Write("main.tf", `resource "terraform_data" "mistake" {}`)
	d.apply()
	d.Terraform("state", "push", "-force", "good.tfstate")

	var report struct{ Doubts []struct{ ID string } }
	d.tfsafe("recover", "report", "--json").exits(0).decode(&report)
	d.set("DOUBT_ID", report.Doubts[0].ID)
	d.next().says("Dismissed fork-")
	var refused struct {
		PlanID string `json:"plan_id"`
	}
	d.tfsafe("recover", "verify", "--json").exits(5).decode(&refused)
	d.set("PLAN_ID", refused.PlanID)
	d.next().says("Verified", "Left for the next apply: delete terraform_data.old")
}

func drillProviders(d *drill) {
	d.useLocalProvider(d.hotfixFile())
	d.collide("local_file.hotfix")
	d.next().says("present: its provider read it").omits("hunter2")
}
