package tfcli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// A directory's backend is whatever `terraform init` last recorded in its data
// directory, so two callers with different settings would repoint each other.
// Each set of settings therefore gets a data directory of its own, inside the
// usual one, which holds only that record. Modules and providers stay shared.
const (
	ownFolder = "tfsafe"
	// A record holds credentials, and each new token makes another. Those not used for this long are removed.
	unusedFor = 7 * 24 * time.Hour
)

// ErrBackendChanged means that the backend block is not the one that the directory was initialised with.
var ErrBackendChanged = errors.New("the backend block has changed since this directory was initialised, and a plan against an empty state " +
	"would make everything twice; move the state with `terraform init -migrate-state`, or initialise with Reconfigure if it is already there")

// BackendSettings complete a partial backend block.
type BackendSettings struct {
	// Values win over Files, which are relative to the working directory.
	Values map[string]string
	Files  []string
}

// Empty reports whether there are none.
func (s BackendSettings) Empty() bool { return len(s.Values) == 0 && len(s.Files) == 0 }

// WithBackend returns a CLI that uses the backend that these settings give, as
// their files now stand, whatever the directory is initialised for.
func (c *CLI) WithBackend(settings BackendSettings) (*CLI, error) {
	own := *c
	own.settings = settings
	own.ownDataDir = ""
	if settings.Empty() {
		return &own, nil
	}
	identity, err := json.Marshal(settings.Values)
	if err != nil {
		return nil, err
	}
	for _, name := range settings.Files {
		data, err := c.readInput(name)
		if err != nil {
			return nil, fmt.Errorf("reading the backend's settings: %w", err)
		}
		identity = append(identity, Digest(data)...)
	}
	// Relative if the usual one is, so that a Terraform run elsewhere by a data source cannot land in it.
	own.ownDataDir = filepath.Join(cmp.Or(c.env["TF_DATA_DIR"], ".terraform"), ownFolder, "backend-"+Digest(identity)[:24])
	now := time.Now()
	_ = os.Chtimes(c.path(own.ownDataDir), now, now) // it may not exist yet
	return &own, nil
}

// usesOwnDataDir leaves out get, since modules are shared, and apply, which
// takes its backend from the plan. So provisioners never inherit our directory.
func (c *CLI) usesOwnDataDir(command string) bool {
	return c.ownDataDir != "" && command != "apply" && command != "get"
}

// Backend reads the backend, for the workspace that commands use.
func (c *CLI) Backend() (*statelock.Backend, error) {
	if c.double != nil && c.declaresBackend() {
		return c.declaredBackend()
	}
	workspace, _, err := c.wantedWorkspace()
	if err != nil {
		return nil, err
	}
	return statelock.ReadBackend(c.dir, &statelock.BackendOptions{Workspace: workspace, Getenv: func(name string) string {
		if name == "TF_DATA_DIR" && c.ownDataDir != "" {
			return c.ownDataDir
		}
		return c.env[name]
	}})
}

func (c *CLI) dataDir() string { return tfconfig.DataDir(c.dir, c.Getenv) }

func (c *CLI) path(name string) string { return pathIn(c.dir, name) }

func pathIn(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func (c *CLI) ownRecord() string {
	return filepath.Join(c.path(c.ownDataDir), tfconfig.BackendRecordFile)
}

func (c *CLI) ownDataDirs() []string {
	parent := filepath.Join(c.dataDir(), ownFolder)
	names, _ := fs.Glob(os.DirFS(parent), "backend-*") // the pattern is valid
	for i, name := range names {
		names[i] = filepath.Join(parent, name)
	}
	return names
}

// makeOwnDataDir links the shared parts into the CLI's own data directory.
func (c *CLI) makeOwnDataDir() error {
	for _, dir := range c.ownDataDirs() {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > unusedFor {
			_ = os.RemoveAll(dir) // the next init tries again
		}
	}
	own := c.path(c.ownDataDir)
	err := errors.Join(os.MkdirAll(filepath.Join(c.dataDir(), "providers"), 0o755), os.MkdirAll(filepath.Join(c.dataDir(), "modules"), 0o755),
		os.MkdirAll(filepath.Dir(own), 0o755), os.MkdirAll(own, 0o700))
	for _, name := range []string{"providers", "modules"} {
		if linkErr := os.Symlink(filepath.Join("..", "..", name), filepath.Join(own, name)); !errors.Is(linkErr, fs.ErrExist) {
			err = errors.Join(err, linkErr)
		}
	}
	return err
}

// AdoptBackend makes what the directory is now initialised for the CLI's own backend.
func (c *CLI) AdoptBackend() error {
	record, err := os.ReadFile(filepath.Join(c.dataDir(), tfconfig.BackendRecordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return errNoBackendBlock
	}
	if err := errors.Join(err, c.makeOwnDataDir()); err != nil {
		return err
	}
	return durable.WriteFile(c.ownRecord(), record)
}

// SettingsFor returns settings that stand for a backend's record, as if an init had just made it from them. They are no good for an init.
func (c *CLI) SettingsFor(record tfconfig.BackendRecord) (BackendSettings, error) {
	data, err := json.Marshal(map[string]any{"version": 3, "backend": map[string]any{"type": record.Type, "config": record.Config, "hash": record.Hash}})
	if err != nil {
		return BackendSettings{}, err
	}
	settings := BackendSettings{Values: map[string]string{"record": Digest(data)}}
	own, err := c.WithBackend(settings)
	if err == nil {
		err = own.makeOwnDataDir()
	}
	if err != nil {
		return BackendSettings{}, err
	}
	return settings, durable.WriteFile(own.ownRecord(), data)
}

var errNoBackendBlock = errors.New("backend settings were given, but the configuration has no backend block, so the state would be local; add one")

// A blockIdentity is the backend block that an init saw, without the caller's settings.
type blockIdentity struct {
	Type string
	Hash uint64
}

// readBlockIdentity returns the zero value if there is no readable record.
func readBlockIdentity(dataDir string) blockIdentity {
	record, _ := tfconfig.ReadBackendRecord(dataDir)
	if record == nil {
		return blockIdentity{}
	}
	return blockIdentity{Type: record.Type, Hash: record.Hash}
}

// lastInitialisedBlock returns the block of the latest init here, whoever ran it.
func (c *CLI) lastInitialisedBlock() (block blockIdentity) {
	var latest time.Time
	for _, dir := range append(c.ownDataDirs(), c.dataDir()) {
		info, err := os.Stat(filepath.Join(dir, tfconfig.BackendRecordFile))
		if err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
			block = readBlockIdentity(dir)
		}
	}
	return block
}
