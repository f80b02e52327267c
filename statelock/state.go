package statelock

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tfsafe/tfsafe/internal/redact"
)

// State identifies one Terraform state. It holds no secret, and two checkouts
// that point at one state get equal keys, provided that they call its server by
// one name.
type State struct {
	Backend BackendType `json:"backend"`
	// Location says where this workspace's state is kept, in a form that depends on the backend.
	Location  string `json:"location"`
	Workspace string `json:"workspace"`
}

const keySize = 16

// keyMark comes before the key, in a location that has lost part of what the key is a digest of.
const keyMark = "#key="

// withoutTokens masks what may be a token in the path of an http backend.
func (s State) withoutTokens() State {
	if s.Backend != HTTP || strings.Contains(s.Location, keyMark) {
		return s
	}
	address, _, _ := strings.Cut(s.Location, "?")
	if masked := redact.Path(address); masked != address {
		s.Location = masked + keyMark + s.Key()
	}
	return s
}

// UnmarshalJSON masks a location that was stored with a token in it, so that it equals the same state's today.
func (s *State) UnmarshalJSON(data []byte) error {
	type fields State
	err := json.Unmarshal(data, (*fields)(s))
	*s = s.withoutTokens()
	return err
}

// Key returns a digest of the state's location, for use as a segment of a store key.
func (s State) Key() string {
	_, kept, _ := strings.Cut(s.Location, keyMark)
	if key, err := hex.DecodeString(kept); s.Backend == HTTP && err == nil && len(key) == keySize {
		return kept
	}
	if s.Backend == Remote {
		s.Backend = Cloud // two ways to reach the same workspaces
	}
	sum := sha256.Sum256([]byte(string(s.Backend) + "\x00" + s.Location))
	return hex.EncodeToString(sum[:keySize])
}

func (s State) String() string {
	if s.Workspace == DefaultWorkspace {
		return fmt.Sprintf("%s state %s", s.Backend, s.Location)
	}
	return fmt.Sprintf("%s state %s (workspace %s)", s.Backend, s.Location, s.Workspace)
}
