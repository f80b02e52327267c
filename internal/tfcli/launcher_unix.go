//go:build unix

package tfcli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// The launcher is a script that does what terraform-exec cannot: it sets
// TF_WORKSPACE and adds flags. Then it becomes the binary, and leaves no process
// or variable behind. Its orders come in launchVar, so all commands share one file.
const (
	launchVar      = "TFSAFE_LAUNCH"
	launcherScript = `eval "${` + launchVar + `:?}"` + "\n"
)

// program returns what terraform-exec should start.
func (c *CLI) program() (string, error) {
	if _, mustPass, err := c.wantedWorkspace(); !mustPass || err != nil {
		return c.binary, err
	}
	path, err := c.launcher()
	if err != nil {
		return "", fmt.Errorf("choosing a workspace needs a writable %s: %w", c.dataDir(), err)
	}
	return path, nil
}

// launcher returns the script's path. It is in the data directory, where providers run too.
func (c *CLI) launcher() (string, error) {
	script := "#!/bin/sh\n" + launcherScript
	if bash, found := findBash(); found {
		script = "#!" + bash + " -p\n" + launcherScript // -p reads no start-up file
	}
	path := filepath.Join(c.dataDir(), ownFolder, "launch-"+Digest([]byte(script))[:8])
	// A data directory that is restored from an artifact has often lost its modes.
	existing, _ := os.ReadFile(path)
	if _, err := exec.LookPath(path); err == nil && string(existing) == script {
		return path, nil
	}
	return path, writeProgram(path, script)
}

func findBash() (path string, found bool) {
	path, err := exec.LookPath("bash")
	return path, err == nil && filepath.IsAbs(path)
}

var shellName = lazy.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// launcherKeeps reports whether the shell would pass these variables on. Bash
// rewrites its own options, and dash drops a name such as TF_VAR_my-name.
func launcherKeeps(env map[string]string) bool {
	_, hasBash := findBash()
	for name := range env {
		if name == "SHELLOPTS" || name == "BASHOPTS" || !hasBash && !shellName().MatchString(name) {
			return false
		}
	}
	return true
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

// prepareLaunch puts the launcher's orders in env, if tf starts the launcher.
func (c *CLI) prepareLaunch(tf *tfexec.Terraform, cmd command, env map[string]string) (cleanUp func(), err error) {
	if tf.ExecPath() == c.binary {
		return func() {}, nil
	}
	workspace, mustPass, err := c.wantedWorkspace()
	if err != nil {
		return nil, err
	}
	orders := []string{"unset " + launchVar}
	if mustPass {
		orders = append(orders, "export TF_WORKSPACE="+plain.Word(workspace))
	}
	// Bash complains of a locale that is not installed, as is common in containers.
	if locale, set := env["LC_ALL"]; set {
		delete(env, "LC_ALL")
		orders = append(orders, "{ export LC_ALL="+plain.Word(locale)+"; } 2>/dev/null")
	}
	line := plain.Word(c.binary)
	if len(cmd.launchFlags) > 0 {
		// Flags go after the command's name, and before its operands.
		orders = append(orders, "shift")
		line += " " + cmd.name
		for _, flag := range cmd.launchFlags {
			line += " " + plain.Word(flag)
		}
	}
	orders = append(orders, cmd.launchScript, "exec "+line+` "$@"`)
	env[launchVar] = strings.Join(orders, "\n")
	return func() {}, nil
}
