package doctor_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// files maps paths in a directory to contents.
type files map[string]string

func (f files) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o700))
	}
	return dir
}

// block returns a backend block whose label is on line 2, with one setting on each later line.
func block(kind string, settings ...string) string {
	return fmt.Sprintf("terraform {\n  backend %q {\n%s\n  }\n}\n", kind, strings.Join(settings, "\n"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	if out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

// examine checks dir as if off CI, and with no binary unless opts names one.
func examine(t *testing.T, dir string, opts doctor.Options) doctor.Report {
	t.Helper()
	if opts.Binary == "" {
		opts.Binary = filepath.Join(dir, "missing")
	}
	if opts.Env == nil {
		opts.Env = map[string]string{"CI": ""}
	}
	report, err := doctor.Check(t.Context(), dir, &opts)
	must(t, err)
	return report
}

// wantFindings compares these checks' findings, each as "SEVERITY CHECK FILE:LINE".
// A question mark follows the severity of one that cannot tell.
func wantFindings(t *testing.T, report doctor.Report, checks []doctor.CheckID, want ...string) {
	t.Helper()
	var got []string
	for _, f := range report.Findings {
		if f.Severity == doctor.Error && f.Fix == "" {
			t.Errorf("no fix for %s", f)
		}
		if strings.HasPrefix(f.Message, "cannot tell") {
			f.Severity += "?"
		}
		if slices.Contains(checks, f.Check) {
			got = append(got, strings.TrimSpace(strings.TrimSuffix(fmt.Sprintf("%s %s %s:%d", f.Severity, f.Check, f.File, f.Line), ":0")))
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("findings (-want +got):\n%s\n%+v", diff, report.Findings)
	}
}

func only(checks ...doctor.CheckID) []doctor.CheckID { return checks }
