package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

func TestTheLinuxArchiveAppliesElsewhere(t *testing.T) {
	testlab.Once(t, "it links the program")
	stack := testlab.NewStack(t, `resource "terraform_data" "shipped" {}`)
	dist, unpacked := t.TempDir(), t.TempDir()
	stale := filepath.Join(dist, "tfsafe_v1.2.2_linux_amd64.tar.gz")
	if err := os.WriteFile(stale, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	// With the settings that main adds, every dependency would be compiled again.
	r := release{source: testlab.Root(), version: "v1.2.3"}
	if err := r.write(dist, []platform{{"linux", runtime.GOARCH}}); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(stale); err == nil {
		t.Error("an earlier release's archive is still there")
	}
	run := func(dir, says, program string, args ...string) {
		t.Helper()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + filepath.Dir(stack.Binary) + ":/usr/bin:/bin", "HOME=" + unpacked, "CHECKPOINT_DISABLE=1"}
		if p := testlab.Start(t, cmd); p.Wait(t) != 0 || !strings.Contains(p.Output(), says) {
			t.Fatalf("%s should succeed and say %q:\n%s", cmd, says, p.Output())
		}
	}
	name := "tfsafe_v1.2.3_linux_" + runtime.GOARCH + ".tar.gz"
	run(dist, name+": OK", "sha256sum", "--check", "--strict", "SHA256SUMS")
	run(unpacked, "README.md", "tar", "-xvzf", filepath.Join(dist, name))
	tfsafe := filepath.Join(unpacked, "tfsafe")
	run(unpacked, "tfsafe v1.2.3\n", tfsafe, "version")
	run(stack.Dir, "Applied in", tfsafe, "run", "--auto-approve")
	if state := stack.Read("terraform.tfstate"); !strings.Contains(state, `"shipped"`) {
		t.Errorf("the state is %s", state)
	}
}

func TestWindowsGetsAZip(t *testing.T) {
	r := release{source: testlab.Root(), version: "v1.2.3"}
	name, packed, err := r.pack(platform{"windows", "arm64"}, []byte("the program"))
	if err != nil || name != "tfsafe_v1.2.3_windows_arm64.zip" {
		t.Fatalf("got %s, %v", name, err)
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		t.Fatal(err)
	}
	if err := fstest.TestFS(archive, "README.md", "CHANGELOG.md"); err != nil {
		t.Error(err)
	}
	if program, err := fs.ReadFile(archive, "tfsafe.exe"); string(program) != "the program" {
		t.Errorf("got %q, %v", program, err)
	}
}

func TestAVersionIsOneSafeWord(t *testing.T) {
	for version, valid := range map[string]bool{"v1.2.3-rc.1+build": true, "a1b2c3d-dirty": true, "../v1": false, "v1 -X main.other=1": false, "v1\n": false} {
		t.Setenv("VERSION", version)
		if got, err := chooseVersion(); (err == nil) != valid || valid && got != version {
			t.Errorf("%q: got %q, %v", version, got, err)
		}
	}
}
