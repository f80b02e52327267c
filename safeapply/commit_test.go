package safeapply

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/manifest"
)

func TestAPlanIsOfItsCommitOnlyIfNothingIsUncommitted(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Parallel()
	top := t.TempDir()
	run := func(args ...string) string {
		t.Helper()
		cmd := exec.Command("git", append([]string{"-C", top, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("git %v: %v", args, err)
		}
		return strings.TrimSpace(string(out))
	}
	write := func(name, content string) {
		path := filepath.Join(top, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	want := func(dir, expected, refusal string) {
		t.Helper()
		err := (&Policy{ExpectCommit: expected}).check(&manifest.Manifest{Source: git.Describe(t.Context(), filepath.Join(top, dir), "")})
		if refusal == "" && err != nil || refusal != "" && (!errors.Is(err, ErrUnexpectedCommit) || !strings.Contains(err.Error(), refusal)) {
			t.Errorf("expecting %q in %s: got %v, want %q", expected, dir, err, refusal)
		}
	}
	for _, name := range []string{"app/main.tf", "app/.terraform.lock.hcl", "modules/a b/script.sh"} {
		write(name, "")
	}
	want("app", "1234567", "records no commit")
	run("init")
	want("app", "1234567", "records no commit")
	run("add", ".")
	run("commit", "-m", "first")
	head := run("rev-parse", "HEAD")

	write("app/pr.tfplan", "")
	write("app/.terraform/modules/m/main.tf", "")
	write("app/.terraform.lock.hcl", "another platform's hash")
	want("app", " "+strings.ToUpper(head)+"\r\n", "")
	want("app", head[:7], "")
	want("app", head[:6], "not a commit's ID")
	want("app", " ", "not a commit's ID")
	want("app", strings.Repeat("0", 40), "made from commit "+head)

	write("new/main.tf", "")
	want("new", head, "as in new/")
	write("modules/a b/script.sh", "edited")
	want("app", head, "as in modules/a b/script.sh")
	run("checkout", ".")
	write("app/extra.tf", "")
	want("app", head, "as in app/extra.tf")
}
