package main

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/internal/settings"
)

func TestEverySettingIsAFlagOfSomeCommand(t *testing.T) {
	t.Parallel()
	commands := newRootCommand(&app{}).Commands()
	for _, s := range settings.All {
		if !slices.ContainsFunc(commands, func(cmd *cobra.Command) bool { return cmd.Flag(s.Flag()) != nil }) {
			t.Errorf("no command takes the group of %s", s.Name)
		}
	}
}
