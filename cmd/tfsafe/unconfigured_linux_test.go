package main

import (
	"crypto/rand"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
	"github.com/tfsafe/tfsafe/internal/testlab/repolab"
)

// A pipeline is a repository whose jobs share nothing but its backend block. No store is named.
type pipeline struct {
	t      *testing.T
	server backendlab.Server
	repo   *repolab.Repo
	head   string
}

// inNamespace is followed by a host name and a command. The shell is PID 1, so all that the command started dies with it, as on a lost machine.
//
// The kernel gives a dead namespace's number to a new one. Under one host name, that would now and then prove a job dead.
var inNamespace = []string{"--map-root-user", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c", `hostname "$0" && "$@"; exit $?`}

func newPipeline(t *testing.T, server backendlab.Server, state string) *pipeline {
	if out, err := exec.Command("unshare", append(slices.Clone(inNamespace), "runner", "true")...).CombinedOutput(); err != nil {
		testlab.Unavailable(t, "cannot make a PID namespace: "+string(out))
	}
	p := &pipeline{t: t, server: server, repo: repolab.New(t)}
	p.repo.Write(".gitignore", ".terraform\nstarted.*\ngo.*\n")
	p.push("main.tf", server.Block(state))
	return p
}

func (p *pipeline) push(file, text string) {
	p.repo.Write(file, text)
	p.head = p.repo.Commit("Change " + file)
}

// A machine has its own name, a fresh clone and a fresh home, and runs each command in a new PID namespace.
type machine struct {
	*project
	name string
}

func (p *pipeline) machine() machine {
	stack := testlab.NewStack(p.t, "")
	stack.Dir = p.repo.Clone(p.head, 1).Dir
	stack.Env = slices.Concat(p.server.Env, []string{
		"CI=true", "HOME=" + p.t.TempDir(), "TMPDIR=" + p.t.TempDir(), "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "XDG_CACHE_HOME=",
	})
	return machine{&project{Stack: stack, t: p.t}, "runner-" + rand.Text()[:8]}
}

func (m machine) tfsafe(args ...string) *invocation {
	m.t.Helper()
	return m.launch(m.prepare("unshare", slices.Concat(inNamespace, []string{m.name, "tfsafe"}, args)...))
}

func (m machine) run(args ...string) *invocation {
	m.t.Helper()
	return m.tfsafe(append([]string{"run", "--auto-approve"}, args...)...)
}

type deployedStatus struct {
	statusDocument
	HoldsUnknown bool `json:"holds_unknown"`
	Deployed     struct{ Commit string }
}

func (m machine) status() (status deployedStatus) {
	m.t.Helper()
	m.tfsafe("status", "--json").exits(0).decode(&status)
	return status
}

func TestLookingFromAFreshCheckoutRunsNoTerraform(t *testing.T) {
	t.Parallel()
	p := newProject(t, `module "uninstalled" { source = "./missing" }`)
	p.Binary = "false"
	p.backend.SetLock([]byte(`{"ID": "theirs"}`))
	if got := p.status(); got.Lock.ID != "theirs" || p.Has(".terraform") {
		t.Errorf("the checkout was initialised, or the status is %+v", got)
	}

	// Only Terraform can read this backend's lock, or tell which state this block means.
	for _, block := range []string{`backend "consul" { path = "app" }`, `backend "gcs" {}`} {
		p.Write("main.tf", "terraform {\n"+block+"\n}\n")
		p.tfsafe("status").exits(1).says("tfsafe init")
	}
}

func TestJobsThatShareOnlyABackendBlock(t *testing.T) {
	testlab.Once(t, "it starts four servers, and waits out a lost job's heartbeat")
	t.Parallel()
	for _, kind := range backendlab.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, kind.Start(t), "app")
			p.stopForAHold()
			p.queue()
			p.recoverFromACrash(kind.Name == "pg")
		})
	}
}

// stopForAHold begins with no state, which nobody who only looks may create.
func (p *pipeline) stopForAHold() {
	onCall := p.machine()
	if status := onCall.status(); status.Locked || status.Hold != nil || status.HoldsUnknown {
		p.t.Fatalf("before any run, the status is %+v", status)
	}
	onCall.tfsafe("hold", "set", "--by", "dba", "--reason", "failover").exits(0)
	onCall.tfsafe("runs").exits(0)
	onCall.tfsafe("audit").exits(0).says("failover")
	if onCall.Has(".terraform") || p.server.HasState(p.t, "app") {
		p.t.Fatal("looking initialised the checkout, or created a state")
	}

	p.push("network.tf", testlab.Gated("network"))
	p.machine().run().exits(5).says("failover")
	p.machine().tfsafe("hold", "lift", "--by", "dba", "--reason", "done").exits(0)
}

func (p *pipeline) queue() {
	first := p.machine()
	holder := first.run()
	first.awaitStarted(holder, "network")
	waiter := p.machine().run("--json").says(`"type":"queued"`)
	first.Release("network")
	holder.exits(0)
	waiter.exits(0).says(`"outcome":"no_changes"`)

	if status := p.machine().status(); status.Deployed.Commit != p.head || !p.server.HasState(p.t, "app") {
		p.t.Fatalf("after applying %s, the status is %+v", p.head, status)
	}
}

func (m machine) awaitStarted(run *invocation, name string) {
	m.t.Helper()
	testlab.Eventually(m.t, name+" to start", func() bool { return run.Exited() || m.Has("started."+name) })
	if run.Exited() {
		m.t.Fatalf("the run ended early:\n%s", run.output())
	}
}

func (p *pipeline) recoverFromACrash(freesLock bool) {
	p.push("db.tf", testlab.Gated("db"))
	lost := p.machine()
	job := lost.run().says("1 recorded") // its lock timeout comes from the apply of another machine
	lost.awaitStarted(job, "db")
	job.Kill()

	// PostgreSQL frees a lost machine's lock, and the others keep it.
	next := p.machine()
	onCall := p.machine()
	var status deployedStatus
	testlab.Eventually(p.t, "the server to notice the loss", func() bool {
		status = onCall.status()
		return !freesLock || !status.Locked
	})
	if status.Locked {
		next.run("--lock-timeout", "0").exits(3)
		onCall.tfsafe("unlock", status.Lock.ID, "--by", "on-call", "--attest", "the runner was deleted").exits(0).says("Removed lock")
	}
	next.run().exits(5).says("tfsafe recover")
	if next.Has("started.db") {
		p.t.Fatal("the next job built the database again")
	}

	unverified := onCall.tfsafe("recover", "verify").exits(5).says("Not verified", "terraform_data.db").output()
	if !status.Locked {
		// With no lock to remove, nobody has yet attested that the job is gone.
		doubt := regexp.MustCompile(`run-[0-9a-f-]+`).FindString(unverified)
		onCall.tfsafe("recover", "dismiss", doubt, "--by", "on-call", "--reason", "the runner was deleted").exits(0)
	}
	onCall.tfsafe("recover", "adopt", "--import-id", "terraform_data.db=found-in-the-console").exits(0)
	onCall.tfsafe("recover", "verify").exits(0).says("Verified")
	next.run("--json").exits(0).says(`"outcome":"no_changes"`)
}

func TestCredentialsThatReachOnlyTheState(t *testing.T) {
	testlab.Once(t, "it is about the bucket's policy")
	t.Parallel()
	minio := backendlab.MinIO(t)
	objects := func(pattern string) string {
		return `{"Effect":"Allow","Action":["s3:GetObject","s3:PutObject","s3:DeleteObject"],"Resource":"arn:aws:s3:::states/` + pattern + `"}`
	}
	const listing = `{"Effect":"Allow","Action":"s3:ListBucket","Resource":"arn:aws:s3:::states"`
	start := func(t *testing.T, state string, policy ...string) *pipeline {
		p := newPipeline(t, minio.Limited(t, policy...), state)
		p.push("app.tf", `resource "terraform_data" "app" {}`)
		return p
	}

	t.Run("its prefix", func(t *testing.T) {
		t.Parallel()
		// Terraform itself lists env:/, for the workspaces.
		p := start(t, "prod", objects("prod/*"), listing+`,"Condition":{"StringLike":{"s3:prefix":["prod/*","env:/"]}}}`)
		p.machine().run().exits(0)
		if status := p.machine().status(); status.Deployed.Commit != p.head || status.HoldsUnknown {
			t.Errorf("the status is %+v", status)
		}
	})

	t.Run("its two keys", func(t *testing.T) {
		t.Parallel()
		policy := []string{objects("keys/terraform.tfstate"), objects("keys/terraform.tfstate.tflock"), listing + "}"}
		p := start(t, "keys", policy...)
		limited := p.machine()
		refusal := limited.run().exits(1).output()
		grant := regexp.MustCompile(`\[(\{.*\})\]`).FindStringSubmatch(refusal)
		if grant == nil || minio.HasState(t, "keys") {
			t.Fatalf("the run wrote a state, or its refusal has no policy:\n%s", refusal)
		}
		p.server = minio.Limited(t, append(policy, grant[1])...)
		p.machine().run().exits(0)
		if !minio.HasState(t, "keys") {
			t.Error("the run wrote no state")
		}
		if status := limited.status(); !status.HoldsUnknown {
			t.Errorf("with no access to the records that now exist, the status is %+v", status)
		}
	})
}
