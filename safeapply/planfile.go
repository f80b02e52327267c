package safeapply

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/scratch"
)

// A planFile is where a plan is to be saved. The zero value is nowhere.
type planFile struct {
	path string
	// isStream is true for a device, a pipe or an inherited descriptor, which nothing can be applied from.
	isStream bool
}

// newPlanFile also makes any earlier plan there unusable.
func newPlanFile(name string) (planFile, error) {
	if name == "" {
		return planFile{}, nil
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return planFile{}, err
	}
	info, err := os.Stat(path)
	isDescriptor := slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, filepath.Dir(path))
	if err == nil && (!info.Mode().IsRegular() || isDescriptor) {
		return planFile{path: path, isStream: true}, nil
	}
	return planFile{path: path}, explainManifest(manifest.Remove(path))
}

// keptAt returns the path that the plan can be loaded from, or "".
func (f planFile) keptAt() string {
	if f.isStream {
		return ""
	}
	return f.path
}

func (f planFile) save(plan *Plan) error {
	if f.isStream {
		return os.WriteFile(f.path, plan.bytes(), 0o600)
	}
	if err := durable.WriteFile(f.path, plan.bytes()); err != nil {
		return err
	}
	return manifest.Write(f.path, plan.manifest)
}

// A planDir holds plans where nobody else can read or swap them. Making one starts
// a process, so a run's plans share it. The zero value is ready to use.
type planDir struct {
	mu     sync.Mutex
	path   string
	remove func()
	files  int
}

// write puts data in a new file.
func (d *planDir) write(data []byte) (path string, remove func(), err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.path == "" {
		d.path, d.remove, err = scratch.Dir("plan")
	}
	if err != nil {
		return "", nil, err
	}
	d.files++
	path = filepath.Join(d.path, fmt.Sprintf("%d.tfplan", d.files))
	return path, func() { _ = os.Remove(path) }, os.WriteFile(path, data, 0o600) // close removes what stays
}

func (d *planDir) close() {
	if d.remove != nil {
		d.remove()
	}
}

func withPlanFile[T any](dir *planDir, data []byte, use func(file string) (T, error)) (T, error) {
	file, remove, err := dir.write(data)
	if err != nil {
		return *new(T), err
	}
	defer remove()
	return use(file)
}
