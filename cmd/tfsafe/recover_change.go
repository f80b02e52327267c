package main

import (
	"io"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/recovery"
)

func newPushCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "push", Short: "Upload the state that an apply could not save, if nobody has written since", Args: cobra.NoArgs}
	s := newRecoveryStep(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		pushed, err := reconciler.Push(cmd.Context())
		if err != nil {
			return err
		}
		return a.print(pushed, func(w io.Writer) {
			verb := s.verb("Pushed", "Would push")
			if pushed.Already {
				verb = "The backend already has"
			}
			line(w, "%s %s (objects: %d).", verb, pushed.Source, pushed.Objects)
			s.writeNextAfterChange(w, "verify")
		})
	}
	return cmd
}

func newAdoptCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "adopt [ADDRESS...]", Short: "Import the orphans that no version has, after trying them on a scratch state", Args: cobra.ArbitraryArgs,
	}
	s := newRecoveryStep(a, cmd)
	overrides := cmd.Flags().StringArray("import-id", nil, "import with another ID than the recorded one, as `ADDRESS=ID` (repeatable)")
	acceptLoss := cmd.Flags().StringArray("accept-loss", nil, "adopt this `ADDRESS` although its import loses attributes (repeatable); needs --by")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := s.requireName(len(*acceptLoss) > 0, "accepting a loss"); err != nil {
			return err
		}
		importIDs, err := parseImportIDs(*overrides)
		if err != nil {
			return err
		}
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		adoption, err := reconciler.Adopt(cmd.Context(), &recovery.AdoptOptions{Addresses: args, ImportIDs: importIDs, AcceptLoss: *acceptLoss})
		if adoption == nil {
			return err
		}
		document := struct {
			*recovery.Adoption
			ending
		}{adoption, endingOf(err)}
		return a.printAndFail(document, err, func(w io.Writer) { s.writeAdoption(w, adoption, err == nil) })
	}
	return cmd
}

// importOverride splits at the first "=" that is not inside a key's quotes.
var importOverride = regexp.MustCompile(`^((?:[^="]|"(?:[^"\\]|\\.)*")+)=(.+)$`)

func parseImportIDs(overrides []string) (map[string]string, error) {
	ids := map[string]string{}
	for _, override := range overrides {
		match := importOverride.FindStringSubmatch(override)
		if match == nil || ids[match[1]] != "" {
			return nil, usagef("--import-id takes ADDRESS=ID, once for each address")
		}
		ids[match[1]] = match[2]
	}
	return ids, nil
}

func (s *recoveryStep) writeAdoption(w io.Writer, adoption *recovery.Adoption, succeeded bool) {
	for _, imported := range adoption.Imported {
		line(w, "%s %s from %s.", s.verb("Imported", "Would import"), imported.Address, imported.ID)
	}
	for _, skip := range adoption.Skipped {
		line(w, "Skipped %s: %s", skip.Address, skip.Reason)
	}
	switch {
	case !succeeded:
	case len(adoption.Skipped) > 0:
		s.writeNextAfterChange(w, "report")
	case len(adoption.Imported) == 0:
		line(w, "There is nothing to adopt.")
		fallthrough
	default:
		s.writeNextAfterChange(w, "verify")
	}
}

func (s *recoveryStep) writeNextAfterChange(w io.Writer, step string) {
	if !s.opts.DryRun {
		writeNext(w, s.next(step))
	}
}
