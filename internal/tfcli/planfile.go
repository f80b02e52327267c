package tfcli

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PriorState returns the state that a saved plan was made from, or nil for a
// plan that it cannot open, such as an encrypted one.
func PriorState(plan []byte) []byte {
	archive, err := zip.NewReader(bytes.NewReader(plan), int64(len(plan)))
	if err != nil {
		return nil
	}
	state, _ := fs.ReadFile(archive, "tfstate")
	return state
}

// mayDeclareSecrets reports whether the configuration in a saved plan may mark anything as sensitive.
func mayDeclareSecrets(plan []byte) bool {
	archive, err := zip.NewReader(bytes.NewReader(plan), int64(len(plan)))
	if err != nil {
		return true
	}
	return slices.ContainsFunc(archive.File, func(file *zip.File) bool {
		if !strings.HasPrefix(file.Name, "tfconfig/") {
			return false
		}
		source, err := fs.ReadFile(archive, file.Name)
		return err != nil || bytes.Contains(source, []byte("sensitive"))
	})
}

// IsRemotePlan reports whether plan is only a pointer to a run in HCP Terraform.
func IsRemotePlan(plan []byte) bool {
	var pointer struct {
		Format int `json:"remote_plan_format"`
	}
	return json.Unmarshal(plan, &pointer) == nil && pointer.Format != 0
}

// DependencyDigest returns a digest of the dependency lock file, whatever its
// line endings, or "" if there is none.
func (c *CLI) DependencyDigest() (string, error) {
	data, err := os.ReadFile(filepath.Join(c.dir, ".terraform.lock.hcl"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return Digest(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))), err
}

// Digest returns the SHA-256 of data, as sha256sum prints it.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
