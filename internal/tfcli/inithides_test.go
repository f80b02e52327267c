package tfcli

import (
	"os"
	"testing"
)

func TestInitNeverHidesABadChecksumOrAnEmptiedLockFile(t *testing.T) {
	const (
		inconsistent = "Error: Inconsistent dependency lock file"
		locked       = `provider "registry.terraform.io/hashicorp/null" {}`
	)
	for _, c := range []struct {
		lockFile, complaint string
		want                bool
	}{
		{locked, inconsistent, false},
		{"", inconsistent, true},
		{"", "Error: Module not installed", false},
		{locked, "the cached package for null does not match any of\nthe checksums recorded in the dependency lock file", true},
	} {
		tf := &CLI{dir: t.TempDir()}
		if err := os.WriteFile(tf.path(".terraform.lock.hcl"), []byte(c.lockFile), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := tf.InitWouldHide(c.complaint); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
