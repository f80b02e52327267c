package tfcli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// DeclaredBackend returns what [CLI.Backend] would after an init. It runs nothing, whereas init needs
// providers, and creates a state on gcs, azurerm and pg. If there is no backend block, or only
// Terraform can tell what it means, the error wraps [statelock.ErrNotInitialized].
func (c *CLI) DeclaredBackend() (*statelock.Backend, error) {
	backend, err := c.declaredBackend()
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %w", c.dir, err, statelock.ErrNotInitialized)
	}
	return backend, nil
}

func (c *CLI) declaredBackend() (*statelock.Backend, error) {
	if c.settings.Empty() && len(c.ownDataDirs()) > 0 {
		return nil, errors.New("other commands here were given backend settings, so the block alone may name another state")
	}
	block, err := c.backendBlock()
	if err != nil {
		return nil, err
	}
	kind := statelock.BackendType(block.Type)
	if kind == statelock.Cloud || kind == statelock.Remote {
		return nil, errors.New("init chooses this backend's workspace")
	}
	settings, err := c.initSettings(block)
	if err != nil {
		return nil, err
	}
	workspace, _, err := c.wantedWorkspace()
	if err != nil {
		return nil, err
	}
	if kind == statelock.Local {
		dir, err := filepath.EvalSymlinks(c.dir)
		if err != nil {
			return nil, err
		}
		settings["path"] = pathIn(dir, cmp.Or(settings["path"], "terraform.tfstate"))
		settings["workspace_dir"] = pathIn(dir, cmp.Or(settings["workspace_dir"], "terraform.tfstate.d"))
	}
	return statelock.NewBackend(kind, settings, nil, &statelock.BackendOptions{Dir: c.dir, Workspace: workspace, Getenv: c.Getenv})
}

// backendBlock returns the block that both products would use, since telling them apart takes a command.
func (c *CLI) backendBlock() (*tfconfig.BackendBlock, error) {
	files, err := tfconfig.Files(c.dir)
	if err != nil {
		return nil, err
	}
	block, err := tfconfig.ReadBackendBlock(files, false)
	openTofus, openTofuErr := tfconfig.ReadBackendBlock(files, true)
	switch {
	case err != nil || openTofuErr != nil:
		return nil, cmp.Or(err, openTofuErr)
	case block == nil:
		return nil, errors.New("there is no backend block")
	case openTofus == nil || openTofus.File != block.File:
		return nil, errors.New("OpenTofu and Terraform would read different backend blocks")
	}
	return block, nil
}

// initSettings completes the block with each -backend-config in turn, in the form that [statelock.NewBackend] takes.
func (c *CLI) initSettings(block *tfconfig.BackendBlock) (map[string]string, error) {
	env := maps.Clone(c.env)
	env[argsVariable("init")] = c.initArgs(c.settings)
	flags, err := InheritedFlags(func(name string) string { return env[name] }, "init")
	if err != nil {
		return nil, err
	}
	config := tfconfig.BackendConfig{Parse: func(_, text string) cty.Value { return cty.StringVal(text) }, ReadFile: c.readSettings}
	for _, flag := range flags {
		if flag.Name == "backend-config" {
			config.Flags = append(config.Flags, flag.Value)
		}
	}
	values, err := config.Complete(block)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for name, value := range values {
		if value.IsNull() {
			continue
		}
		settings[name], err = settingText(value)
		if err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func (c *CLI) readSettings(name string) (map[string]tfconfig.Setting, error) {
	private := copies{cli: c}
	defer private.remove()
	file, err := private.readable(name)
	if err != nil {
		return nil, err
	}
	return tfconfig.ReadSettings(c.path(file))
}

// JSON is also HCL, but for these marks of a template, which an IAM policy may hold.
var templateEscaper = strings.NewReplacer("${", `\u0024{`, "%{", `\u0025{`)

// settingText writes a value as it would stand after -backend-config=NAME=.
func settingText(value cty.Value) (string, error) {
	if text, err := convert.Convert(value, cty.String); err == nil {
		return text.AsString(), nil
	}
	text, err := tfconfig.Setting{Value: value}.JSON()
	return templateEscaper.Replace(string(text)), err
}
