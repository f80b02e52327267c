package statelock

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// State identifies one Terraform state. It holds no secret, and two checkouts
// that point at one state get equal values.
type State struct {
	Backend BackendType `json:"backend"`
	// Location says where this workspace's state is kept, in a form that depends on the backend.
	Location  string `json:"location"`
	Workspace string `json:"workspace"`
}

// Key returns a digest of the state's location, for use as a segment of a store key.
func (s State) Key() string {
	sum := sha256.Sum256([]byte(string(s.Backend) + "\x00" + s.Location))
	return hex.EncodeToString(sum[:16])
}

func (s State) String() string {
	if s.Workspace == DefaultWorkspace {
		return fmt.Sprintf("%s state %s", s.Backend, s.Location)
	}
	return fmt.Sprintf("%s state %s (workspace %s)", s.Backend, s.Location, s.Workspace)
}

// identify builds the identity from an allow-list of settings. Stored records
// are keyed by it, so a location's form must never change.
func identify(b *Backend) (State, error) {
	state := State{Backend: b.kind, Workspace: b.workspace}
	var err error
	switch b.kind {
	case Local:
		state.Location = localPath(b)
	case HTTP:
		state.Location, err = publicURL(b.Setting("address", "TF_HTTP_ADDRESS"))
	case S3:
		key := b.Setting("key")
		if b.workspace != DefaultWorkspace {
			key = path.Join(cmp.Or(b.Setting("workspace_key_prefix"), "env:"), b.workspace, key)
		}
		state.Location = b.Setting("bucket") + "/" + key
	default:
		state.Location = path.Join(b.Setting("bucket"), b.Setting("prefix"), b.Setting("key"), b.Setting("path"), b.workspace)
	}
	return state, err
}

func localPath(b *Backend) string {
	file := cmp.Or(b.Setting("path"), "terraform.tfstate")
	if b.workspace != DefaultWorkspace {
		file = filepath.Join(cmp.Or(b.Setting("workspace_dir"), "terraform.tfstate.d"), b.workspace, "terraform.tfstate")
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(resolveLinks(b.dir), file)
	}
	return resolveLinks(filepath.Clean(file))
}

// resolveLinks resolves as much of file as exists, so that the result is the
// same before and after the first apply.
func resolveLinks(file string) string {
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		return resolved
	}
	if dir := filepath.Dir(file); dir != file {
		return filepath.Join(resolveLinks(dir), filepath.Base(file))
	}
	return file
}

// publicURL drops credentials. A query may choose the state or hold a token,
// so parameters named like secrets are dropped and the rest become a digest.
func publicURL(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return "", errors.New("the address is missing or not a URL; set address or TF_HTTP_ADDRESS")
	}
	query := u.Query()
	for name := range query {
		if isSecretParameter(name) {
			query.Del(name)
		}
	}
	public := u.Scheme + "://" + strings.ToLower(u.Host) + u.EscapedPath()
	if len(query) > 0 {
		sum := sha256.Sum256([]byte(query.Encode()))
		public += "?" + hex.EncodeToString(sum[:6])
	}
	return public, nil
}

func isSecretParameter(name string) bool {
	name = strings.ToLower(name)
	for _, word := range []string{"token", "secret", "password", "signature", "credential", "api_key", "apikey"} {
		if strings.Contains(name, word) {
			return true
		}
	}
	return name == "sig" || name == "auth"
}
