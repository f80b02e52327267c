package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// configure gives tf the environment for one command.
func (c *CLI) configure(tf *tfexec.Terraform, cmd command, id string) (cleanUp func(), err error) {
	// SetEnv rejects TF_VAR_* and TF_CLI_ARGS*, which users rely on. It keeps
	// the map, though, so they can go in after the check. A test pins this.
	env := map[string]string{}
	err = tf.SetEnv(env)
	maps.Copy(env, c.env)
	maps.Copy(env, cmd.env)
	env[markerVar] = id

	if runtime.GOOS != "windows" {
		// The default is a kill 60 s after the interrupt. Zero waits for ever.
		err = errors.Join(err, tf.SetWaitDelay(max(c.killAfter, 0)))
	}
	// terraform-exec takes this variable only from our own environment.
	userAgent := cmd.userAgent
	if extra := c.env["TF_APPEND_USER_AGENT"]; extra != os.Getenv("TF_APPEND_USER_AGENT") {
		userAgent = extra + " " + userAgent
	}
	if err := errors.Join(err, tf.SetAppendUserAgent(userAgent)); err != nil {
		return nil, err
	}
	if cmd.anyWorkspace {
		return func() {}, nil
	}
	return c.selectWorkspace(env)
}

// selectWorkspace works around terraform-exec dropping TF_WORKSPACE. It selects
// the workspace in a private data directory that links to the real one, so the
// user's own selection stays as it is.
func (c *CLI) selectWorkspace(env map[string]string) (cleanUp func(), err error) {
	selected, err := tfconfig.SelectedWorkspace(c.dataDir())
	wanted := cmp.Or(c.workspace, c.env["TF_WORKSPACE"], selected)
	if err != nil || wanted == selected {
		return func() {}, err
	}
	entries, err := os.ReadDir(c.dataDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	private, err := os.MkdirTemp("", "tfsafe-data-")
	if err != nil {
		return nil, err
	}
	cleanUp = func() { _ = os.RemoveAll(private) }
	err = os.WriteFile(filepath.Join(private, tfconfig.WorkspaceFile), []byte(wanted), 0o600)
	for _, entry := range entries {
		if name := entry.Name(); name != tfconfig.WorkspaceFile {
			err = errors.Join(err, os.Symlink(filepath.Join(c.dataDir(), name), filepath.Join(private, name)))
		}
	}
	if err != nil {
		cleanUp()
		return nil, fmt.Errorf("selecting workspace %s (run `terraform workspace select` instead): %w", wanted, err)
	}
	env["TF_DATA_DIR"] = private
	return cleanUp, nil
}
