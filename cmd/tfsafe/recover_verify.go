package main

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

func newVerifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check that every object is accounted for, and only then lift the hold", Args: cobra.NoArgs}
	s := newRecoveryStep(a, cmd)
	var opts recovery.VerifyOptions
	cmd.Flags().StringVar(&opts.Checkout, "checkout", "",
		"plan in this second copy of the configuration's `directory` (default: the same files, initialised afresh)")
	cmd.Flags().StringVar(&opts.AcceptPlan, "accept-plan", "", "pass a reviewed plan that destroys, by the `ID` that verify gave it; needs --by")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.requireName(opts.AcceptPlan != "", "accepting a plan"); err != nil {
			return err
		}
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		result, err := reconciler.Verify(cmd.Context(), &opts)
		if result == nil {
			return err
		}
		document := struct {
			*recovery.Verification
			ending
		}{result, endingOf(err)}
		return a.printAndFail(document, err, func(w io.Writer) { s.writeVerification(w, result) })
	}
	return cmd
}

func (s *recoveryStep) writeVerification(w io.Writer, result *recovery.Verification) {
	if len(result.Problems) == 0 {
		line(w, "Verified: every known object is accounted for.")
	} else {
		line(w, "Not verified.")
	}
	for _, problem := range result.Problems {
		line(w, "Problem  %s", problem.Message) // whole, since it ends in what to do
	}
	writeUnread(w, result.Sources)
	for _, note := range result.Notes {
		field(w, "Note", note)
	}
	for _, change := range result.Remaining {
		line(w, "Left for the next apply: %s %s.", change.Action, change.Address)
	}
	s.writeHolds(w, result.Lifted, result.Kept)
	writeCommands(w, "Commands for the above:", "  ", verificationCommands(result))
}

func writeUnread(w io.Writer, sources []recovery.Source) {
	for _, source := range sources {
		if !source.Read {
			field(w, "Not read", source.Name+": "+source.Detail)
		}
	}
}

func (s *recoveryStep) writeHolds(w io.Writer, lifted, kept []safeapply.Hold) {
	for _, hold := range lifted {
		line(w, "%s: %s.", s.verb("Lifted", "Would lift"), hold)
	}
	for _, hold := range kept {
		line(w, "Still on hold: %s.", hold)
	}
}

// An ending joins an error to a step's result, in the form that other commands give it.
type ending struct {
	Type  string   `json:"type,omitempty"`
	Error *failure `json:"error,omitempty"`
}

func endingOf(err error) ending {
	if err == nil {
		return ending{}
	}
	return ending{Type: "error", Error: failureOf(withRecoveryCommand(err))}
}

// printAndFail prints what a step did, and then returns its error, if it has one.
func (a *app) printAndFail(document any, err error, text func(io.Writer)) error {
	return cmp.Or(err, a.print(document, text))
}
