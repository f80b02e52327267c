package holder

import (
	"os"
	"path/filepath"
	"time"

	"github.com/tfsafe/tfsafe/store"
)

// A Witness is an empty file on this machine, whose time is when a run's Terraform had its lock. If
// the run is killed before it learns the lock's ID, that time is what shows the lock to be its own.
// The run's record gets the time too, but a write to the store is slower and the kill may come first.
// Without either, the verdict is only Unknown.
type Witness struct{ path string }

// Witness returns the witness of an attempt, whether or not it has noted anything.
func (j Judge) Witness(attemptID string) Witness {
	if j.LocalDir == "" || store.CheckKey(attemptID) != nil {
		return Witness{}
	}
	return Witness{filepath.Join(j.LocalDir, "witnesses", attemptID)}
}

// Note records that Terraform has the lock now, and reports whether it could.
func (w Witness) Note() bool {
	return w.path != "" && os.MkdirAll(filepath.Dir(w.path), 0o700) == nil && os.WriteFile(w.path, nil, 0o600) == nil
}

// Remove takes the note back, and removes any that crashes left over a week ago.
func (w Witness) Remove() {
	if os.Remove(w.path) != nil {
		return
	}
	others, _ := os.ReadDir(filepath.Dir(w.path))
	for _, other := range others {
		stale := Witness{filepath.Join(filepath.Dir(w.path), other.Name())}
		if time.Since(stale.noted()) > 7*24*time.Hour {
			_ = os.Remove(stale.path)
		}
	}
}

// noted returns the zero time if there is no note.
func (w Witness) noted() time.Time {
	info, err := os.Stat(w.path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
