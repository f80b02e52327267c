package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/recovery"
)

func newMergeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "merge", Short: "Bring the work in overwritten or unsaved versions back into the state", Args: cobra.NoArgs}
	s := newRecoveryStep(a, cmd)
	var opts recovery.MergeOptions
	cmd.Flags().StringArrayVar(&opts.Keep, "keep", nil,
		"in a conflict, keep the current state's side of this `address` (repeatable; * matches any text; needs --by)")
	cmd.Flags().StringArrayVar(&opts.Take, "take", nil, "in a conflict, take the lost version's side of this `address` (likewise)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.requireName(len(opts.Keep)+len(opts.Take) > 0, "choosing a side"); err != nil {
			return err
		}
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		merged, err := reconciler.Merge(cmd.Context(), &opts)
		if merged == nil {
			return err
		}
		document := struct {
			*recovery.Merged
			ending
		}{merged, endingOf(err)}
		return a.printAndFail(document, err, func(w io.Writer) { s.writeMerge(w, merged) })
	}
	return cmd
}

func (s *recoveryStep) writeMerge(w io.Writer, merged *recovery.Merged) {
	if len(merged.Forks) == 0 {
		line(w, "There is nothing to merge: no version at hand has work that the state lacks.")
		writeUnread(w, merged.Sources)
		writeNext(w, s.next("report"))
		return
	}
	verb := s.verb("Merged", "Would merge")
	if len(merged.Conflicts) > 0 {
		verb = "Cannot merge"
	}
	for _, fork := range merged.Forks {
		line(w, "%s %s (%s).", verb, fork.Source, fork.ID)
	}
	writeUnread(w, merged.Sources)
	for _, conflict := range merged.Conflicts {
		line(w, "Conflict %s: %s", strings.Join(conflict.Addresses, ", "), conflict.Reason)
	}
	if len(merged.Conflicts) > 0 {
		return
	}
	for _, change := range merged.Changes {
		field(w, string(change.Action), change.Address+" "+change.ID)
	}
	for _, address := range merged.Kept {
		field(w, "keep", address)
	}
	if len(merged.Kept)+len(merged.Taken) > 0 {
		s.writeNextAfterChange(w, "report") // which lists the objects that were left out
	} else {
		s.writeNextAfterChange(w, "verify")
	}
}

func newDismissCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "dismiss ID...", Short: "Set aside a doubt in the report, such as a fork that was a deliberate rollback", Args: cobra.MinimumNArgs(1),
	}
	s := newRecoveryStep(a, cmd)
	reason := cmd.Flags().String("reason", "", "`how` you know that nothing is missing")
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if err := require(map[string]string{"--by": s.opts.By, "--reason": *reason}); err != nil {
			return err
		}
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		dismissed, err := reconciler.Dismiss(cmd.Context(), recovery.DismissRequest{IDs: ids, Reason: *reason})
		if err != nil {
			return err
		}
		return a.print(map[string][]recovery.Doubt{"dismissed": dismissed}, func(w io.Writer) {
			for _, doubt := range dismissed {
				line(w, "%s %s.", s.verb("Dismissed", "Would dismiss"), doubt.ID)
			}
			if len(dismissed) == 0 {
				line(w, "That was settled already.")
			}
			s.writeNextAfterChange(w, "verify")
		})
	}
	return cmd
}
