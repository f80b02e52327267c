package safeapply

import (
	"os"
	"path/filepath"
	"slices"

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

// privatePlanFile writes data where nobody else can read or swap it.
func privatePlanFile(data []byte) (path string, cleanUp func(), err error) {
	dir, cleanUp, err := scratch.Dir("plan")
	if err != nil {
		return "", nil, err
	}
	path = filepath.Join(dir, "saved.tfplan")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		cleanUp()
		return "", nil, err
	}
	return path, cleanUp, nil
}

func withPlanFile[T any](data []byte, use func(file string) (T, error)) (T, error) {
	file, cleanUp, err := privatePlanFile(data)
	if err != nil {
		return *new(T), err
	}
	defer cleanUp()
	return use(file)
}
