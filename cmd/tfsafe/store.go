package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/safeapply"
)

// besideTheState names the default store on the command line.
const besideTheState = "beside"

func newStoreCommand(a *app) *cobra.Command {
	return newGroup("store", "Choose where this state's records are kept", newStoreMoveCommand(a))
}

func newStoreMoveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "move TO --by NAME", Args: cobra.ExactArgs(1),
		Short: "Merge this state's records into the store TO, or `beside` the state, and make that their home",
	}
	addStateSettings(cmd.Flags())
	var req safeapply.MoveRequest
	cmd.Flags().StringVar(&req.By, "by", "", "your `name`")
	cmd.Flags().BoolVar(&req.Abandon, "abandon", false, "go on if the old store is gone, and hold applies until a recovery is verified")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := require(map[string]string{"a store": args[0], "--by": req.By}); err != nil {
			return err
		}
		ctx := cmd.Context()
		runner, err := a.runner(ctx)
		if err != nil {
			return err
		}
		if args[0] != besideTheState {
			destination, err := (&auto.Config{Store: args[0], Options: safeapply.Options{Origin: a.wiring.Options.Origin}}).Connect(ctx)
			if err != nil {
				return err
			}
			defer destination.Close()
			req.To = destination.Options.Store
		}
		moved, err := runner.MoveStore(ctx, req)
		if err != nil {
			return err
		}
		return a.print(moved, func(w io.Writer) {
			line(w, "The records of %s are now in %s.", moved.State, moved.To)
			for _, hold := range moved.Holds {
				field(w, "Hold", hold.ID+": "+hold.String())
			}
		})
	}
	return cmd
}
