package main

import (
	"io"

	"github.com/spf13/cobra"
)

type timeoutReport struct {
	Seconds int64  `json:"seconds"`
	Samples int    `json:"samples"`
	Reason  string `json:"reason"`
}

func newTimeoutCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "timeout", Short: "Show the measured lock timeout, or add a past apply to its history", Args: cobra.NoArgs}
	addStateSettings(cmd.Flags())
	var past duration
	cmd.Flags().Var(&past, "record", "first add an apply that took this long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := aboveZero("--record", past); err != nil {
			return err
		}
		ctx := cmd.Context()
		runner, err := a.runnerForRecords(ctx)
		if err == nil && past.given {
			err = runner.RecordDuration(ctx, past.value)
		}
		if err != nil {
			return err
		}
		r, err := runner.MeasuredTimeout(ctx)
		if err != nil {
			return err
		}
		document := timeoutReport{Seconds: int64(r.Timeout.Seconds()), Samples: r.Samples, Reason: r.Reason}
		return a.print(document, func(w io.Writer) { line(w, "%s", r.Reason) })
	}
	return cmd
}
