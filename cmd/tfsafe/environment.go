package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/internal/settings"
)

// oneOffFlags are decisions about one command. A variable that someone
// forgot to unset must not make them.
var oneOffFlags = []string{
	"abandon", "attest", "auto-approve", "destroy", "detach", "help", "hold", "no-hold", "reason", "record", "replace",
	"show-sensitive", "store-unreachable",
}

func isGuard(flag string) bool {
	return flag == "dir" || flag == "target" || slices.ContainsFunc(settings.All, func(s settings.Setting) bool { return s.Guard && s.Flag() == flag })
}

func environmentValue(flag string) string { return os.Getenv(settings.Variable(flag)) }

// readEnvironment gives each flag that was not set the value of its TFSAFE_*
// variable. Each line of it counts as one use of the flag.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := settings.Variable(flag.Name)
		lines, isSet := os.LookupEnv(name)
		if !isSet || flag.Changed || slices.Contains(oneOffFlags, flag.Name) {
			return
		}
		if strings.TrimSpace(lines) == "" && isGuard(flag.Name) {
			err = usagef("%s is empty; give it a value, or unset it", name)
		}
		for value := range strings.Lines(lines) {
			value = strings.TrimSpace(value)
			if value == "" {
				continue
			}
			if flags.Set(flag.Name, value) != nil {
				err = invalidValue(name, flag)
			}
		}
	})
	return err
}
