package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/session"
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
		var r locktimeout.Recommendation
		err := a.records(ctx, func(s *session.Session) (err error) {
			if past.given {
				err = recordDuration(ctx, s, past.value)
			}
			if err == nil {
				r, err = s.Usual(ctx)
			}
			return err
		})
		if err != nil {
			return err
		}
		document := timeoutReport{Seconds: int64(r.Timeout.Seconds()), Samples: r.Samples, Reason: r.Reason}
		return a.print(document, func(w io.Writer) { line(w, "%s", r.Reason) })
	}
	return cmd
}

func recordDuration(ctx context.Context, s *session.Session, took time.Duration) error {
	if _, err := s.Claim(ctx); err != nil {
		return err
	}
	return s.History.Record(ctx, s.State, locktimeout.Sample{Duration: took})
}
