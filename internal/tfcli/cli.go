// Package tfcli is the only code that talks to terraform-exec. It supplies
// what that library leaves to its callers: cancellation that never kills, a
// writer that never blocks or leaks, and an environment that keeps the
// workspace, the variables and TF_CLI_ARGS.
package tfcli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// ErrBinary means that there is no usable terraform or tofu.
var ErrBinary = errors.New("no usable Terraform or OpenTofu binary")

// Config says where and how to run Terraform.
type Config struct {
	Dir string
	// Binary is a path, or a name on PATH. The default is terraform, or else tofu.
	Binary string
	// Workspace overrides TF_WORKSPACE and the workspace selected in Dir.
	Workspace string
	// Env is laid over this process's environment.
	Env map[string]string
	// CleanEnv leaves out this process's environment, but for a few essentials.
	CleanEnv bool
	// Variables go to every command that may need them.
	Variables Variables
	// Contents stand in for files that another process has used up; see [CLI.Contents].
	Contents Contents
	// KillAfter, if positive, is how long an interrupted command may take to stop.
	KillAfter time.Duration
	// Double, if set, stands in for the binary.
	Double Double
}

// A CLI runs commands in one directory. It is safe for concurrent use, but
// commands that write to the directory should hold a [Claim].
type CLI struct {
	dir, binary string
	// workspace is the caller's choice, and pinned what a call found when it began.
	workspace, pinned string
	env               map[string]string
	variables         Variables
	killAfter         time.Duration
	double            Double
	// ownDataDir is set with settings. It may be relative to dir.
	settings   BackendSettings
	ownDataDir string
	cache      *cache
	once       *readOnce
	// learnt knows the secrets in the states and plans that have been read. learntPlan is the latest such plan's digest.
	learnt     *redact.Redactor
	learntPlan *atomic.Value
}

// cache is what is known of the binary. It lasts only as long as the CLI, since
// a version manager may choose another release in another directory.
type cache struct {
	version atomic.Pointer[tfmsg.Version]
	// asked is the idle instance that learnt the version. One later command can use it, and need not ask again.
	asked atomic.Pointer[tfexec.Terraform]

	mu sync.Mutex
	// A binary can be replaced by a wrapper, so direct holds only for this file.
	file   os.FileInfo
	direct bool
}

// New checks config and takes a copy of the environment, and of any variable file
// that can be read only once. It runs nothing.
func New(config Config) (*CLI, error) {
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; name the one that holds the Terraform configuration", dir)
	}
	c := &CLI{dir: dir, workspace: config.Workspace, env: environment(config), killAfter: config.KillAfter, cache: &cache{}}
	keepLockingOn(c.env)
	c.variables = Variables{Files: slices.Clone(config.Variables.Files), Values: maps.Clone(config.Variables.Values)}
	c.variables.JSON = maps.Clone(config.Variables.JSON)
	c.learnt = redact.New(nil)
	c.learntPlan = new(atomic.Value)
	c.once = &readOnce{contents: maps.Clone(config.Contents)}
	if err := c.load(c.variables.Files); err != nil {
		return nil, fmt.Errorf("reading variables: %w", err)
	}
	if config.Double != nil {
		return c, c.useDouble(config.Double)
	}
	c.binary, err = FindBinary(config.Binary)
	return c, err
}

// FindBinary resolves [Config.Binary] to an absolute path.
func FindBinary(name string) (string, error) {
	names := []string{name}
	if name == "" {
		names = []string{"terraform", "tofu"}
	}
	var err error
	for _, name := range names {
		var path string
		path, err = exec.LookPath(name)
		if err == nil {
			return filepath.Abs(path)
		}
	}
	if name == "" {
		return "", fmt.Errorf("%w: put terraform or tofu on PATH, or name one", ErrBinary)
	}
	return "", fmt.Errorf("%w: %w", ErrBinary, err)
}

// Dir returns the absolute working directory.
func (c *CLI) Dir() string { return c.dir }

// Binary returns the absolute path of the binary.
func (c *CLI) Binary() string { return c.binary }

// IsDirect reports whether the binary is Terraform itself, and not a wrapper
// such as a script, a version manager or a container client.
func (c *CLI) IsDirect() bool {
	if c.double != nil {
		return true
	}
	file, err := os.Stat(c.binary)
	if err != nil {
		return false
	}
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	if known := c.cache.file; known == nil || !os.SameFile(known, file) || !known.ModTime().Equal(file.ModTime()) {
		c.cache.file = file
		c.cache.direct = process.IsTerraform(c.binary)
	}
	return c.cache.direct
}

// Getenv reads the environment that commands run in.
func (c *CLI) Getenv(name string) string { return c.env[name] }

// Impatient returns a CLI that kills a cancelled command after a second. It is
// only for commands that change nothing, some of which ignore an interrupt.
func (c *CLI) Impatient() *CLI {
	impatient := *c
	impatient.killAfter = time.Second
	return &impatient
}
