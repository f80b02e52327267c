package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/locktimeout"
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
		state, err := a.state(ctx)
		if err != nil {
			return err
		}
		records, err := a.openStore(ctx)
		if err != nil {
			return err
		}
		history, err := locktimeout.New(records, nil)
		if err == nil && past.given {
			err = history.Record(ctx, state, locktimeout.Sample{Duration: past.value})
		}
		if err != nil {
			return err
		}
		r, err := history.Recommend(ctx, state)
		if err != nil {
			return err
		}
		document := timeoutReport{Seconds: int64(r.Timeout.Seconds()), Samples: r.Samples, Reason: r.Reason}
		return a.print(document, func(w io.Writer) { line(w, "%s", r.Reason) })
	}
	return cmd
}
