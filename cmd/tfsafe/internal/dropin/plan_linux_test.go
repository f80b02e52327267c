package dropin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

var (
	varying = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|after \d+s`)
	// Advice about -out, and any word of a slow lock.
	footnote = regexp.MustCompile(`(?s)───.*|(Acquiring|Releasing) state lock[^\n]*`)
)

// gist is what a caller can rely on: the words, or each message's type, text, counts and outputs.
func gist(t *testing.T, stdout string, isJSON bool) (lines []string) {
	for line := range strings.Lines(varying.ReplaceAllString(footnote.ReplaceAllString(stdout, ""), "~")) {
		var m struct {
			Type    string
			Text    string `json:"@message"`
			Changes changes
			Outputs map[string]struct{ Sensitive, Type, Value any }
		}
		if isJSON {
			must(t, json.Unmarshal([]byte(line), &m))
			line = fmt.Sprint(m)
		}
		if line = strings.TrimSpace(line); line != "" && m.Type != "state_lock_acquire" {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestItSaysWhatTerraformSays(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"-no-color", "-json"} {
		t.Run(format, func(t *testing.T) {
			l := newLocalLab(t, oneResource).with("TF_IN_AUTOMATION=1")
			bare := *l
			bare.Stack = testlab.NewStack(t, oneResource)
			for _, step := range []struct {
				code int
				line string
			}{
				{2, "plan -detailed-exitcode -out p"},
				{0, "apply p"},
				{0, "apply -auto-approve"},
				{0, "apply -auto-approve -var v=second"},
				{0, "plan -detailed-exitcode -refresh=false -var=v=second"},
				{0, "destroy -auto-approve"},
			} {
				args := strings.Fields(strings.Replace(step.line, " ", " "+format+" ", 1))
				want, got := bare.finish(bare.command(l.Binary, args...), step.code), l.tf(step.code, args...)
				if diff := cmp.Diff(gist(t, want.stdout, format == "-json"), gist(t, got.stdout, format == "-json")); diff != "" {
					t.Errorf("%s (-bare +ours):\n%s", step.line, diff)
				}
			}
		})
	}
}

func TestAnApplyAsksAsTerraformDoes(t *testing.T) {
	l := newLocalLab(t, oneResource)
	for _, answer := range []string{"", "y\n"} {
		got := l.answering(answer, 1, "apply")
		if !regexp.MustCompile(`(?s)Plan: 1 to add.*Only 'yes' will be accepted.*Apply cancelled`).MatchString(got.stdout) || l.Has("terraform.tfstate") {
			t.Errorf("after %q: %+v", answer, got)
		}
	}
	wantText(t, l.answering("yes\r\n", 0, "apply").stdout, "Apply complete!")
}

func TestFlagsAreRefusedByName(t *testing.T) {
	l := newLocalLab(t, `output "here" { value = path.cwd }`)
	for line, want := range map[string]string{
		"apply -auto-approve -lock=false":   "-lock=false turns",
		"state push -lock=0 x":              "-lock=false turns",
		"plan -state x":                     "-state redirects",
		"state mv -state-out=x a b":         "-state-out redirects",
		"import -ignore-remote-version a b": "-ignore-remote-version",
		"plan -show-sensitive":              "-show-sensitive would",
		"apply -out=x":                      "-out is not a flag",
		"plan -invented":                    "-invented is not a flag",
		"plan -destroy=maybe":               "-destroy takes",
		"plan -var secret-value":            "-var takes",
		"apply -target=a.b p":               "-target cannot change a saved plan",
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
	wantText(t, l.with("TF_CLI_ARGS_destroy=-lock=false").tf(1, "destroy").stderr, "-lock=false turns")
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
	wantText(t, l.tf(1, "-chdir=sub", "apply", "p").stderr, "began applying it")
	// A bare apply does not see plan's variable.
	wantText(t, l.answering("no\n", 1, "-chdir=sub", "apply", "-var-file=later.tfvars").stdout, "terraform_data.c will be created")
}

func TestOpenTofusOwnFlags(t *testing.T) {
	if testlab.BinaryName() != "tofu" {
		t.Skip("only OpenTofu has them")
	}
	got := newLocalLab(t, oneResource+`resource "terraform_data" "b" {}`).tf(0, "apply", "-auto-approve", "-concise", "-exclude", "terraform_data.b")
	wantText(t, got.stdout, "Apply complete! Resources: 1 added")
}

func TestFailuresExitOneAndGoToStderr(t *testing.T) {
	l := newLab(t, `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo $API_TOKEN; exit 7" }
}`).with("API_TOKEN=secret-token")
	got := l.tf(1, "apply", "-auto-approve")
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

func TestARemoteStateWithThePrivateStoreIsWarnedOf(t *testing.T) {
	l := newLab(t, "")
	wantText(t, l.withoutStore().tf(0, "plan", "-json").stderr, "WARNING: This state is remote")
	l.Write(".tfsafe.hcl", fmt.Sprintf("store = %q", l.store))
	wantNoText(t, l.withoutStore().tf(0, "plan", "-json").stderr, "WARNING")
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
