package testlab

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Script writes an executable shell script and returns its path.
func Script(t testing.TB, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "script")
	// Written here, a parallel test's fork could hold it open, and running it fail as "text file busy".
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	cmd.Stdin = strings.NewReader("#!/bin/sh\n" + body + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}
