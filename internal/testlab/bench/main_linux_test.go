package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	os.Exit(m.Run())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func resources(n int) string {
	return fmt.Sprintf("resource \"terraform_data\" \"r\" {\n  count = %d\n  input = count.index\n}\n", n)
}

// alwaysChanges gives every run something to apply.
const alwaysChanges = `resource "terraform_data" "r" { triggers_replace = uuid() }`

func newStack(tb testing.TB, config string) (*testlab.Stack, *httpbackend.Server) {
	backend := testlab.HTTPBackend(tb)
	return testlab.NewStack(tb, backend.Block()+config).Init(), backend
}

func newStore(tb testing.TB) *store.Dir {
	dir, err := store.NewDir(tb.TempDir())
	must(tb, err)
	return dir
}

func newRunner(tb testing.TB, stack *testlab.Stack, opts safeapply.Options) *safeapply.Runner {
	opts.Binary = stack.Binary
	r, err := safeapply.New(stack.Dir, &opts)
	must(tb, err)
	return r
}

func buildProgram(b *testing.B) (path string) {
	path = filepath.Join(b.TempDir(), "tfsafe")
	if out, err := exec.Command("go", "build", "-o", path, filepath.Join(testlab.Root(), "cmd", "tfsafe")).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return path
}

func runCommand(program string, stack *testlab.Stack, flags ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"run", "--auto-approve", "--dir", stack.Dir, "--binary", stack.Binary}, flags...)...)
}

// buildCommand builds tfsafe, and returns a maker of `tfsafe run` commands with a directory store.
func buildCommand(b *testing.B) func(*testlab.Stack) *exec.Cmd {
	program := buildProgram(b)
	records := b.TempDir()
	return func(stack *testlab.Stack) *exec.Cmd { return runCommand(program, stack, "--store", records) }
}

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

// report replaces the time per operation, which here would include setting up.
func report(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}
