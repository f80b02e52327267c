package main

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A write is one way to change state. Its project has applied terraform_data.a, and also declares terraform_data.b.
type write struct {
	args    string
	prepare func(*project)
	// gated is true if it also creates the [testlab.Gated] resource "slow".
	gated bool
	// place applies the project on another backend than http, and says how to find that state without a checkout.
	place func(*project) (stateServer, safeapply.Options)
}

// A stateServer is the backend that a trial strikes.
type stateServer interface {
	Intercept(httpbackend.Interceptor)
	SetLock(record []byte)
	LockID() string
	block() string
	// written counts the changes to the state.
	written() int
}

type httpServer struct{ *httpbackend.Server }

func (s httpServer) block() string { return s.Block() }

func (s httpServer) written() int { return len(s.Versions()) }

func onHTTP(p *project) (stateServer, safeapply.Options) {
	p.Init().Terraform("apply", "-auto-approve")
	url := p.backend.URL()
	return httpServer{p.backend}, safeapply.Options{
		Backend: statelock.HTTP, BackendConfig: map[string]string{"address": url, "lock_address": url, "unlock_address": url},
	}
}

var writes = map[string]write{
	"apply":            {args: "run --auto-approve", gated: true},
	"import":           {args: "tf import terraform_data.b an-id"},
	"taint":            {args: "tf taint terraform_data.a"},
	"untaint":          {args: "tf untaint terraform_data.a", prepare: func(p *project) { p.Terraform("taint", "terraform_data.a") }},
	"refresh":          {args: "tf refresh", prepare: func(p *project) { p.Write("output.tf", `output "new" { value = 1 }`) }},
	"state rm":         {args: "tf state rm terraform_data.a"},
	"state mv":         {args: "tf state mv terraform_data.a terraform_data.b"},
	"state push":       {args: "tf state push -force pulled", prepare: pullAndEdit},
	"replace-provider": {args: "tf state replace-provider -auto-approve terraform.io/builtin/terraform example.com/acme/terraform"},
	"migration":        {args: "tf init -force-copy", prepare: startFromALocalState},
	"workspace delete": {args: "tf workspace delete -force blue", place: onABucket},
	"recover push":     {args: "recover push --by on-call", prepare: applyWithoutSaving},
	"recover merge":    {args: "recover merge --by on-call", prepare: applyWithoutSaving},
	"recover adopt":    {args: "recover adopt --by on-call", prepare: applyWithoutSaving},
	"recover forget": {args: "recover forget terraform_data.a --attest gone --by on-call", prepare: func(p *project) {
		p.Write("main.tf", p.backend.Block()+`resource "terraform_data" "b" {}`)
		applyWithoutSaving(p)
	}},
}

// renamed returns a state with b in the place of a. OpenTofu writes no space after a colon.
func renamed(state []byte) string {
	return regexp.MustCompile(`"name": ?"a"`).ReplaceAllString(string(state), `"name":"b"`)
}

func pullAndEdit(p *project) {
	p.Write("pulled", renamed(p.backend.State()))
}

func startFromALocalState(p *project) {
	p.Write("terraform.tfstate", renamed(p.backend.State()))
	if err := os.RemoveAll(p.Path(".terraform")); err != nil {
		p.t.Fatal(err)
	}
}

func applyWithoutSaving(p *project) {
	p.backend.Refuse(http.MethodPost, http.StatusForbidden)
	p.tfsafe("run", "--auto-approve").exits(exitOnHold)
	p.backend.Intercept(nil)
}

// A trial is one write, and the records of its state.
type trial struct {
	*project
	server  stateServer
	args    []string
	gated   bool
	runner  *safeapply.Runner
	records *ledger.Ledger
	initial int
}

func TestEveryWriteMeetsTheSameFaults(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	for name, w := range writes {
		for fault, test := range map[string]func(*trial){
			"lock taken away": loseTheLock, "killed": killTheWriter, "state switched": switchTheState, "on hold": holdTheState,
		} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				t.Parallel()
				test(newTrial(t, w))
			})
		}
	}
}

func newTrial(t *testing.T, w write) *trial {
	p := newProject(t, `resource "terraform_data" "a" {}`)
	if w.place == nil {
		w.place = onHTTP
	}
	server, options := w.place(p)
	p.Write("main.tf", p.Read("main.tf")+"\n"+`resource "terraform_data" "b" {}`)
	if w.gated {
		p.Write("slow.tf", testlab.Gated("slow"))
	}
	if w.prepare != nil {
		w.prepare(p)
	}
	records, err := store.NewDir(p.store)
	if err != nil {
		t.Fatal(err)
	}
	options.Store = records
	runner, err := auto.Open(t.Context(), p.Dir, &auto.Config{Options: options})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(runner.Close)
	state, err := runner.State(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &trial{
		project: p, server: server, args: strings.Fields(w.args), gated: w.gated,
		runner: runner.Runner, records: ledger.New(records, state), initial: server.written(),
	}
}

// atItsWrite starts the write, and calls fault while Terraform waits for the backend to take its state.
func (tr *trial) atItsWrite(fault func(*invocation)) *invocation {
	var writing atomic.Bool
	resume := make(chan struct{})
	defer close(resume)
	tr.server.Intercept(func(method string, _ []byte) int {
		if method == http.MethodPost {
			writing.Store(true)
			<-resume
		}
		return 0
	})
	writer := tr.tfsafe(tr.args...)
	if tr.gated {
		// A lock is known to be an apply's only if it is read while a resource is in progress.
		tr.awaitKnownLock()
		tr.Release("slow")
	}
	testlab.Eventually(tr.t, "the write", func() bool { return writing.Load() || writer.Exited() })
	if !writing.Load() {
		tr.t.Fatalf("it wrote nothing:\n%s", writer.output())
	}
	fault(writer)
	return writer
}

func (tr *trial) awaitKnownLock() {
	testlab.Eventually(tr.t, "its record to name its lock", func() bool {
		open, err := tr.records.OpenAttempts(tr.t.Context())
		return err == nil && slices.ContainsFunc(open, func(a ledger.Attempt) bool {
			return a.Operation == statelock.OperationApply && a.LockID != "" && a.LockID == tr.server.LockID()
		})
	})
}

// whileItWaits starts the write behind another in the queue, and lets it go on after fault.
func (tr *trial) whileItWaits(fault func()) *invocation {
	ahead, err := queue.Of(tr.records).Join(tr.t.Context(), "", "")
	if err != nil {
		tr.t.Fatal(err)
	}
	writer := tr.tfsafe(tr.args...).says("Queued with 1 ahead")
	fault()
	if err := ahead.Leave(tr.t.Context()); err != nil {
		tr.t.Fatal(err)
	}
	return writer
}

func (tr *trial) lockStatus() *safeapply.Status {
	status, err := tr.runner.Status(tr.t.Context())
	if err != nil {
		tr.t.Fatal(err)
	}
	return status
}

func (tr *trial) wantHold(cause safeapply.HoldCause) {
	tr.t.Helper()
	holds := tr.lockStatus().Holds
	if !slices.ContainsFunc(holds, func(h safeapply.Hold) bool { return h.Cause == cause }) {
		tr.t.Errorf("there is no hold for %s in %+v", cause, holds)
	}
}

func (tr *trial) wantRefusal(writer *invocation, says string) {
	tr.t.Helper()
	if writer.Wait(tr.t) == 0 || tr.server.written() != tr.initial {
		tr.t.Errorf("it was not refused:\n%s", writer.output())
	}
	writer.says(says)
}

func loseTheLock(tr *trial) {
	writer := tr.atItsWrite(func(*invocation) {
		tr.server.SetLock([]byte(`{"ID":"theirs","Operation":"OperationTypeApply","Who":"ci@runner-7"}`))
	})
	if writer.Wait(tr.t) == 0 {
		tr.t.Errorf("it reported success:\n%s", writer.output())
	}
	tr.wantHold(safeapply.HoldLockLost)
}

func killTheWriter(tr *trial) {
	tr.atItsWrite(func(writer *invocation) {
		tr.awaitKnownLock()
		writer.Kill()
	})
	testlab.Eventually(tr.t, "the proof of its death", func() bool { return tr.lockStatus().Verdict == liveness.Dead })
	if _, err := tr.runner.Unlock(tr.t.Context(), safeapply.UnlockRequest{LockID: tr.server.LockID(), By: "on-call"}); err != nil {
		tr.t.Fatal(err)
	}
	tr.wantHold(safeapply.HoldUnfinishedApply)
}

func switchTheState(tr *trial) {
	other := testlab.HTTPBackend(tr.t)
	other.SetState(tr.backend.State())
	writer := tr.whileItWaits(func() {
		tr.Write("main.tf", strings.Replace(tr.Read("main.tf"), tr.server.block(), other.Block(), 1))
		_ = os.Remove(tr.Path("terraform.tfstate")) // or init would offer to copy it
		tr.Terraform("init", "-reconfigure")
	})
	tr.wantRefusal(writer, "the directory")
	if len(other.Versions()) > 1 {
		tr.t.Errorf("it wrote the other state:\n%s", writer.output())
	}
}

func holdTheState(tr *trial) {
	writer := tr.whileItWaits(func() {
		if _, err := tr.runner.SetHold(tr.t.Context(), safeapply.HoldRequest{By: "ops", Reason: "the freeze", For: time.Hour}); err != nil {
			tr.t.Fatal(err)
		}
	})
	tr.wantRefusal(writer, "the freeze")
}
