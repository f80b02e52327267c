package main

import "github.com/spf13/cobra"

// newDropInCommand puts tf in the help. main has taken any command line that starts with it.
func newDropInCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "tf ARGS...",
		Short: "Run Terraform's own command line, guarded",
		Long: "Run Terraform's own command line. Commands that can change a state are guarded, and all others pass through.\n" +
			"The same happens if this program is named terraform or tofu. Settings come from TFSAFE_ variables and .tfsafe.hcl.",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return usagef("tf must come first, and takes only Terraform's flags; give tfsafe's as variables, such as TFSAFE_STORE")
		},
	}
}
