package main

import (
	"go/build"
	"slices"
	"strings"
	"testing"
)

// Whatever the command can do, a program that imports the library can do too.
func TestTheCommandUsesOnlyPublicAPI(t *testing.T) {
	t.Parallel()
	const module = "github.com/tfsafe/tfsafe/"
	for _, system := range []string{"linux", "darwin", "windows"} {
		target := build.Default
		target.GOOS = system
		pkg, err := target.ImportDir(".", 0)
		if err != nil || len(pkg.Imports) == 0 {
			t.Fatalf("reading the imports: %v", err)
		}
		for _, path := range pkg.Imports {
			if strings.HasPrefix(path, module+"cmd/tfsafe/internal/") {
				continue // the command's own wording, and the drop-in, which repeats Terraform's output
			}
			// Package plain only makes text safe to print, and settings only names the flags that auto.FromFlags reads.
			// The other two are plumbing: a pause, and the user's name.
			allowed := slices.Contains([]string{"plain", "settings", "background", "proc"}, strings.TrimPrefix(path, module+"internal/"))
			if strings.HasPrefix(path, module) && strings.Contains(path, "/internal/") && !allowed {
				t.Errorf("on %s, the command imports %s", system, path)
			}
		}
	}
}
