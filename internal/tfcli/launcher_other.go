//go:build !unix

package tfcli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

func (c *CLI) program() (string, error) { return c.binary, nil }

func (*CLI) launcher() (string, error) { return "", errors.ErrUnsupported }

func launcherKeeps(map[string]string) bool { return false }

// prepareLaunch works around terraform-exec stripping TF_WORKSPACE, where no
// script can put it back. It selects the workspace in a temporary data directory
// that links to the real one, so the user's own selection stays as it is.
func (c *CLI) prepareLaunch(_ *tfexec.Terraform, cmd command, env map[string]string) (cleanUp func(), err error) {
	linked := tfconfig.DataDir(c.dir, func(name string) string { return env[name] })
	selected, selectedErr := tfconfig.SelectedWorkspace(linked)
	wanted, _, err := c.wantedWorkspace()
	if err := errors.Join(err, selectedErr); err != nil || wanted == selected || cmd.name == "init" || cmd.name == "get" {
		return func() {}, err
	}
	private, cleanUp, err := scratch.Dir("data")
	if err != nil {
		return nil, err
	}
	err = os.WriteFile(filepath.Join(private, tfconfig.WorkspaceFile), []byte(wanted), 0o600)
	entries, _ := os.ReadDir(linked) // missing is empty
	for _, entry := range entries {
		if name := entry.Name(); name != tfconfig.WorkspaceFile {
			err = errors.Join(err, os.Symlink(filepath.Join(linked, name), filepath.Join(private, name)))
		}
	}
	if err != nil {
		cleanUp()
		return nil, fmt.Errorf("selecting workspace %s (run `terraform workspace select` instead): %w", wanted, err)
	}
	env["TF_DATA_DIR"] = private
	return cleanUp, nil
}
