package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/locktimeout"
)

func newTimeoutCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "timeout", Short: "Show the measured lock timeout, or add a past apply to its history", Args: cobra.NoArgs}
	var past duration
	cmd.Flags().Var(&past, "record", "first add an apply that took this long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if past.given && past.value == 0 {
			return usagef("--record must be above zero")
		}
		ctx := cmd.Context()
		backend, err := a.backend()
		if err != nil {
			return err
		}
		records, err := a.openStore(ctx)
		if err != nil {
			return err
		}
		history, err := locktimeout.New(records, nil)
		if err == nil && past.given {
			err = history.Record(ctx, backend.State(), locktimeout.Sample{Duration: past.value})
		}
		if err != nil {
			return err
		}
		r, err := history.Recommend(ctx, backend.State())
		if err != nil {
			return err
		}
		document := map[string]any{"seconds": int64(r.Timeout.Seconds()), "samples": r.Samples, "reason": r.Reason}
		return a.print(document, func(w io.Writer) { line(w, "%s", r.Reason) })
	}
	return cmd
}
