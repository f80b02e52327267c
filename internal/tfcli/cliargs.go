package tfcli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-shellwords"
)

// ErrUnsafeArgs means that TF_CLI_ARGS* holds a flag that defeats a promise.
var ErrUnsafeArgs = errors.New("unsafe flag in the environment")

// A Flag is one that Terraform picks up from a TF_CLI_ARGS variable.
type Flag struct {
	Variable string
	// Name has no dashes. Value may be a secret.
	Name, Value string
}

// InheritedFlags returns the flags that the environment adds to a command such
// as "plan", split as Terraform splits them.
func InheritedFlags(getenv func(string) string, command string) ([]Flag, error) {
	var flags []Flag
	for _, variable := range []string{argsVariable(command), "TF_CLI_ARGS"} {
		words, err := shellwords.Parse(getenv(variable))
		if err != nil {
			return nil, fmt.Errorf("%s cannot be split into words; check its quotes", variable)
		}
		for i := 0; i < len(words); i++ {
			if !strings.HasPrefix(words[i], "-") {
				continue
			}
			name, value, joined := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
			if !joined && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
			flags = append(flags, Flag{Variable: variable, Name: name, Value: value})
		}
	}
	return flags, nil
}

// argsVariable names the variable that adds flags to one command, such as "state pull".
func argsVariable(command string) string {
	return "TF_CLI_ARGS_" + strings.NewReplacer(" ", "_", "-", "_").Replace(command)
}

// Check returns [ErrUnsafeArgs] if the flag would defeat a promise.
func (f Flag) Check() error {
	if harm := f.Harm(); harm != "" {
		return fmt.Errorf("%w: %s. Remove it from %s", ErrUnsafeArgs, harm, f.Variable)
	}
	return nil
}

// Harm names the flag and says which promise it would defeat. It is empty if none.
func (f Flag) Harm() string {
	switch {
	case f.Name == "lock" && f.isFalse():
		return "-lock=false turns state locking off"
	case f.Name == "state" || f.Name == "state-out":
		return "-" + f.Name + " redirects the state; set the backend's path instead"
	case f.Name == "out":
		return "-out competes with the plan file that tfsafe saves"
	case f.Name == "ignore-remote-version":
		return "-ignore-remote-version can write a state that others cannot read"
	}
	return ""
}

func (f Flag) isFalse() bool {
	on, err := strconv.ParseBool(f.Value)
	return err == nil && !on
}

// CheckedFlags is [InheritedFlags] for this CLI, refusing unsafe ones.
func (c *CLI) CheckedFlags(command string) ([]Flag, error) {
	flags, err := InheritedFlags(c.Getenv, command)
	for i, flag := range flags {
		overrides := func(later Flag) bool { return later.Name == "lock" && later.Variable == flag.Variable }
		if flag.Name != "lock" || !slices.ContainsFunc(flags[i+1:], overrides) {
			err = errors.Join(err, flag.Check())
		}
	}
	return flags, err
}

// keepLockingOn overrides -lock=false in each TF_CLI_ARGS variable. Terraform obeys the last of a flag.
func keepLockingOn(env map[string]string) {
	for variable, value := range env {
		if variable != "TF_CLI_ARGS" && !strings.HasPrefix(variable, "TF_CLI_ARGS_") {
			continue
		}
		flags, _ := InheritedFlags(func(string) string { return value }, "") // CheckedFlags reports what cannot be split
		if slices.ContainsFunc(flags, func(f Flag) bool { return f.Name == "lock" && f.isFalse() }) {
			env[variable] += " -lock=true"
		}
	}
}

// tuning is the inherited settings that terraform-exec would override, because
// it always passes its own defaults.
type tuning struct {
	parallelism int
	refresh     bool
}

func (c *CLI) tuning(command string, parallelism int) (tuning, error) {
	t := tuning{parallelism: 10, refresh: true}
	flags, err := c.CheckedFlags(command)
	for _, flag := range flags { // as in Terraform, TF_CLI_ARGS wins over the command's own variable
		n, numberErr := strconv.Atoi(flag.Value)
		switch {
		case flag.Name == "parallelism" && numberErr == nil:
			t.parallelism = n
		case flag.Name == "refresh":
			t.refresh = !flag.isFalse()
		}
	}
	if parallelism > 0 {
		t.parallelism = parallelism
	}
	return t, err
}

// Selection returns, in order and masked, those of the flags that choose what a plan covers.
func (c *CLI) Selection(flags []Flag) (selection []string) {
	secrets := c.KnownSecrets()
	for _, f := range flags {
		if slices.Contains([]string{"target", "target-file", "exclude", "exclude-file", "replace", "invoke"}, f.Name) {
			selection = append(selection, "-"+f.Name+"="+secrets.Address(f.Value))
		}
	}
	slices.Sort(selection)
	return slices.Compact(selection)
}
