package tfcli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// Inputs returns the TF_VAR_ variables that the configuration declares, by their names there.
func (c *CLI) Inputs() (map[string]string, error) {
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		return nil, err
	}
	inputs := map[string]string{}
	for name := range module.Variables {
		if value, given := c.env["TF_VAR_"+name]; given {
			inputs[name] = value
		}
	}
	return inputs, nil
}

// InputsOtherThanIn names the inputs that have another value in a saved plan.
func (c *CLI) InputsOtherThanIn(ctx context.Context, planFile string, inputs map[string]string) (names []string, err error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	plan, err := c.ShowJSON(ctx, planFile)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		one := *c
		one.variables = Variables{Values: map[string]string{name: inputs[name]}}
		// Terraform never parses a value that something else overrides, so it need not be valid.
		if differing, err := one.VariablesOtherThanIn(plan); len(differing) > 0 || err != nil {
			names = append(names, name)
		}
	}
	return names, nil
}

// Give adds what a -var flag holds. It reports whether that was NAME=VALUE.
func (v *Variables) Give(assignment string) bool {
	name, value, ok := strings.Cut(assignment, "=")
	if v.Values == nil {
		v.Values = map[string]string{}
	}
	if ok {
		v.Values[name] = value
	}
	return ok && name != ""
}

// GiveFile adds a -var-file flag, which as on a command line wins over all that
// came before it. It does a [ReadOnce] of the file.
func (v *Variables) GiveFile(dir, file string) {
	v.Files = append(v.Files, file)
	source, _ := tfconfig.KeepInput(pathIn(dir, file)) // New or Terraform reports a bad file
	assigned, _ := parseAssignments(file, string(source))
	for name := range assigned {
		delete(v.Values, name)
	}
}

// MissingVariables returns the names, in order, of the module's variables that Terraform would ask for.
func (c *CLI) MissingVariables(module *tfconfig.Module) []string {
	missing := maps.Clone(module.Variables)
	for name := range module.Defaults {
		delete(missing, name)
	}
	for _, assignment := range c.assignments(c.variables) {
		name, _, _ := strings.Cut(assignment, "=")
		delete(missing, name)
	}
	for _, file := range slices.Concat(c.variables.Files, c.automaticVarFiles()) {
		source, err := c.readInput(file)
		values, wellFormed := parseAssignments(file, string(source))
		if err != nil || !wellFormed {
			return nil // Terraform reports that first
		}
		for name := range values {
			delete(missing, name)
		}
	}
	return slices.Sorted(maps.Keys(missing))
}
