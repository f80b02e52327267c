package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

var (
	// buildEnv is from before [testlab.Isolate], since Go may have modules to fetch.
	buildEnv = os.Environ()
	binDir   string
)

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "tfsafe-chaos-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	testlab.Isolate()
	m.Run()
}

func shell(script string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-ec", script}, args...)...)
	cmd.Dir, cmd.Env = testlab.Root(), buildEnv
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, out)
	}
	return nil
}

var buildTfsafe = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "tfsafe")
	return path, shell(`go build -buildvcs=false -ldflags=-s -o "$0" ./cmd/tfsafe`, path)
})

// A lab is what schedules share.
type lab struct {
	t          *testing.T
	tfsafePath string
	// providerMirror is a CLI configuration that leads to the lab provider.
	providerMirror string
	repository     *repository
	ec2            string
	// postgres is nil unless the test starts it.
	postgres  *postgres
	templates sync.Map
}

func newLab(t *testing.T) *lab {
	if err := tryNamespaces(); err != nil {
		t.Skip("the kernel allows no namespaces: ", err)
	}
	_, mirror := testlab.Mirrored(t, "lab")
	path, err := buildTfsafe()
	must(t, err)
	return &lab{t: t, tfsafePath: path, providerMirror: mirror["TF_CLI_CONFIG_FILE"], repository: newRepository(t), ec2: startEC2(t)}
}

type template struct {
	sync.Mutex
	dir string
}

// template returns the directory with this name, which the first to ask for it makes.
func (l *lab) template(name string, create func() string) string {
	stored, _ := l.templates.LoadOrStore(name, &template{})
	t := stored.(*template)
	t.Lock()
	defer t.Unlock()
	if t.dir == "" {
		t.dir = create()
	}
	return t.dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
