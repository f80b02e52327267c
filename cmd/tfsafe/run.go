package main

import (
	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
)

func newRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "run", Short: "Wait your turn, plan, approve, and apply that plan", Args: cobra.NoArgs}
	var plan planFlags
	var where runFlags
	groups := registerAll(cmd.Flags(), &plan, &where)
	addApplySettings(cmd.Flags())
	autoApprove := cmd.Flags().Bool("auto-approve", false, "apply without asking; required without a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*autoApprove && !a.atTerminal() {
			return usagef("there is no terminal to ask at; pass --auto-approve, or use `tfsafe plan` and `tfsafe apply`")
		}
		opts, err := a.streamOptions(cmd.Context(), groups...)
		if err != nil {
			return err
		}
		if !*autoApprove {
			opts.Approve = a.ask
		}
		ctx := cmd.Context()
		return a.applyIn(ctx, &where, opts,
			func(r *safeapply.Runner) (*safeapply.Result, error) {
				result, err := r.Run(ctx, &plan.PlanOptions)
				return result, plan.advise(err)
			},
			func(r *safeapply.Runner) (*safeapply.Handle, error) { return r.StartRun(ctx, &plan.PlanOptions) })
	}
	return cmd
}
