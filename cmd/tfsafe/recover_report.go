package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/recovery"
)

func newPreserveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "preserve", Short: "Copy every version of the state, and the journals, somewhere private", Args: cobra.NoArgs}
	s := newRecoveryStep(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		evidence, err := reconciler.Preserve(cmd.Context())
		if err != nil {
			return err
		}
		return a.print(evidence, func(w io.Writer) {
			line(w, "%s these files, listed in %s:", s.verb("Preserved", "Would preserve"), evidence.Manifest)
			for _, file := range evidence.Files {
				line(w, "  %s: %s", file.Name, file.Source)
			}
			for _, gap := range evidence.Gaps {
				field(w, "Missing", gap)
			}
			writeNext(w, s.next("report"))
		})
	}
	return cmd
}

func newReportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "report", Short: "List what each writer did, and what to do about each object", Args: cobra.NoArgs}
	s := newRecoveryStep(a, cmd)
	markdown := cmd.Flags().Bool("markdown", false, "print Markdown")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *markdown && a.json {
			return usagef("choose one of --markdown and --json")
		}
		reconciler, err := s.open(cmd.Context())
		if err != nil {
			return err
		}
		report, err := reconciler.Report(cmd.Context())
		if err != nil {
			return err
		}
		return a.print(report, func(w io.Writer) {
			if *markdown {
				fmt.Fprint(w, report.Markdown())
				writeCommands(w, "\n## Commands\n", "- ", reportCommands(report))
				return
			}
			fmt.Fprint(w, report.Text())
			writeCommands(w, "\nCommands for the above", "  ", reportCommands(report))
			writeNext(w, s.adviceFor(report.Next()))
		})
	}
	return cmd
}

func (s *recoveryStep) adviceFor(step recovery.Step) string {
	switch step {
	case recovery.StepPush, recovery.StepMerge, recovery.StepAdopt:
		return s.next(string(step))
	case recovery.StepForget:
		return s.next("forget ADDRESS")
	case recovery.StepNone:
		return s.next("verify")
	}
	return `work through "What to do" above, and then: ` + s.next("report")
}
