package main

import (
	"cmp"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker, in `make dist` and in the GitHub Action.
var release string

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print tfsafe's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var installed string
			if info, ok := debug.ReadBuildInfo(); ok {
				installed = info.Main.Version
			}
			version := cmp.Or(release, installed, "(devel)")
			return a.print(map[string]string{"version": version}, func(w io.Writer) { line(w, "tfsafe %s", version) })
		},
	}
}
