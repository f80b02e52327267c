package statelock

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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

// Key returns a digest of the state's location, for use as a segment of a store key.
func (s State) Key() string {
	if s.Backend == Remote {
		s.Backend = Cloud // two ways to reach the same workspaces
	}
	sum := sha256.Sum256([]byte(string(s.Backend) + "\x00" + s.Location))
	return hex.EncodeToString(sum[:16])
}

func (s State) String() string {
	if s.Workspace == DefaultWorkspace {
		return fmt.Sprintf("%s state %s", s.Backend, s.Location)
	}
	return fmt.Sprintf("%s state %s (workspace %s)", s.Backend, s.Location, s.Workspace)
}
