package changelock

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Target is what one lock covers: a directory and workspace. Targets with one
// state are one target, so separate checkouts agree.
type Target struct {
	State statelock.State `json:"state"`
	// Dir is slash-separated and starts from the top of the checkout. It serves
	// rules and messages.
	Dir string `json:"dir"`
}

// TargetOf returns the target of b. Outside a git checkout, its Dir starts from
// the current directory.
func TargetOf(b *statelock.Backend) Target {
	dir := realPath(b.Dir())
	top, found := tfconfig.Checkout(dir)
	if !found {
		top, _ = os.Getwd() // without one, Rel fails and the directory stays absolute
	}
	if relative, err := filepath.Rel(realPath(top), dir); err == nil {
		dir = relative
	}
	return Target{State: b.State(), Dir: filepath.ToSlash(dir)}
}

func realPath(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

func (t Target) String() string {
	return plain.Line(fmt.Sprintf("%s (workspace %s)", t.Dir, t.State.Workspace))
}

// same compares the locations first only to spare most targets the hashing.
func (t Target) same(other Target) bool {
	return t.State.Location == other.State.Location && t.State.Key() == other.State.Key()
}
