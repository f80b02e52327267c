package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/recovery"
)

func newAutoCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "auto", Short: "Take every step that needs no judgement, and list what is left for a person", Args: cobra.NoArgs}
	s := newRecoveryStep(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := require(map[string]string{"--by": s.opts.By}); err != nil {
			return err
		}
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		result, err := reconciler.Auto(cmd.Context(), nil)
		document := struct {
			*recovery.AutoResult
			ending
		}{result, endingOf(err)}
		return a.printAndFail(document, err, func(w io.Writer) { s.writeAuto(w, result, err == nil) })
	}
	return cmd
}

func (s *recoveryStep) writeAuto(w io.Writer, result *recovery.AutoResult, succeeded bool) {
	for _, step := range result.Steps {
		line(w, "%s %s.", s.verb("Done:", "Would"), step.Detail)
	}
	switch {
	case result.Verified:
		line(w, "Verified: every known object is accounted for.")
	case len(result.Remaining) > 0:
		line(w, "Not verified. These need a person:")
	case !succeeded:
		return
	case len(result.Steps) == 0:
		line(w, "There is no incident, and nothing was changed.")
	}
	for _, problem := range result.Remaining {
		line(w, "  %s", problem.Message)
	}
	s.writeHolds(w, result.Lifted, result.Kept)
	writeCommands(w, "Commands for the above:", "  ", verificationCommands(&recovery.Verification{Problems: result.Remaining, PlanID: result.PlanID}))
	if len(result.Remaining) > 0 {
		line(w, "Then: %s", s.next("auto"))
	}
}
