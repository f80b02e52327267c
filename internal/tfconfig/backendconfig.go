package tfconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// A BackendConfig is what the -backend-config flags of an init add to a backend block.
type BackendConfig struct {
	// Flags are the flags' values, in order. Each is NAME=TEXT or a file's name.
	Flags []string
	// Parse gives the value of a NAME=TEXT.
	Parse    func(name, text string) cty.Value
	ReadFile func(name string) (map[string]Setting, error)
}

// Complete returns the block's settings, with each flag's laid over them in turn.
func (c BackendConfig) Complete(block *BackendBlock) (map[string]cty.Value, error) {
	values := map[string]cty.Value{}
	for name, argument := range block.Arguments {
		values[name] = argument.Value
		if argument.Computed {
			values[name] = cty.DynamicVal
		}
	}
	for _, flag := range c.Flags {
		if name, text, isPair := strings.Cut(flag, "="); isPair {
			values[name] = c.Parse(name, text)
		} else if flag != "" {
			settings, err := c.ReadFile(flag)
			if err != nil {
				return nil, err
			}
			for name, setting := range settings {
				values[name] = setting.Value
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !values[name].IsWhollyKnown() {
			return nil, fmt.Errorf("the backend's %s depends on variables; give its value with -backend-config", name)
		}
	}
	return values, nil
}
