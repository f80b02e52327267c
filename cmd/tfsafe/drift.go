package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
)

func newDriftCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "drift", Short: "List what changed outside Terraform, without writing state", Args: cobra.NoArgs}
	addSettings(cmd.Flags(), settings.Terraform, settings.Planning, settings.Lock, settings.Probe)
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit 2 if anything drifted")
	noLock := cmd.Flags().Bool("no-lock", false, noLockHelp)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		var options []safeapply.DriftOption
		if *noLock {
			options = append(options, safeapply.NoLock())
		}
		drifted, err := runner.Drift(cmd.Context(), options...)
		if err != nil {
			return err
		}
		err = a.print(map[string][]safeapply.ResourceChange{"drifted": drifted}, func(w io.Writer) {
			if len(drifted) == 0 {
				line(w, "Nothing changed outside Terraform.")
			}
			for _, d := range drifted {
				if d.Action == safeapply.ActionDelete {
					line(w, "%s was deleted outside Terraform.", d.Address)
				} else {
					line(w, "%s was changed outside Terraform.", d.Address)
				}
			}
		})
		if err == nil && *detailed && len(drifted) > 0 {
			return exitError(exitChanges)
		}
		return err
	}
	return cmd
}
