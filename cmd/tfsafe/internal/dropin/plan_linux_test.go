package dropin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestFlagsAreRefusedByName(t *testing.T) {
	l := newLocalLab(t, `output "here" { value = path.cwd }`)
	for line, want := range map[string]string{
		"plan -state x":                     "-state redirects",
		"state mv -state-out=x a b":         "-state-out redirects",
		"import -ignore-remote-version a b": "-ignore-remote-version",
		"apply -out=x":                      "-out is not a flag",
		"plan -invented":                    "-invented is not a flag",
		"plan -destroy=maybe":               "-destroy takes",
		"plan -var secret-value":            "-var takes",
		"apply p -auto-approve":             "too many arguments",
		"destroy p":                         "too many arguments",
		"apply -json":                       "-auto-approve",
		"apply main.tf":                     "no manifest",
		"-lock=false apply":                 "-lock comes before",
		"force-unlock -lock=false x":        "-lock is not a flag",
	} {
		got := l.tf(1, strings.Fields(line)...)
		wantText(t, got.stderr, want)
		wantNoText(t, got.stderr, "secret-value")
	}
	wantText(t, l.with("TF_CLI_ARGS=apply -auto-approve").tf(1).stderr, "the command itself")
	wantText(t, l.with("TFSAFE_WORKSPACE=prod").tf(1, "plan").stderr, "TF_WORKSPACE")
	elsewhere := l.command(l.dropIn, "-chdir="+l.Dir, "plan")
	elsewhere.Dir = t.TempDir()
	wantText(t, l.finish(elsewhere, 1).stderr, "path.cwd")
	if l.Has(".terraform") {
		t.Error("something ran")
	}
}

func TestFlagsMeanWhatTheyDoToTerraform(t *testing.T) {
	l := newLocalLab(t, "")
	l.Write("sub/main.tf", oneResource+"variable \"w\" {}\n"+`resource "terraform_data" "b" { input = var.w }`+"\n"+`resource "terraform_data" "c" {}`)
	l.Write("sub/later.tfvars", `v = "from the file"`+"\n"+`w = "from the file"`)
	l = l.with("TF_CLI_ARGS_plan=-target=terraform_data.a -target terraform_data.b", "TF_VAR_v=overridden")
	l.tf(0, "-chdir=sub", "plan", "-var", "v=early", "-var-file", "later.tfvars", "-var", "w=late", "-out=p")
	if testlab.BinaryName() == "tofu" {
		l = l.with("TF_VAR_v=from the file") // it refuses any other by itself
	}
	l.tf(0, "-chdir=sub", "apply", "p")
	state := l.Read("sub/terraform.tfstate")
	wantText(t, state, `"from the file"`, `"late"`)
	wantNoText(t, state, "early", `"c"`)
	wantText(t, l.tf(1, "-chdir=sub", "apply", "-target=terraform_data.a", "p").stderr, "cannot change a saved plan")
	wantText(t, l.tf(1, "-chdir=sub", "apply", "-target=terraform_data.b", "-target=terraform_data.a", "p").stderr, "began applying it")
	// A bare apply does not see plan's variable.
	wantText(t, l.answering("no\n", 1, "-chdir=sub", "apply", "-no-color", "-var-file=later.tfvars").stdout, "terraform_data.c will be created")
}

func TestOpenTofusOwnFlags(t *testing.T) {
	if testlab.BinaryName() != "tofu" {
		t.Skip("only OpenTofu has them")
	}
	l := newLocalLab(t, oneResource+`resource "terraform_data" "b" {}`)
	wantText(t, l.tf(0, "plan", "-show-sensitive").stdout, `"hidden"`)
	got := l.tf(0, "apply", "-auto-approve", "-concise", "-json-into=log", "-exclude", "terraform_data.b")
	wantText(t, got.stdout, "Apply complete! Resources: 1 added")
	wantNoText(t, got.stdout, "Creating...")
	wantText(t, l.Read("log"), `"type":"apply_complete"`, "Apply complete!")
}

func TestFailuresExitOneAndGoToStderr(t *testing.T) {
	l := newLab(t, `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo $API_TOKEN; exit 7" }
}`).with("API_TOKEN=secret-token")
	got := l.tf(1, "apply", "-auto-approve", "-no-color")
	wantText(t, got.stderr, "Error: local-exec provisioner error")
	wantText(t, got.stdout, "terraform_data.a (local-exec): (redacted)")
	wantNoText(t, got.stdout, "Error:", "complete!", "tfsafe")
	got = l.tf(1, "apply", "-auto-approve", "-json")
	wantText(t, got.stdout, `"severity":"error"`, "(redacted)")
	wantNoText(t, got.stdout+got.stderr, "secret-token")

	l.backend.SetLock([]byte(`{"ID":"theirs","Operation":"OperationTypeApply","Who":"ci@runner-7"}`))
	wantText(t, l.tf(1, "plan", "-lock-timeout=1ms", "-detailed-exitcode").stderr, "Error acquiring the state lock", "ci@runner-7")
	wantText(t, l.tf(1, "force-unlock", "-force", "theirs").stderr, "tfsafe unlock theirs --by NAME --attest")
	if l.backend.LockID() != "theirs" {
		t.Error("the lock was removed")
	}
}

func TestAStateWithNoStoreCanOnlyBePlanned(t *testing.T) {
	l := newLab(t, "").withoutStore()
	wantText(t, l.tf(0, "plan", "-json").stderr, "an apply would be refused")
	wantText(t, l.tf(1, "apply", "-auto-approve").stderr, "TFSAFE_STORE")
	l.Write(".tfsafe.hcl", fmt.Sprintf("store = %q", l.store))
	wantNoText(t, l.tf(0, "plan", "-json").stderr, "tfsafe")
}

func TestOnlyAPlanGoesWithoutTheLock(t *testing.T) {
	l := newLab(t, oneResource)
	l.backend.SetLock([]byte(`{"ID":"theirs","Operation":"OperationTypeApply","Who":"ci@runner-7"}`))
	wantText(t, l.tf(0, "plan", "-lock=false").stdout, "1 to add")
	l = l.with("TF_CLI_ARGS=-lock=false -lock-timeout=1ms")
	for _, line := range []string{"plan -lock=true", "apply -auto-approve", "import terraform_data.a x"} {
		wantText(t, l.tf(1, strings.Fields(line)...).stderr, "Error acquiring the state lock")
	}
}

func TestAPlanTravelsWithoutItsManifest(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLocalLab(t, oneResource)
	l.with("TFSAFE_MAX_AGE=1ms").tf(0, "plan", "-out=old", "-var=v=old")
	l.tf(0, "plan", "-out=replaced", "-var=v=replaced")
	l.tf(1, "plan", "-out=replaced", "-var-file=missing")
	l.tf(0, "plan", "-lock=false", "-out=p")
	must(t, errors.Join(os.Remove(l.Path("old.tfsafe.json")), os.Remove(l.Path("p.tfsafe.json"))))
	wantText(t, l.tf(1, "apply", "old").stderr, "plan refused")
	wantText(t, l.tf(1, "apply", "replaced").stderr, "no manifest")
	wantText(t, l.tf(0, "apply", "p").stdout, "Apply complete!")
	wantText(t, l.tf(1, "apply", "p").stderr, "began applying it")
}

func TestAPlanIsAppliedToItsOwnBackend(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLocalLab(t, oneResource+`terraform {
  backend "local" {}
}`)
	for _, project := range []string{"one", "two"} {
		must(t, os.RemoveAll(l.Path(".terraform")))
		l.tf(0, "init", "-backend-config=path="+project+".tfstate")
		l.tf(0, "plan", "-var=v=in-"+project, "-out="+project)
	}
	one := safeapply.Options{Backend: "local", BackendConfig: map[string]string{"path": l.Path("one.tfstate")}}
	l.freeze(one)
	wantText(t, l.tf(1, "apply", "one").stderr, "the freeze")
	_, err := l.runner(one).LiftHolds(t.Context(), safeapply.LiftRequest{By: "ops", Reason: "over"})
	must(t, err)
	must(t, os.Remove(l.Path("one.tfsafe.json")))
	l.tf(0, "apply", "one")
	wantText(t, l.Read("one.tfstate"), "in-one")
	wantText(t, l.with("TF_WORKSPACE=other").tf(1, "apply", "two").stderr, "workspace")
}

func TestItNeverRunsInit(t *testing.T) {
	l := newLocalLab(t, `module "m" { source = "./m" }`)
	l.Write("m/main.tf", "")
	wantText(t, l.tf(1, "plan").stderr, "Module not installed")
	l.Write("backend.tf", testlab.HTTPBackend(t).Block())
	wantText(t, l.tf(1, "apply").stderr, "Backend initialization required")
	if l.Has(".terraform/modules") || l.Has(".terraform/terraform.tfstate") {
		t.Error("it was initialised")
	}
}

func TestErrorsAndLogsQuoteNoSecret(t *testing.T) {
	l := newLocalLab(t, `variable "n" { type = number }
output "o" { value = tonumber("secret-token") }`).with("API_TOKEN=secret-token", "TF_CLI_ARGS=-no-color")
	got := l.with("TF_LOG=info").tf(1, "plan", "-var=n=1")
	wantText(t, got.stderr, `2: output "o" { value = tonumber("(redacted)") }`, "[INFO]")
	wantNoText(t, got.stdout+got.stderr, "secret-token")

	l.Write("main.tf", `variable "n" { type = number }`)
	got = l.tf(1, "plan", "-var=n=x")
	wantText(t, got.stderr, "not suitable for var.n")
	namesTheSource := testlab.BinaryName() != "tofu" // which points at the declaration
	if namesTheSource {
		wantText(t, got.stderr, "-var")
	}
	wantNoText(t, got.stderr, "tfvars")
	l.Write("terraform.tfvars", `n = "x" # unknown-to-us`)
	got = l.tf(1, "plan")
	if namesTheSource {
		wantText(t, got.stderr, "terraform.tfvars line 1")
	}
	wantNoText(t, got.stderr, "unknown-to-us")
}

func TestAnApplyThatCouldNotSaveIsNeverComplete(t *testing.T) {
	testlab.Slow(t, "Terraform retries its write")
	l := newLab(t, oneResource)
	l.backend.Refuse(http.MethodPost, http.StatusForbidden)
	got := l.tf(1, "apply", "-auto-approve", "-json")
	wantText(t, got.stdout, "could not save its state")
	wantNoText(t, got.stdout, "Apply complete", "lineage")
}

func TestAnUnreadStdoutDoesNotStallTheApply(t *testing.T) {
	testlab.Once(t, "it prints a megabyte")
	l := newLab(t, `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "yes $(printf %04000d 0) | head -n 250" }
}`)
	unread, stdout, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	cmd := l.command(l.dropIn, "apply", "-auto-approve")
	cmd.Stdout = stdout
	p := testlab.Start(t, cmd)
	must(t, stdout.Close())
	testlab.Eventually(t, "the apply to unlock", func() bool { return l.backend.State() != nil && l.backend.LockID() == "" })
	all, err := io.ReadAll(unread)
	if must(t, err); strings.Count(string(all), "0") < 250*4000 || p.Wait(t) != 0 {
		t.Errorf("got %d bytes, and %s", len(all), p.Output())
	}
}

func TestSignals(t *testing.T) {
	testlab.Slow(t, "it waits on processes")
	t.Parallel()
	t.Run("an interrupt stops it cleanly", func(t *testing.T) {
		l := newLab(t, testlab.Gated("a"))
		p := testlab.Start(t, l.command(l.dropIn, "apply", "-auto-approve"))
		l.AwaitStarted("a")
		must(t, p.Cmd.Process.Signal(syscall.SIGTERM))
		if p.Wait(t) != 1 || l.backend.LockID() != "" || strings.Contains(p.Output(), "Apply complete") {
			t.Errorf("lock %q, after:\n%s", l.backend.LockID(), p.Output())
		}
	})
	t.Run("force-unlock spares a live holder, and removes a dead one's lock", func(t *testing.T) {
		l := newLab(t, testlab.Gated("a"))
		p := testlab.Start(t, l.command(l.dropIn, "apply", "-auto-approve"))
		l.AwaitStarted("a")
		id, r := l.backend.LockID(), l.runner(safeapply.Options{})
		await := func(what string, done func(*safeapply.Status) bool) {
			testlab.Eventually(t, what, func() bool { status, err := r.Status(t.Context()); return err == nil && done(status) })
		}
		await("the run to learn its lock", func(s *safeapply.Status) bool { return s.Run != nil })
		wantText(t, l.tf(1, "force-unlock", "-force", id).stderr, "Let it finish")
		p.Kill()
		must(t, os.Remove(filepath.Join(l.Dir, "started.a")))
		await("its death", func(s *safeapply.Status) bool { return s.Verdict == "dead" })
		wantText(t, l.answering("no\n", 1, "force-unlock", id).stdout, "cancelled")
		wantText(t, l.answering("yes\n", 0, "force-unlock", id).stderr, "on hold")
		if l.backend.LockID() != "" {
			t.Error("the lock is still there")
		}
	})
}
