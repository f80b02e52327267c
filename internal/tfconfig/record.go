package tfconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// BackendRecordFile is the file in the data directory where `terraform init` records the backend.
const BackendRecordFile = "terraform.tfstate"

var (
	// ErrDamagedRecord means that the backend's record is not one that `terraform init` could have written.
	ErrDamagedRecord = errors.New("the backend's record is damaged")
	// ErrStateStore means that the directory is initialised for a state_store, not for a backend.
	ErrStateStore = errors.New("the directory uses a state_store, whose locking tfsafe cannot judge; use a backend")
)

// A BackendRecord is the backend that `terraform init` last set up.
type BackendRecord struct {
	Type string
	// Config holds each setting by name, with null for those not set. Some are secrets.
	Config map[string]json.RawMessage
	// Hash stands for the backend block alone, without what -backend-config added.
	Hash uint64
}

// ReadBackendRecord returns the record in a data directory, or nil if no backend is recorded there.
func ReadBackendRecord(dataDir string) (*BackendRecord, error) {
	path := filepath.Join(dataDir, BackendRecordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file struct {
		Backend    BackendRecord
		StateStore *struct{} `json:"state_store"`
	}
	switch {
	case json.Unmarshal(data, &file) != nil: // its error may quote a secret
		return nil, fmt.Errorf("%s: %w", path, ErrDamagedRecord)
	case file.StateStore != nil:
		return nil, fmt.Errorf("%s: %w", path, ErrStateStore)
	case file.Backend.Type == "":
		return nil, nil // as after a migration back to a local state
	}
	return &file.Backend, nil
}
