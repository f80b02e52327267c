package main

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestExplainLeadsFromOurOwnLogToAStatusWithNoCheckout(t *testing.T) {
	t.Parallel()
	testlab.Once(t, "the log is tfsafe's own")
	p := newProject(t, "")
	p.Init()
	p.backend.SetLock([]byte(`{"ID": "release freeze", "Operation": "OperationTypeApply", "Who": "ci@runner-7"}`))
	var got struct {
		Kind, Next string
		Lock       struct{ ID, Who string }
	}
	for _, format := range []string{"--json=false", "--json"} {
		log := p.tfsafe("run", "--auto-approve", "--lock-timeout", "1ms", format).exits(exitLocked).output()
		p.explain(strings.NewReader(log), "--json").exits(0).decode(&got)
		if got.Kind != "contention" || got.Lock.ID != "release freeze" || got.Lock.Who != "ci@runner-7" || !strings.Contains(got.Next, "--backend http") {
			t.Fatalf("got %+v from:\n%s", got, log)
		}
	}

	elsewhere := newProject(t, "")
	if elsewhere.paste(got.Next).Wait(t) == 0 {
		t.Errorf("%s ran without the settings that the log leaves out", got.Next)
	}
	elsewhere.Env = []string{"VALUE_OF_LOCK_ADDRESS=" + p.backend.URL(), "VALUE_OF_UNLOCK_ADDRESS=" + p.backend.URL()}
	elsewhere.paste(got.Next+" --json").exits(0).says(`"id": "release freeze"`, p.store)
}

func TestExplainNoticesAStateThatWasNotSaved(t *testing.T) {
	t.Parallel()
	p := newProject(t, `resource "terraform_data" "a" {}`)
	p.Init()
	p.backend.Refuse("POST", http.StatusForbidden)
	apply := p.Start("apply", "-auto-approve")
	apply.Wait(t)
	p.explain(strings.NewReader(apply.Output())).exits(0).says("STATE NOT SAVED: ", "403", "errored.tfstate", "Next: tfsafe status")

	if err := os.Remove(p.Path("errored.tfstate")); err != nil { // or the next run would not start
		t.Fatal(err)
	}
	p.explain(strings.NewReader(p.tfsafe("run", "--auto-approve").exits(exitOnHold).output())).
		exits(0).says("STATE NOT SAVED: ", "Next: tfsafe status --backend http")
}

func TestExplainQuotesWhatALogSays(t *testing.T) {
	t.Parallel()
	const log = "Error: Error acquiring the state lock\n\nError message: operation error S3: PutObject, PreconditionFailed\n" +
		"Lock Info:\n  ID: 1\n  Path: acme/it's $(here)\n  Who: ci@runner-7\n"
	p := newProject(t, "")
	p.explain(strings.NewReader(log)).exits(0).says(
		`Next: tfsafe status --backend s3 --backend-config bucket=acme --backend-config 'key=it'\''s $(here)' --backend-config use_lockfile=true`)
	p.explain(strings.NewReader(log), "--dir", "prod").exits(0).says("Next: tfsafe status --dir prod\n")
}
