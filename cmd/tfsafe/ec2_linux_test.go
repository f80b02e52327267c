package main

import (
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestALockFromATerminatedInstanceNeedsNoAttestation(t *testing.T) {
	t.Parallel()
	moto := testlab.Moto(t)
	machine := testlab.RunInstance(t, moto, "eu-west-1")
	p := newProject(t, testlab.Gated("db"))
	p.setEnv(machine.Env())
	holder := p.tfsafe("run", "--auto-approve")
	p.AwaitStarted("db")
	id := p.awaitOwnLock().Lock.ID
	// The provisioner survives, so the process probe proves nothing, as for another machine.
	holder.signal(syscall.SIGKILL).exits(-1)
	defer p.Release("db")

	p.Env = []string{"AWS_ENDPOINT_URL_EC2=" + moto}
	p.awaitVerdict("unknown") // Terraform dies a moment after the command
	p.tfsafe("status", "--probe-ec2").exits(0).says("UNKNOWN", machine.ID+" is running")
	machine.Terminate()
	p.tfsafe("unlock", id, "--by", "on-call", "--probe-ec2").exits(0).says("Removed lock " + id)
	p.tfsafe("audit").exits(0).says("evidence ec2, dead:", machine.ID+" in eu-west-1")
}
