//go:build unix

package tfconfig_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantInput(t *testing.T, read func(string) ([]byte, error), path, want string) {
	t.Helper()
	if got, err := read(path); string(got) != want || err != nil {
		t.Errorf("%s gave %q, %v; want %q", path, got, err, want)
	}
}

func TestADescriptorGivesEveryReaderTheSame(t *testing.T) {
	// The second pipe takes the first one's number.
	for _, key := range []string{"first", "second"} {
		r, w, err := os.Pipe()
		check(t, err)
		text := fmt.Sprintf("key = %q\n", key)
		_, err = w.WriteString(text)
		check(t, err)
		check(t, w.Close())
		path := fmt.Sprintf("/dev/fd/%d", r.Fd())

		settings, err := tfconfig.ReadSettings(path)
		if err != nil || len(settings) != 1 || settings["key"].Value.AsString() != key {
			t.Errorf("read %v, %v; want the key %s", settings, err, key)
		}
		wantInput(t, tfconfig.ReadInput, path, text)
		check(t, r.Close())
	}
}

func TestANamedPipeIsReadAfreshUntilItIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(path, 0o600))
	write := func(text string) { _ = os.WriteFile(path, []byte(text), 0o600) } // the reader notices
	go write("one")
	wantInput(t, tfconfig.ReadInput, path, "one")
	go write("two")
	wantInput(t, tfconfig.KeepInput, path, "two")
	wantInput(t, tfconfig.ReadInput, path, "two")
}

func TestAnOrdinaryFileIsReadOnceOnlyThroughADescriptor(t *testing.T) {
	dir := t.TempDir()
	file, err := os.Create(filepath.Join(dir, "file"))
	check(t, err)
	defer file.Close()
	check(t, os.Symlink("file", filepath.Join(dir, "to-file")))
	check(t, os.Symlink(fmt.Sprintf("/dev/fd/%d", file.Fd()), filepath.Join(dir, "to-descriptor")))
	for name, want := range map[string]bool{"file": false, "to-file": false, "to-descriptor": true, "missing": false, ".": false} {
		if got := tfconfig.IsReadOnce(filepath.Join(dir, name)); got != want {
			t.Errorf("IsReadOnce(%s) = %t", name, got)
		}
	}
}
