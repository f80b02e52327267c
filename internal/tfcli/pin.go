package tfcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// ErrRepointed means that the directory was initialised for another state after a call began.
var ErrRepointed = errors.New("the directory was pointed at another state")

// pin returns a CLI whose commands reach state and no other, whatever is initialised or
// selected in the directory from now on. It has its own copy of the backend's record.
func (c *CLI) pin(state statelock.State) (_ *CLI, release func(), err error) {
	parent := filepath.Join(c.dataDir(), ownFolder)
	removeUnusedPins(parent)
	name := pinPrefix + record.NewID()
	dir := filepath.Join(parent, name)
	remove := func() { _ = os.RemoveAll(dir) } // a later pin tries again
	defer func() {
		if err != nil {
			remove()
		}
	}()
	if err := c.copyDataDir(dir); err != nil {
		return nil, nil, fmt.Errorf("copying the backend's record: %w", err)
	}

	pinned := c.InWorkspace(state.Workspace)
	pinned.env = maps.Clone(c.env)
	pinned.ownDataDir = filepath.Join(cmp.Or(c.env["TF_DATA_DIR"], ".terraform"), ownFolder, name)
	backend, err := pinned.Backend()
	if err != nil {
		return nil, nil, err
	}
	if backend.State() != state {
		return nil, nil, fmt.Errorf("%w, the %s", ErrRepointed, backend.State())
	}
	return pinned, remove, nil
}

const pinPrefix = "pin-"

// copyDataDir makes dir a data directory with a copy of our backend's record, and links to the rest.
func (c *CLI) copyDataDir(dir string) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	for _, shared := range []string{"providers", "modules"} {
		if _, err := os.Stat(filepath.Join(c.dataDir(), shared)); err != nil {
			continue
		}
		if err := os.Symlink(filepath.Join("..", "..", shared), filepath.Join(dir, shared)); err != nil {
			return err
		}
	}
	source := filepath.Join(c.dataDir(), tfconfig.BackendRecordFile)
	if c.ownDataDir != "" {
		source = c.ownRecord()
	}
	data, err := os.ReadFile(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the state is local
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, tfconfig.BackendRecordFile), data, 0o600)
}

// removeUnusedPins removes those that crashes left, since a record holds credentials.
func removeUnusedPins(parent string) {
	entries, _ := os.ReadDir(parent) // missing is empty
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), pinPrefix) && time.Since(info.ModTime()) > unusedFor {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
}

// Pull is [CLI.StatePull] for this state and no other. It creates no workspace, as reading a missing one would.
func (c *CLI) Pull(ctx context.Context, state statelock.State) ([]byte, error) {
	pinned, release, err := c.Impatient().pin(state)
	if err != nil {
		return nil, err
	}
	defer release()
	if state.Workspace != statelock.DefaultWorkspace {
		if exists, err := pinned.HasWorkspace(ctx, state.Workspace); err == nil && !exists {
			return nil, nil
		}
	}
	return pinned.StatePull(ctx)
}
