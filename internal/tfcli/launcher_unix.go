//go:build unix

package tfcli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/hashicorp/terraform-exec/tfexec"
)

// terraform-exec strips TF_WORKSPACE, so this script puts it back and then
// becomes the binary. It is in the data directory, where programs can run.
const launcher = `export TF_WORKSPACE="$TFSAFE_LAUNCH_WORKSPACE"
set -- "$TFSAFE_LAUNCH_BINARY" "$@"
unset TFSAFE_LAUNCH_WORKSPACE TFSAFE_LAUNCH_BINARY
exec "$@"
`

// program returns what terraform-exec should start.
func (c *CLI) program() (string, error) {
	if _, mustPass, err := c.wantedWorkspace(); !mustPass || err != nil {
		return c.binary, err
	}
	// dash drops variables with a hyphen in their name, such as TF_VAR_my-name.
	script := "#!/bin/sh\n" + launcher
	if bash, err := exec.LookPath("bash"); err == nil && filepath.IsAbs(bash) {
		script = "#!" + bash + " -p\n" + launcher // -p reads no start-up file
	}
	path := filepath.Join(c.dataDir(), ownFolder, "launch-"+Digest([]byte(script))[:8])
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := writeProgram(path, script); err != nil {
		return "", fmt.Errorf("choosing a workspace needs a writable %s: %w", c.dataDir(), err)
	}
	return path, nil
}

func writeProgram(path, script string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A child forked now would hold the file open, and running it would fail as "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	f, err := os.CreateTemp(filepath.Dir(path), ".launch-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(script)
	if err := errors.Join(err, f.Chmod(0o755), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func (c *CLI) passWorkspace(tf *tfexec.Terraform, _ string, env map[string]string) (cleanUp func(), err error) {
	if tf.ExecPath() != c.binary {
		env["TFSAFE_LAUNCH_BINARY"] = c.binary
		env["TFSAFE_LAUNCH_WORKSPACE"], _, err = c.wantedWorkspace()
	}
	return func() {}, err
}
