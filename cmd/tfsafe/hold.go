package main

import (
	"cmp"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
)

func newHoldCommand(a *app) *cobra.Command {
	return newGroup("hold", "Stop applies on this state, or let them run again", newHoldSetCommand(a), newHoldLiftCommand(a))
}

func newHoldSetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "set --by NAME --reason TEXT", Short: "Stop applies for a while; plans still run", Args: cobra.NoArgs}
	var req safeapply.HoldRequest
	length := duration{value: 24 * time.Hour}
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "`why`, for whoever runs into the hold")
	cmd.Flags().Var(&length, "for", "how long the hold lasts")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(require(map[string]string{"--by": req.By, "--reason": req.Reason}), aboveZero("--for", length)); err != nil {
			return err
		}
		req.For = length.value
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		hold, err := runner.SetHold(cmd.Context(), req)
		if err != nil {
			return err
		}
		return a.print(map[string]safeapply.Hold{"hold": hold}, func(w io.Writer) { line(w, "Hold %s stops applies: %s.", hold.ID, hold) })
	}
	return cmd
}

func newHoldLiftCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "lift [ID] --by NAME --reason TEXT", Args: cobra.MaximumNArgs(1),
		Short: "Lift one hold, or all, without checking the state; after an incident, prefer `recover verify`",
	}
	var req safeapply.LiftRequest
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "`why` applies are safe again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		required := map[string]string{"--by": req.By, "--reason": req.Reason}
		if len(args) > 0 {
			req.HoldID, required["a hold's ID, or no argument"] = args[0], args[0]
		}
		if err := require(required); err != nil {
			return err
		}
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		lifted, err := runner.LiftHolds(cmd.Context(), req)
		if err != nil {
			return err
		}
		return a.print(map[string][]safeapply.Hold{"lifted": lifted}, func(w io.Writer) {
			if len(lifted) == 0 {
				line(w, "No hold was in force.")
			}
			for _, hold := range lifted {
				line(w, "Lifted: %s.", hold)
			}
		})
	}
	return cmd
}
