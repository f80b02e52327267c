package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/internal/settings"
)

func newDoctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check whether anything here really protects this state", Args: cobra.NoArgs}
	addSettings(cmd.Flags(), settings.Terraform)
	live := cmd.Flags().Bool("live", false, "take the state lock for a moment, to prove that these credentials can, and that it keeps others out")
	all := cmd.Flags().Bool("all", false, "check every root module and Terragrunt unit in the repository, by reading files only")
	cmd.MarkFlagsMutuallyExclusive("all", "live")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := a.config()
		if err != nil {
			return err
		}
		opts := config.DoctorOptions()
		opts.Live = *live
		check := doctor.Check
		if *all {
			check = doctor.CheckRepository
		}
		report, err := check(cmd.Context(), a.dir, opts)
		if err != nil {
			return err
		}
		err = a.print(report, func(w io.Writer) { writeCheckup(w, report) })
		if err != nil || !report.HasErrors() {
			return err
		}
		return exitError(exitFailure)
	}
	return cmd
}

// shownPlaces is how many places of a repeated finding are listed.
const shownPlaces = 5

func writeCheckup(w io.Writer, report doctor.Report) {
	count := map[doctor.Severity]int{}
	for _, group := range report.Groups() {
		first := group[0]
		count[first.Severity] += len(group)
		if len(group) == 1 {
			line(w, "%s", first)
		} else {
			line(w, "%s, in %d places: %s [%s]", first.Severity, len(group), first.Message, first.Check)
			writePlaces(w, group)
		}
		if first.Fix != "" {
			line(w, "  fix: %s", first.Fix)
		}
	}
	for _, gap := range report.Unseen {
		line(w, "Not seen: %s", gap)
	}
	var accepted, backends []string
	for _, s := range report.Suppressed {
		accepted = append(accepted, fmt.Sprintf("%s (%s)", s.Check, s.Reason))
	}
	for _, text := range tally(accepted) {
		line(w, "Suppressed: %s", text)
	}
	for _, m := range report.Modules {
		backends = append(backends, cmp.Or(string(m.Backend), "unknown"))
	}
	if len(backends) > 1 {
		line(w, "Checked %d root modules and units. Backends: %s.", len(backends), strings.Join(tally(backends), ", "))
	}
	line(w, "Errors: %d. Warnings: %d.", count[doctor.Error], count[doctor.Warning])
}

func writePlaces(w io.Writer, group []doctor.Finding) {
	for i, f := range group {
		switch {
		case i == shownPlaces && len(group) > i+1:
			line(w, "  and %d more (see --json)", len(group)-i)
			return
		case f.Line > 0:
			line(w, "  %s:%d", f.File, f.Line)
		default:
			line(w, "  %s", cmp.Or(f.File, "the environment"))
		}
	}
}

// tally returns each distinct text, after its count.
func tally(texts []string) (counted []string) {
	count := map[string]int{}
	for _, text := range texts {
		count[text]++
	}
	for _, text := range slices.Sorted(maps.Keys(count)) {
		counted = append(counted, fmt.Sprintf("%d %s", count[text], text))
	}
	return counted
}
