package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
)

type outputsReport struct {
	Outputs map[string]safeapply.Output `json:"outputs"`
}

func newOutputCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "output [NAME]", Short: "Print the root module's outputs, or the bare value of one", Args: cobra.MaximumNArgs(1)}
	addSettings(cmd.Flags(), settings.Terraform)
	cmd.Flags().Bool("show-sensitive", false, "print sensitive values too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		runner, err := a.runner(cmd.Context())
		if err != nil {
			return err
		}
		outputs, err := runner.Outputs(cmd.Context(), &safeapply.OutputsOptions{Sensitive: a.showsSensitive()})
		if err != nil {
			return err
		}
		names := slices.Sorted(maps.Keys(outputs))
		if len(args) == 0 {
			return a.print(outputsReport{outputs}, func(w io.Writer) {
				if len(names) == 0 {
					line(a.stderr, "The state has no outputs.")
				}
				for _, name := range names {
					fmt.Fprintf(w, "%s = %s\n", plain.Line(name), cmp.Or(plain.Text(string(outputs[name].Value)), "(sensitive)"))
				}
			})
		}
		// A script would take any placeholder for the value.
		output, found := outputs[args[0]]
		switch {
		case !found:
			return fmt.Errorf("the state has no output %.80q; it has %s", args[0], cmp.Or(strings.Join(names, ", "), "none"))
		case output.Value == nil:
			return fmt.Errorf("the output %q is sensitive; pass --show-sensitive to print it", args[0])
		}
		document := outputsReport{map[string]safeapply.Output{args[0]: output}}
		return a.print(document, func(io.Writer) { writeBare(a.stdout, output.Value) })
	}
	return cmd
}

// writeBare prints a string without its quotes, and any other value as JSON. Only a terminal gets it cleaned.
func writeBare(w *outlet, value json.RawMessage) {
	text := string(value)
	_ = json.Unmarshal(value, &text) // leaves other kinds of value alone
	if w.isTerminal() {
		text = plain.Text(text)
	}
	fmt.Fprintln(w, text)
}
