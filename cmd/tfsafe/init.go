package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func newInitCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Initialise the directory; run and plan do so if it never was", Args: cobra.NoArgs}
	var opts safeapply.InitOptions
	addSettings(cmd.Flags(), settings.Terraform)
	cmd.Flags().BoolVar(&opts.Upgrade, "upgrade", false, "upgrade modules and providers")
	cmd.Flags().BoolVar(&opts.Reconfigure, "reconfigure", false, "take the backend's settings afresh, without migrating state")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := a.config()
		if err != nil {
			return err
		}
		// Settings that are given to Init stay with the directory, as they would with Terraform.
		opts.BackendConfig = config.Options.BackendConfig
		opts.BackendConfigFiles = config.Options.BackendConfigFiles
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		if err := runner.Init(cmd.Context(), &opts); err != nil {
			return err
		}
		state, err := runner.State(cmd.Context())
		if err != nil {
			return err
		}
		return a.print(map[string]statelock.State{"state": state}, func(w io.Writer) { line(w, "Initialised for %s.", state) })
	}
	return cmd
}
