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
	dataDir := filepath.Join(dir, ".terraform")
	cache, err := json.Marshal(Settings{"version": 3, "backend": Settings{"type": backendType, "config": settings}})
	if err := errors.Join(err, os.Mkdir(dataDir, 0o700), os.WriteFile(filepath.Join(dataDir, "terraform.tfstate"), cache, 0o600)); err != nil {
		t.Fatal(err)
	}
	return dir
}
