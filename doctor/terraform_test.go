package doctor_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestWellSetUpRepositoryHasNoFindings(t *testing.T) {
	server := testlab.HTTPBackend(t)
	stack := testlab.NewStack(t, server.Block()+`resource "terraform_data" "a" {}`).Init()
	stack.Terraform("apply", "-auto-approve")
	stack.Write(".gitignore", ".terraform/")
	stack.Write("deploy.sh", "terraform plan -out=p\nterraform apply p\n")
	git(t, stack.Dir, "init", "-q")
	git(t, stack.Dir, "add", ".")
	server.Refuse("LOCK", http.StatusForbidden) // which only a live check would meet
	if report := examine(t, stack.Dir, doctor.Options{Binary: stack.Binary}); !strings.Contains(toJSON(t, report), `"findings":[]`) {
		t.Errorf("got %+v", report.Findings)
	}
}

func TestLiveCheck(t *testing.T) {
	const other = `{"ID":"other","Operation":"OperationTypeApply","Who":"ci@runner","Created":"2024-01-01T00:00:00Z"}`
	for name, test := range map[string]struct {
		refuse, lock string
		severity     doctor.Severity
		says         string
	}{
		"free":           {severity: doctor.Info, says: "took the state lock and released it"},
		"held":           {lock: other, severity: doctor.Info, says: "contention"},
		"forbidden":      {refuse: "LOCK", severity: doctor.Error, says: "cannot write the lock"},
		"cannot release": {refuse: "UNLOCK", severity: doctor.Error, says: "may still be held"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testlab.HTTPBackend(t)
			stack := testlab.NewStack(t, server.Block()).Init()
			if test.lock != "" {
				server.SetLock([]byte(test.lock))
			}
			if test.refuse != "" {
				server.Refuse(test.refuse, http.StatusForbidden)
			}
			found := examine(t, stack.Dir, doctor.Options{Binary: stack.Binary, Live: true}).Findings
			if len(found) != 1 || found[0].Check != doctor.LockCredentials || found[0].Severity != test.severity || !strings.Contains(found[0].Message, test.says) {
				t.Errorf("got %+v", found)
			}
			if test.refuse != "UNLOCK" && string(server.Lock()) != test.lock || len(server.Versions()) > 0 {
				t.Errorf("the check left the lock %s and %d states", server.Lock(), len(server.Versions()))
			}
		})
	}
}

func TestLiveCheckFailsOnAServerThatGrantsEveryLock(t *testing.T) {
	server := testlab.HTTPBackend(t)
	stack := testlab.NewStack(t, server.Block()).Init()
	server.Refuse("LOCK", http.StatusOK)
	wantFindings(t, examine(t, stack.Dir, doctor.Options{Binary: stack.Binary, Live: true}), only(doctor.Locking), "error locking main.tf:2")
}

func TestLiveCheckLeavesALocalDirectoryAsItWas(t *testing.T) {
	stack := testlab.NewStack(t, `resource "terraform_data" "a" {}`).Init()
	contents := func() files {
		entries, err := os.ReadDir(stack.Dir)
		must(t, err)
		found := files{}
		for _, entry := range entries {
			if !entry.IsDir() {
				found[entry.Name()] = stack.Read(entry.Name())
			}
		}
		return found
	}
	for _, command := range [][]string{{"validate"}, {"apply", "-auto-approve"}} {
		stack.Terraform(command...)
		before := contents()
		wantFindings(t, examine(t, stack.Dir, doctor.Options{Binary: stack.Binary, Live: true}), only(doctor.LockCredentials), "info lock_credentials")
		if diff := cmp.Diff(before, contents()); diff != "" {
			t.Errorf("after %s (-before +after):\n%s", command[0], diff)
		}
	}
}

func TestLiveCheckProvesNothingWithoutALock(t *testing.T) {
	server := testlab.HTTPBackend(t)
	stack := testlab.NewStack(t, block("http", `address = "`+server.URL()+`"`))
	opts, checks := doctor.Options{Binary: stack.Binary, Live: true}, only(doctor.Locking, doctor.LockCredentials)
	wantFindings(t, examine(t, stack.Dir, opts), checks, "error locking main.tf:2", "warning? lock_credentials main.tf:2")
	wantFindings(t, examine(t, stack.Init().Dir, opts), checks, "error locking main.tf:2")
}

func TestRemoteStateFormat(t *testing.T) {
	server := testlab.HTTPBackend(t)
	stack := testlab.NewStack(t, block("http", `address = "`+server.URL()+`"`)).Init()
	server.SetState([]byte(`{"version":5,"terraform_version":"99.0.0","serial":1,"lineage":"x"}`))
	wantFindings(t, examine(t, stack.Dir, doctor.Options{Binary: stack.Binary}), only(doctor.StateFormat), "error state_format main.tf:2")
	wantFindings(t, examine(t, stack.Dir, doctor.Options{Binary: stack.Binary, Workspace: "typo"}), only(doctor.StateFormat), "info? state_format main.tf:2")
}

func TestBinary(t *testing.T) {
	stack := testlab.NewStack(t, "")
	wrapper := files{"terraform": "#!/bin/sh\n" + stack.Binary + ` "$@"`}.write(t) + "/terraform"
	for binary, want := range map[string][]string{stack.Binary: nil, wrapper: {"warning binary"}, "/missing": {"warning binary"}} {
		wantFindings(t, examine(t, stack.Dir, doctor.Options{Binary: binary}), only(doctor.Binary), want...)
	}
}

func TestReportHoldsNoSecret(t *testing.T) {
	const secret = "hunter2hunter2"
	server := testlab.HTTPBackend(t)
	url := `"` + strings.Replace(server.URL(), "//", "//ci:"+secret+"1@", 1) + "?token=" + secret + `2"`
	stack := testlab.NewStack(t, block("http", "address = "+url, "lock_address = "+url, "retry_max = 0", `password = "`+secret+`3"`)).Init()
	stack.Write("run.sh", "terraform apply -auto-approve -lock=false -var password="+secret)
	stack.Write("bad.yml", "terraform: *"+secret)
	server.Close() // so that Terraform's errors quote the address

	opts := env("TF_CLI_ARGS_apply", "-lock=false -var=a="+secret)
	opts.Binary, opts.Live = stack.Binary, true
	text := toJSON(t, examine(t, stack.Dir, opts))
	if strings.Contains(text, secret) || !strings.Contains(text, "connection refused") {
		t.Errorf("got %s", text)
	}
	stack.Write("main.tf", block("http", `password = "`+secret))
	if text := toJSON(t, examine(t, stack.Dir, opts)); strings.Contains(text, secret) {
		t.Errorf("got %s", text)
	}
}
