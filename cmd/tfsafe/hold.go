package main

import (
	"cmp"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func newHoldCommand(a *app) *cobra.Command {
	return newGroup("hold", "Stop applies on this state, or let them run again", newHoldSetCommand(a), newHoldLiftCommand(a))
}

// A holdPlace says where a command looked. A hold anywhere else stops nothing.
type holdPlace struct {
	State statelock.State `json:"state"`
	Store string          `json:"store"`
}

func (p holdPlace) write(w io.Writer) {
	field(w, "State", p.State.String())
	field(w, "Store", p.Store)
}

func (a *app) runnerForHolds(ctx context.Context) (*safeapply.Runner, holdPlace, error) {
	runner, err := a.runner(ctx)
	if err != nil {
		return nil, holdPlace{}, err
	}
	name, err := runner.StoreName(ctx)
	if err != nil {
		return nil, holdPlace{}, err
	}
	state, err := runner.State(ctx)
	return runner, holdPlace{state, name}, err
}

func newHoldSetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "set --by NAME --reason TEXT", Short: "Stop applies; plans still run", Args: cobra.NoArgs}
	addStateSettings(cmd.Flags())
	var req safeapply.HoldRequest
	var length duration
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "`why`, for whoever runs into the hold")
	cmd.Flags().Var(&length, "for", "how long the hold lasts (default: until it is lifted)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(require(map[string]string{"--by": req.By, "--reason": req.Reason}), aboveZero("--for", length)); err != nil {
			return err
		}
		req.For = length.value
		runner, where, err := a.runnerForHolds(cmd.Context())
		if err != nil {
			return err
		}
		hold, err := runner.SetHold(cmd.Context(), req)
		if err != nil {
			return err
		}
		return a.print(struct {
			Hold safeapply.Hold `json:"hold"`
			holdPlace
		}{hold, where}, func(w io.Writer) {
			line(w, "Hold %s stops applies: %s.", hold.ID, hold)
			where.write(w)
		})
	}
	return cmd
}

func newHoldLiftCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "lift [ID] --by NAME --reason TEXT", Args: cobra.MaximumNArgs(1),
		Short: "Lift one hold, or those that you set, without checking the state; after an incident, prefer `recover verify`",
	}
	addStateSettings(cmd.Flags())
	var req safeapply.LiftRequest
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "`why` applies are safe again")
	cmd.Flags().BoolVar(&req.ManualOnly, "manual", false, "lift the holds that anyone set by hand")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		required := map[string]string{"--by": req.By, "--reason": req.Reason}
		if len(args) > 0 {
			req.HoldID = args[0]
			required["a hold's ID, or no argument"] = args[0]
		}
		if err := require(required); err != nil {
			return err
		}
		runner, where, err := a.runnerForHolds(cmd.Context())
		if err != nil {
			return err
		}
		lifted, err := runner.LiftHolds(cmd.Context(), req)
		if err != nil {
			return err
		}
		return a.print(struct {
			Lifted []safeapply.Hold `json:"lifted"`
			holdPlace
		}{lifted, where}, func(w io.Writer) {
			if len(lifted) == 0 && req.ManualOnly {
				line(w, "No hold that a person set was in force.")
			} else if len(lifted) == 0 {
				line(w, "No hold that %s set was in force.", clip(req.By))
			}
			for _, hold := range lifted {
				line(w, "Lifted %s: %s.", hold.ID, hold)
			}
			where.write(w)
		})
	}
	return cmd
}
