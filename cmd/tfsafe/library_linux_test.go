package main

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Neither is told more than the directory: the store is in its .tfsafe.hcl.
func TestTheLibraryAgreesWithTheCommand(t *testing.T) {
	t.Parallel()
	aws := awslab.Start(t)
	p := &project{Stack: testlab.NewStack(t, aws.Block("prod")+testlab.Gated("db")), t: t}
	p.Env = []string{"AWS_ENDPOINT_URL=" + aws.URL}
	p.Write(".tfsafe.hcl", `store = "s3://states/tfsafe"`)
	options := safeapply.Options{Binary: p.Binary, Env: map[string]string{"AWS_ENDPOINT_URL": aws.URL}}
	library, err := auto.Open(t.Context(), p.Dir, &auto.Config{Options: options})
	if err != nil {
		t.Fatal(err)
	}
	defer library.Close()

	agree := func(verdict liveness.Verdict, next safeapply.StepKind) *safeapply.Status {
		t.Helper()
		var printed statusReport
		p.tfsafe("status", "--json").exits(0).decode(&printed)
		status, err := library.Status(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if status.Verdict != verdict || status.Next().Kind != next {
			t.Fatalf("the library says %s, and %s; want %s, and %s", status, status.Next().Kind, verdict, next)
		}
		sameProbe := func(a, b liveness.Evidence) bool { return a.Probe == b.Probe }
		if printed.State != status.State || printed.Verdict != verdict || printed.NextStep.Kind != next || printed.NextStep.LockID != status.Next().LockID ||
			len(printed.Holds) != len(status.Holds) || !slices.EqualFunc(printed.Evidence, status.Evidence, sameProbe) {
			t.Fatalf("the command says %#v\nthe library says %#v", printed.Status, status)
		}
		return status
	}

	holder := p.tfsafe("run", "--auto-approve", "--summary")
	p.AwaitStarted("db")
	p.awaitOwnLock()
	request := safeapply.UnlockRequest{LockID: agree(liveness.Alive, safeapply.StepWait).Lock.ID, By: "on-call", Attestation: "it is old"}
	p.tfsafe("unlock", request.LockID, "--by", request.By, "--attest", request.Attestation, "--json").exits(6).says("holder_alive")
	if _, err := library.Unlock(t.Context(), request); !errors.Is(err, safeapply.ErrHolderAlive) || exitCode(err) != 6 {
		t.Fatalf("unlocking a live holder: %v", err)
	}

	holder.signal(syscall.SIGKILL).exits(-1)
	p.Release("db")
	p.awaitVerdict("dead")
	request.LockID, request.Attestation = agree(liveness.Dead, safeapply.StepUnlock).Next().LockID, ""
	if result, err := library.Unlock(t.Context(), request); err != nil || !result.Removed {
		t.Fatalf("unlocking a dead holder: %+v, %v", result, err)
	}
	agree(liveness.Unknown, safeapply.StepRecover)

	reconciler, err := recovery.New(p.Dir, &recovery.Options{Runner: library.Options, Trail: library.Trail})
	if err != nil {
		t.Fatal(err)
	}
	if report, err := reconciler.Report(t.Context()); err != nil || len(report.Holds) == 0 {
		t.Errorf("recovery does not see the incident: %+v, %v", report, err)
	}
}
