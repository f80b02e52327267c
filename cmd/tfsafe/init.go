package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func newInitCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Initialise the directory; run and plan do so if it never was", Args: cobra.NoArgs}
	var opts safeapply.InitOptions
	config := cmd.Flags().StringArray("backend-config", nil, "a backend setting, as `NAME=VALUE`, or a file of them (repeatable)")
	cmd.Flags().BoolVar(&opts.Upgrade, "upgrade", false, "upgrade modules and providers")
	cmd.Flags().BoolVar(&opts.Reconfigure, "reconfigure", false, "take the backend's settings afresh, without migrating state")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts.BackendConfig = map[string]string{}
		for _, text := range *config {
			if name, value, isSetting := strings.Cut(text, "="); isSetting {
				opts.BackendConfig[name] = value
			} else {
				opts.BackendConfigFiles = append(opts.BackendConfigFiles, text)
			}
		}
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		if err := runner.Init(cmd.Context(), &opts); err != nil {
			return err
		}
		backend, err := a.backend()
		if err != nil {
			return err
		}
		return a.print(map[string]statelock.State{"state": backend.State()}, func(w io.Writer) { line(w, "Initialised for %s.", backend.State()) })
	}
	return cmd
}
