package tfconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// WorkspaceFile is the file in the data directory that names the selected workspace.
const WorkspaceFile = "environment"

// DataDir returns the directory where `terraform init` keeps its results.
func DataDir(dir string, getenv func(string) string) string {
	dataDir := cmp.Or(getenv("TF_DATA_DIR"), ".terraform")
	if filepath.IsAbs(dataDir) {
		return dataDir
	}
	return filepath.Join(dir, dataDir)
}

// SelectedWorkspace returns what `terraform workspace select` last chose.
func SelectedWorkspace(dataDir string) (string, error) {
	name, err := os.ReadFile(filepath.Join(dataDir, WorkspaceFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return cmp.Or(strings.TrimSpace(string(name)), "default"), nil
}
