package dropin

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestOtherCommandsPassThrough(t *testing.T) {
	l := newLocalLab(t, "")
	l = l.with("TFSAFE_BINARY="+testlab.Script(t, `printf '[%s]' "$@"; cat; echo $$ >&2; [ $1 = fmt ] && exit 3; kill -TERM $$`), "TFSAFE_STORE=nonsense://")
	cmd := l.command(l.dropIn, "fmt", "", "a b")
	cmd.Stdin = strings.NewReader("typed")
	if got := l.finish(cmd, 3); got.stdout != "[fmt][][a b]typed" || got.stderr != strconv.Itoa(cmd.Process.Pid)+"\n" {
		t.Errorf("got %+v from process %d", got, cmd.Process.Pid)
	}
	cmd = l.command(l.dropIn, "console")
	if l.finish(cmd, -1); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("it ended with %s", cmd.ProcessState)
	}
}

func TestItNeverCallsItselfInALoop(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	l := newLocalLab(t, oneResource)
	self, err := os.Executable()
	must(t, err)
	// What someone writes who cannot make a link.
	scripts := t.TempDir()
	script := filepath.Join(scripts, filepath.Base(l.Binary))
	must(t, os.Symlink(testlab.Script(t, `'`+self+`' tf "$@"`), script))

	wantText(t, l.with("PATH="+filepath.Dir(l.dropIn)).tf(1, "version").stderr, "other than tfsafe itself")
	for _, binary := range []string{l.dropIn, script} {
		for _, command := range []string{"version", "plan"} {
			wantText(t, l.with("TFSAFE_BINARY="+binary).tf(1, command).stderr, "leads back to tfsafe")
		}
	}
	got := l.with("PATH="+scripts+":"+filepath.Dir(l.Binary)).tf(0, "apply", "-auto-approve")
	wantText(t, got.stdout, "Apply complete! Resources: 1 added")

	// The library, too, may find the drop-in where it looks for Terraform.
	opts := safeapply.Options{Binary: l.dropIn, Env: map[string]string{"TFSAFE_BINARY": l.Binary, "XDG_STATE_HOME": t.TempDir()},
		Vars: map[string]string{"v": "second"}}
	opts.Store = l.records()
	r, err := safeapply.New(l.Dir, &opts)
	must(t, err)
	if result, err := r.Run(t.Context(), nil); err != nil || result.Outcome != safeapply.Applied {
		t.Errorf("got %+v, %v", result, err)
	}
}
