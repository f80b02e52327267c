package tfconfig

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// An input is a file of variables or backend settings that a user names. Bare
// Terraform reads it once, so it may be a pipe. We read it, and start several
// commands, and each reader after the first would take it for an empty file.

// descriptorPath matches the names under which a process opens what it has inherited.
var descriptorPath = lazy.MustCompile(`^/(dev/stdin|(dev|proc/self|proc/thread-self)/fd/\d+)$`)

// IsReadOnce reports whether another reader, or another process, might not find the same contents at path.
func IsReadOnce(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && (!info.Mode().IsRegular() || isDescriptor(path))
}

// isDescriptor follows links one at a time, since the last may lead on to an ordinary file.
func isDescriptor(path string) bool {
	const maxLinks = 40
	for range maxLinks {
		if descriptorPath().MatchString(filepath.Clean(path)) {
			return true
		}
		target, err := os.Readlink(path)
		if err != nil {
			return false
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return false
}

// ReadInput reads an input. Descriptors such as /dev/stdin belong to the whole
// process, so what they gave is kept for all later callers. A named pipe is read
// afresh, since its next writer may have other values, unless [KeepInput] has read it.
func ReadInput(path string) ([]byte, error) {
	if isDescriptor(path) {
		return KeepInput(path)
	}
	if data, found := KeptInput(path); found {
		return data, nil
	}
	return os.ReadFile(path)
}

// KeepInput is [ReadInput] for a process that serves one command line. It reads even a named pipe only once.
func KeepInput(path string) ([]byte, error) {
	if !IsReadOnce(path) {
		return os.ReadFile(path)
	}
	keeping.Lock()
	defer keeping.Unlock()
	if data, found := KeptInput(path); found {
		return data, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil {
		kept.Lock()
		defer kept.Unlock()
		kept.inputs = append(kept.inputs, keptInput{info, data})
	}
	return data, nil
}

// KeptInput returns what path gave earlier, if that was kept. It never waits for a writer.
func KeptInput(path string) (data []byte, found bool) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, false
	}
	kept.Lock()
	defer kept.Unlock()
	i := slices.IndexFunc(kept.inputs, func(k keptInput) bool { return k.isFrom(info) })
	if i < 0 {
		return nil, false
	}
	return kept.inputs[i].data, true
}

var (
	// keeping is held while reading, since two readers of one pipe would each get a part.
	keeping sync.Mutex
	kept    struct {
		sync.Mutex
		inputs []keptInput
	}
)

type keptInput struct {
	file fs.FileInfo
	data []byte
}

// isFrom goes by the file and not its name, since a descriptor's number is soon used again.
func (k keptInput) isFrom(file fs.FileInfo) bool {
	// A terminal's time moves with everything that is printed on it.
	isTerminal := file.Mode()&fs.ModeCharDevice != 0
	return os.SameFile(k.file, file) && (isTerminal || k.file.ModTime().Equal(file.ModTime()) && k.file.Size() == file.Size())
}
