package tfcli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// A sandbox is the configuration with a throwaway local state in place of its
// backend. Terraform ignores -state beside a backend, so this is the only way to
// have it read another state with the configuration's keys and providers.
type sandbox struct {
	*CLI
	statePath string
	remove    func()
}

const (
	// Override files apply in the order of their names, and the last backend wins.
	sandboxOverrideFile = "zzzz_tfsafe_override.tf"
	sandboxOverride     = "terraform {\n  backend \"local\" {}\n}\n"
	// sandboxBackend is what an init would record. A real one would ask the registry about providers.
	sandboxBackend = `{"version": 3, "backend": {"type": "local", "config": {"path": null, "workspace_dir": null}}}`
)

func (c *CLI) newSandbox() (_ *sandbox, err error) {
	backend, err := c.Backend()
	if err != nil {
		return nil, err
	}
	root, remove, err := scratch.Dir("sandbox")
	if err != nil {
		return nil, err
	}
	box := *c
	box.cache = &cache{}
	box.settings = BackendSettings{}
	box.ownDataDir = ""
	box.env = maps.Clone(c.env)
	box.env["TF_DATA_DIR"] = filepath.Join(root, "data")
	s := &sandbox{CLI: &box, remove: remove}
	box.dir, err = mirror(c.dir, filepath.Join(root, "files"))
	if err == nil {
		err = s.furnish(c.dataDir(), backend.Workspace())
	}
	if err != nil {
		remove()
		return nil, fmt.Errorf("making a scratch copy of the configuration: %w", err)
	}
	return s, nil
}

// OpenTofu encrypts plans only if told to, and a plan holds the state. So these files
// encrypt a sandbox's plans, with a key that is only ever in the environment.
const (
	planKeyVariable = "tfsafe_scratch_key"
	planKeyFile     = `variable "` + planKeyVariable + `" { sensitive = true }`
	planKeyOverride = `terraform {
  encryption {
    key_provider "pbkdf2" "tfsafe_scratch" {
      passphrase = var.` + planKeyVariable + `
      iterations = 200000
    }
    method "aes_gcm" "tfsafe_scratch" { keys = key_provider.pbkdf2.tfsafe_scratch }
    plan { method = method.aes_gcm.tfsafe_scratch }
  }
}`
)

// newPlanningSandbox returns a sandbox whose plan files are as private as its state.
func (c *CLI) newPlanningSandbox(ctx context.Context) (*sandbox, error) {
	version, err := c.Version(ctx)
	if err != nil {
		return nil, err
	}
	s, err := c.newSandbox()
	if err != nil || version.Product != tfmsg.OpenTofu || !c.MayEncryptState() {
		return s, err
	}
	s.env["TF_VAR_"+planKeyVariable] = rand.Text()
	err = errors.Join(s.addFile("zzzz_tfsafe_key.tf", planKeyFile), s.addFile("zzzz_tfsafe_key_override.tf", planKeyOverride))
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

// addFile first removes any link of that name, which leads to the real directory.
func (s *sandbox) addFile(name, text string) error {
	path := filepath.Join(s.dir, name)
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// mirror links all that is in dir and above it, so that relative paths lead
// where they did. It leaves out dir's local states, and returns dir's twin.
func mirror(dir, root string) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	twinOf := func(path string) string { return filepath.Join(root, path[len(filepath.VolumeName(path)):]) }
	if err := os.MkdirAll(twinOf(dir), 0o700); err != nil {
		return "", err
	}
	skipped := []string{"terraform.tfstate", "terraform.tfstate.backup", "terraform.tfstate.d", ".terraform.tfstate.lock.info", "errored.tfstate"}
	for at := dir; ; at, skipped = filepath.Dir(at), []string{filepath.Base(at)} {
		entries, _ := os.ReadDir(at) // Terraform says so if it needs what is there
		for _, entry := range entries {
			if slices.Contains(skipped, entry.Name()) {
				continue
			}
			if err := os.Symlink(filepath.Join(at, entry.Name()), filepath.Join(twinOf(at), entry.Name())); err != nil {
				return "", err
			}
		}
		if at == filepath.Dir(at) {
			return twinOf(dir), nil
		}
	}
}

func (s *sandbox) furnish(realDataDir, workspace string) error {
	s.statePath = filepath.Join(s.dir, "terraform.tfstate")
	if workspace != statelock.DefaultWorkspace {
		s.statePath = filepath.Join(s.dir, "terraform.tfstate.d", workspace, "terraform.tfstate")
	}
	dataDir := s.dataDir()
	err := errors.Join(
		os.MkdirAll(filepath.Dir(s.statePath), 0o700),
		s.addFile(sandboxOverrideFile, sandboxOverride),
		os.Mkdir(dataDir, 0o700),
		os.WriteFile(filepath.Join(dataDir, "terraform.tfstate"), []byte(sandboxBackend), 0o600),
		os.WriteFile(filepath.Join(dataDir, tfconfig.WorkspaceFile), []byte(workspace), 0o600),
	)
	for _, name := range []string{"providers", "modules"} {
		if _, missing := os.Stat(filepath.Join(realDataDir, name)); !errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, os.Symlink(filepath.Join(realDataDir, name), filepath.Join(dataDir, name)))
		}
	}
	return err
}

func (s *sandbox) clear() error { return os.RemoveAll(s.statePath) }

func (s *sandbox) push(ctx context.Context, state []byte) error {
	return s.Impatient().quietly(ctx, command{name: "state push"}, pushing(state, 0))
}

// Decrypt has OpenTofu read an encrypted state with the configuration's keys.
// The result stays in memory.
func (c *CLI) Decrypt(ctx context.Context, state []byte) ([]byte, error) {
	s, err := c.newSandbox()
	if err != nil {
		return nil, err
	}
	defer s.remove()
	if err := os.WriteFile(s.statePath, state, 0o600); err != nil {
		return nil, err
	}
	return s.Impatient().StatePull(ctx)
}

// Encrypt returns a state as the configuration would have it stored. Like any
// push, it raises the serial by one.
func (c *CLI) Encrypt(ctx context.Context, state []byte) ([]byte, error) {
	s, err := c.newSandbox()
	if err != nil {
		return nil, err
	}
	defer s.remove()
	if err := s.push(ctx, state); err != nil {
		return nil, err
	}
	return os.ReadFile(s.statePath)
}
