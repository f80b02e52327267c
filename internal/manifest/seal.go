package manifest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"path/filepath"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Key makes digests that a manifest can show. A plain digest of a short
// secret would let any reader test guesses, so the key comes from the plan file,
// which is kept secret anyway.
type Key []byte

// KeyOf does not use the plan's SHA-256, since the manifest tells that.
func KeyOf(plan []byte) Key { return Key("tfsafe seal").with(plan) }

func (k Key) hash() hash.Hash { return hmac.New(sha256.New, k) }

func (k Key) with(data []byte) Key {
	h := k.hash()
	h.Write(data)
	return h.Sum(nil)
}

func (k Key) seal(parts ...string) string {
	return hex.EncodeToString(k.with([]byte(strings.Join(parts, "\x00"))))
}

// PortablePath returns how a manifest names path. What is in dir or its checkout
// is named from dir, so that an apply in another checkout looks at its own.
func PortablePath(dir, path string) (string, error) {
	if strings.TrimSpace(path) == "" {
		return "", errors.New("a path to bind the plan to is empty; give one, or leave it out")
	}
	top, found := tfconfig.Checkout(dir)
	if !found {
		top = dir
	}
	if inside, err := filepath.Rel(top, path); err == nil && filepath.IsLocal(inside) {
		path, err = filepath.Rel(dir, path)
		if err != nil {
			return "", err
		}
	}
	return filepath.ToSlash(filepath.Clean(path)), nil
}

// ResolvePath follows ".." from where dir really is, as Terraform would.
func ResolvePath(dir, portable string) string {
	path := filepath.FromSlash(portable)
	if filepath.IsAbs(path) {
		return path
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return filepath.Join(dir, path)
}

// An Upstream is the outputs of another root module, as they were while planning.
type Upstream struct {
	Dir   string          `json:"dir"`
	State statelock.State `json:"state"`
	// Outputs holds a seal for each name.
	Outputs map[string]string `json:"outputs"`
}

// SealOutputs also keys its seals with the upstream's lineage, since a plan's reader may have no right to that state.
func (k Key) SealOutputs(published tfcli.Published) map[string]string {
	key := k.with([]byte(published.Lineage))
	seals := map[string]string{}
	for name, output := range published.Outputs {
		seals[name] = key.seal(name, string(output.Type), string(output.Value))
	}
	return seals
}
