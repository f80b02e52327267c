package testlab

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// Settings are the arguments of a backend block.
type Settings map[string]any

// Recorded returns a directory that holds only what `terraform init` records of
// a backend, for tests that need no Terraform and no server.
func Recorded(t testing.TB, backendType string, settings Settings) string {
	t.Helper()
	dir := t.TempDir()
	if err := Record(dir, backendType, settings); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Record is [Recorded] for a directory of the caller's.
func Record(dir, backendType string, settings Settings) error {
	dataDir := filepath.Join(dir, ".terraform")
	cache, err := json.Marshal(Settings{"version": 3, "backend": Settings{"type": backendType, "config": settings}})
	return errors.Join(err, os.MkdirAll(dataDir, 0o700), os.WriteFile(filepath.Join(dataDir, "terraform.tfstate"), cache, 0o600))
}
