package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery"
)

// A drill is one section of the runbook, and a versioned bucket to try it on.
type drill struct {
	*project
	commands []string
	aws      *awslab.Account
	key      string
}

// TestStateRunbook stages the trouble that each section is for, and runs its commands as written.
func TestStateRunbook(t *testing.T) {
	t.Parallel()
	drills := map[string]func(*drill){
		"Start here":                     drillVanishedRunner,
		"An object may or may not exist": drillLostRunner,
		"One writer overwrote another":   drillOverwrite,
		"The merge is refused":           drillConflict,
		"A doubt remains":                drillRollback,
	}
	aws := awslab.Start(t)
	sections := runbookCommands(t)
	if len(sections) != len(drills) {
		t.Fatalf("the runbook has commands in %d sections, and there are %d drills", len(sections), len(drills))
	}
	for title, stage := range drills {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			key := regexp.MustCompile(`\W`).ReplaceAllString(title, "")
			d := &drill{&project{Stack: testlab.NewStack(t, ""), t: t, store: t.TempDir()}, sections[title], aws, key}
			d.Write("backend.tf", aws.Block(key))
			d.Env = []string{"NAME=on-call"}
			stage(d)
			if len(d.commands) > 0 {
				t.Errorf("these were not run: %q", d.commands)
			}
		})
	}
}

// With settings of its own, an init that fails leaves no record of the backend.
func TestADigestThatNoDeadRunExplainsIsLeftAlone(t *testing.T) {
	t.Parallel()
	aws := awslab.Start(t)
	p := &project{Stack: testlab.NewStack(t, ""), t: t, store: t.TempDir()}
	config := aws.Block("stale") + `resource "terraform_data" "db" {}`
	p.Write("main.tf", config)
	p.Init().Terraform(applyArgs()...)
	aws.SetDigest(t, awslab.Bucket+"/stale", strings.Repeat("0", 32))
	p.tfsafe("recover", "verify").exits(5).says("digest in DynamoDB does not match", "no held run", "BUCKET/KEY-md5")

	p.Stack = testlab.NewStack(t, config)
	p.tfsafe("recover", "auto", "--by", "on-call", "--backend-config", "key=stale").exits(5).says("no held run")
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
	d.tfsafe("recover", "auto", "--by", "on-call").exits(5).says("need a person", "local_file.hotfix", "tfsafe recover merge")
	d.next().says("lacks its work on local_file.hotfix", "the backend's past versions", "present: its provider read it",
		"Next: tfsafe recover merge").omits("hunter2")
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

// drillVanishedRunner kills a run that has made an object, and has written the state but not its digest.
func drillVanishedRunner(d *drill) {
	block, env := testlab.ObjectProvider(d.t, "time")
	for name, value := range env {
		d.set(name, value)
	}
	d.Write("main.tf", block+`resource "lab_object" "base" { name = "base" }`)
	d.Init().Terraform(applyArgs()...)
	d.Write("more.tf", `
resource "lab_object" "db" { name = "db" }
resource "time_sleep" "settle" {
  create_duration = "1h"
  depends_on      = [lab_object.db]
}`)
	job := d.tfsafe("run", "--auto-approve", "--summary")
	testlab.Eventually(d.t, "the journal to have the sleep", func() bool {
		var report recovery.Report
		d.tfsafe("recover", "report", "--dry-run", "--json").exits(0).decode(&report)
		return slices.ContainsFunc(report.Objects, func(o recovery.Object) bool { return o.Type == "time_sleep" && o.Condition == recovery.Unfinished })
	})
	d.awaitOwnLock()
	d.tfsafe("recover", "auto", "--by", "on-call").exits(6).says("is alive")
	if err := job.Cmd.Process.Signal(syscall.SIGKILL); err != nil {
		d.t.Fatal(err)
	}
	job.Wait(d.t)
	d.awaitStatus("the holder to be dead", func(s statusDocument) bool { return s.Verdict == "dead" })
	d.saveWithoutDigest()

	crashed := d.Stack
	d.Stack = testlab.NewStack(d.t, crashed.Read("main.tf"))
	d.Env = crashed.Env
	d.Write("backend.tf", crashed.Read("backend.tf"))
	d.Write("more.tf", crashed.Read("more.tf"))
	d.next().says("remove the lock", "mend the state's digest", "time_sleep.settle", "Verified", "Lifted")
	d.tfsafe("recover", "auto", "--by", "on-call").exits(0).says("There is no incident")
	d.Terraform("plan", "-detailed-exitcode", "-target=lab_object.db")
}

// saveWithoutDigest writes the next serial of the state to S3 alone.
func (d *drill) saveWithoutDigest() {
	_, pulled, _ := strings.Cut(d.Terraform("state", "pull"), "{") // warnings may come first
	state := []byte("{" + pulled)
	state, err := tfstate.WithSerial(state, tfstate.ReadHeader(state).Serial+1)
	if err == nil {
		_, err = d.aws.S3.PutObject(d.t.Context(), &s3.PutObjectInput{Bucket: new(awslab.Bucket), Key: &d.key, Body: bytes.NewReader(state)})
	}
	if err != nil {
		d.t.Fatal(err)
	}
}

func drillLostRunner(d *drill) {
	d.Write("main.tf", testlab.Gated("db")+`resource "terraform_data" "app" {
  count = 20
  input = terraform_data.db.id
}`)
	job := d.tfsafe("run", "--auto-approve", "--summary")
	d.AwaitStarted("db")
	d.set("LOCK_ID", d.awaitStatus("the run to record its work", func(s statusDocument) bool { return s.showsWorkOn("terraform_data.db") }).Lock.ID)
	d.set("DB_ID", "found-in-the-console")
	if err := job.Cmd.Process.Signal(syscall.SIGKILL); err != nil {
		d.t.Fatal(err)
	}
	job.Wait(d.t)
	d.Release("db") // ends the provisioner, which outlives Terraform
	d.awaitStatus("the holder to be dead", func(s statusDocument) bool { return s.Verdict == "dead" })

	d.next().says("Removed lock")
	var refused struct {
		Remaining []struct{ Address, Next string }
	}
	d.tfsafe("recover", "auto", "--by", "on-call", "--json").exits(5).decode(&refused)
	if len(refused.Remaining) != 1 || refused.Remaining[0].Address != "terraform_data.db" || refused.Remaining[0].Next == "" {
		d.t.Fatalf("what remains is %v", refused.Remaining)
	}
	d.next().says("Imported terraform_data.db")
	d.next().says("terraform_data.app[19] does not exist").omits("terraform_data.db")
	d.next().says("Verified", "20 changes left for the next apply", "Lifted")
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
