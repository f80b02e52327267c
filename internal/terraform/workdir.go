package terraform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

const turnFile = "tfsafe.lock"

// TryTurn claims the working directory against other goroutines and processes.
// It returns nil if someone else has it. A crash frees it.
func (c *CLI) TryTurn() (release func(), err error) {
	lock := flock.New(filepath.Join(c.dataDir(), turnFile))
	var got bool
	if err = os.MkdirAll(c.dataDir(), 0o755); err == nil {
		got, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("claiming the working directory: %w", err)
	}
	if !got {
		return nil, nil
	}
	return func() { _ = lock.Unlock() }, nil
}

// NeedsInit reports whether the directory was never initialised, and must be.
func (c *CLI) NeedsInit() (bool, error) {
	entries, _ := os.ReadDir(c.dataDir()) // missing is empty
	installed := slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return e.Name() != turnFile && e.Name() != tfconfig.WorkspaceFile
	})
	if installed {
		_, err := c.Backend()
		return errors.Is(err, statelock.ErrNotInitialized), nil
	}
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		return false, err
	}
	return module.DeclaresBackend || module.NeedsInstall, nil
}
