package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// oneOffFlags are decisions about one command. A variable that someone forgot to
// unset must not make them.
var oneOffFlags = []string{"attest", "auto-approve", "destroy", "help", "reason", "record", "replace"}

func environmentName(flag string) string {
	return "TFSAFE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func environmentValue(flag string) string { return os.Getenv(environmentName(flag)) }

// readEnvironment gives each flag that was not set the value of its TFSAFE_*
// variable. Each line of it counts as one use of the flag.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || slices.Contains(oneOffFlags, flag.Name) {
			return
		}
		for value := range strings.Lines(environmentValue(flag.Name)) {
			if value = strings.TrimSpace(value); value != "" && flags.Set(flag.Name, value) != nil {
				err = fmt.Errorf("%s is not a valid value for --%s", environmentName(flag.Name), flag.Name)
			}
		}
	})
	return err
}
