//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestOnCallNeedsNoCheckoutAndNoTerraform(t *testing.T) {
	t.Parallel()
	pipeline := newProject(t, `resource "terraform_data" "a" {}`)
	pipeline.tfsafe("run", "--auto-approve", "--summary").exits(0)

	laptop := &project{&testlab.Stack{Dir: t.TempDir(), Binary: "no-such-program"}, t, pipeline.backend, pipeline.store}
	url := pipeline.backend.URL()
	if err := os.WriteFile(filepath.Join(laptop.Dir, "prod.tfbackend"),
		[]byte("lock_address = \""+url+"\"\nunlock_address = \""+url+"\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	onCall := func(args ...string) *invocation {
		return laptop.tfsafe(append(args, "--backend", "http", "--backend-config", "prod.tfbackend", "--backend-config", "address="+url,
			"--backend-config", "username=tf", "--backend-config", "password=hunter22")...)
	}
	laptop.tfsafe("status", "--backend", "gcs", "--backend-config", "bucket=b", "--backend-config", "prefx=prod").exits(1).says("the nearest is prefix")

	// A hold from there stops the pipeline, and the advice lifts that one hold.
	onCall("hold", "set", "--by", "dba", "--reason", "failover").exits(0).says("State    http state "+url, "Store    ", filepath.Base(pipeline.store))
	pipeline.tfsafe("run", "--auto-approve").exits(5).says("failover")
	lift := onCall("status").says("ON HOLD", "Store    ").advice()
	laptop.Env = []string{"WHY=over", "VALUE_OF_USERNAME=tf", "VALUE_OF_PASSWORD=hunter22"}
	laptop.paste(lift).exits(0).says("Lifted ")

	pipeline.setLock(statelock.Lock{ID: "theirs", Who: "ci@runner-7", Operation: statelock.OperationApply})
	status := onCall("status", laptop.probeThatSaysDead()).exits(0).says("DEAD").omits("hunter22")
	laptop.paste(status.advice()).exits(0).says("Removed lock theirs")
	onCall("audit").exits(0).says("hold_set by dba", "unlock by on-call")
	pipeline.tfsafe("audit").exits(0).says("unlock by on-call")
}

func TestAdviceRepeatsNoSecret(t *testing.T) {
	t.Parallel()
	p := newProject(t, `variable "passphrase" { default = "" }`)
	p.Init()
	p.setLock(statelock.Lock{ID: "theirs", Who: "ci@runner-7"})
	status := p.tfsafe("status", p.probeThatSaysDead(), "--var", "passphrase=hunter22").exits(0).omits("hunter22")

	// Pasted without the value, it does not run at all.
	if unlock := p.paste(status.advice()); unlock.Wait(t) == 0 || p.backend.Lock() == nil {
		t.Errorf("it ran:\n%s", unlock.output())
	}
	p.Env = []string{"VALUE_OF_PASSPHRASE=hunter22"}
	p.paste(status.advice()).exits(0).says("Removed lock theirs")
}
