package dropin

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

// TestMain lets a link to the test binary be the drop-in.
func TestMain(m *testing.M) {
	if invocation := Recognise(os.Args); invocation != nil {
		os.Exit(invocation.Run())
	}
	testlab.Isolate()
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

// A lab is a stack with the drop-in first on PATH, under the real binary's name.
type lab struct {
	*testlab.Stack
	t       *testing.T
	backend *httpbackend.Server
	dropIn  string
	store   string
	env     []string
}

// newLab has an http backend, and is initialised.
func newLab(t *testing.T, config string) *lab {
	l := newLocalLab(t, config)
	l.backend = testlab.HTTPBackend(t)
	l.Write("backend.tf", l.backend.Block())
	l.Init()
	return l
}

func newLocalLab(t *testing.T, config string) *lab {
	t.Parallel()
	l := &lab{Stack: testlab.NewStack(t, config), t: t, store: t.TempDir()}
	self, err := os.Executable()
	l.dropIn = filepath.Join(t.TempDir(), filepath.Base(l.Binary))
	must(t, err)
	must(t, os.Symlink(self, l.dropIn))
	l.env = []string{"TFSAFE_STORE=" + l.store, "XDG_STATE_HOME=" + t.TempDir(),
		"PATH=" + filepath.Dir(l.dropIn) + ":" + filepath.Dir(l.Binary) + ":/usr/bin:/bin"}
	return l
}

// with returns the lab with more in its environment.
func (l *lab) with(env ...string) *lab {
	other := *l
	other.env = append(append([]string{}, l.env...), env...)
	return &other
}

func (l *lab) withoutStore() *lab {
	other := l.with()
	other.env = slices.DeleteFunc(other.env, func(entry string) bool { return strings.HasPrefix(entry, "TFSAFE_STORE=") })
	return other
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = l.Dir, append(os.Environ(), l.env...)
	return cmd
}

// An ending is what a command printed.
type ending struct{ stdout, stderr string }

func (l *lab) finish(cmd *exec.Cmd, code int) ending {
	l.t.Helper()
	var stdout, stderr testlab.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if got := testlab.Start(l.t, cmd).Wait(l.t); got != code {
		l.t.Fatalf("%s exited %d, want %d\n%s\n%s", cmd, got, code, &stdout, &stderr)
	}
	return ending{stdout.String(), stderr.String()}
}

// tf runs the drop-in, which must exit with code.
func (l *lab) tf(code int, args ...string) ending {
	l.t.Helper()
	return l.finish(l.command(l.dropIn, args...), code)
}

func (l *lab) answering(input string, code int, args ...string) ending {
	l.t.Helper()
	cmd := l.command(l.dropIn, args...)
	cmd.Stdin = strings.NewReader(input)
	return l.finish(cmd, code)
}

func (l *lab) records() store.Store {
	records, err := store.NewDir(l.store)
	must(l.t, err)
	return records
}

func (l *lab) runner(opts safeapply.Options) *safeapply.Runner {
	l.t.Helper()
	opts.Binary, opts.Store = l.Binary, l.records()
	r, err := safeapply.New(l.Dir, &opts)
	must(l.t, err)
	return r
}

func (l *lab) freeze(opts safeapply.Options) (holdID string) {
	l.t.Helper()
	hold, err := l.runner(opts).SetHold(l.t.Context(), safeapply.HoldRequest{By: "ops", Reason: "the freeze", For: time.Hour})
	must(l.t, err)
	return hold.ID
}

// stateOf names a backend's state without a checkout.
func stateOf(backend *httpbackend.Server) safeapply.Options {
	return safeapply.Options{Backend: "http", BackendConfig: map[string]string{"address": backend.URL(), "lock_address": backend.URL(),
		"unlock_address": backend.URL()}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func wantNoText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

const oneResource = `
variable "v" { default = "first" }
resource "terraform_data" "a" { input = var.v }
output "v" { value = terraform_data.a.output }
output "s" {
  value     = "hidden"
  sensitive = true
}
`
