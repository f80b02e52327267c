package tfconfig

import (
	"os"
	"path/filepath"
)

// Checkout returns the top of the git checkout that holds the absolute path dir.
func Checkout(dir string) (top string, found bool) {
	for {
		// In a worktree or a submodule, .git is a file.
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir, true
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", false
		}
		dir = parent
	}
}
