package main

import (
	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
)

func newApplyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "apply FILE", Short: "Apply a plan that `tfsafe plan` saved", Args: cobra.ExactArgs(1)}
	var where runFlags
	groups := registerAll(cmd.Flags(), &where)
	addApplySettings(cmd.Flags())
	addSettings(cmd.Flags(), settings.SavedPlan)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := a.streamOptions(cmd.Context(), groups...)
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		return a.applyIn(ctx, &where, opts,
			func(r *safeapply.Runner) (*safeapply.Result, error) {
				plan, err := r.FindPlan(ctx, args[0])
				if err != nil {
					return nil, err
				}
				return r.Apply(ctx, plan)
			},
			func(r *safeapply.Runner) (*safeapply.Handle, error) {
				plan, err := r.FindPlan(ctx, args[0])
				if err != nil {
					return nil, err
				}
				return r.Start(ctx, plan)
			})
	}
	return cmd
}
