package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/safeapply"
)

// planAfresh plans with a new data directory, so that no module, provider or
// selection left in the usual one can flatter the result.
func (in *incident) planAfresh(ctx context.Context, checkout string) (safeapply.Summary, error) {
	dataDir, cleanUp, err := scratch.Dir("verify")
	if err != nil {
		return safeapply.Summary{}, err
	}
	defer cleanUp()
	if err := in.seedDataDir(dataDir); err != nil {
		return safeapply.Summary{}, err
	}
	opts := in.opts.Runner
	opts.Workspace = in.site.State.Workspace
	opts.Env = overlay(opts.Env, map[string]string{"TF_DATA_DIR": dataDir})
	runner, err := in.newRunner(cmp.Or(checkout, in.site.Terraform.Dir()), &opts)
	if err != nil {
		return safeapply.Summary{}, err
	}
	if err := runner.Init(ctx, nil); err != nil {
		return safeapply.Summary{}, fmt.Errorf("initialising afresh: %w", err)
	}
	plan, err := runner.Plan(ctx, nil)
	if err != nil {
		return safeapply.Summary{}, err
	}
	if plan.State != in.site.State {
		return safeapply.Summary{}, ErrUnreconciled.because("the fresh plan is for the %s, not the %s. Give a checkout of the same configuration",
			plan.State, in.site.State)
	}
	return plan.Summary, nil
}

// seedDataDir carries over what was given to the first init and is in no file
// of the configuration: the backend's settings and any -plugin-dir.
func (in *incident) seedDataDir(dataDir string) error {
	usual := tfconfig.DataDir(in.site.Terraform.Dir(), in.site.Terraform.Getenv)
	for _, name := range []string{"terraform.tfstate", "plugin_path"} {
		data, err := os.ReadFile(filepath.Join(usual, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(dataDir, name), data, 0o600)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dataDir, tfconfig.WorkspaceFile), []byte(in.site.State.Workspace), 0o600)
}
