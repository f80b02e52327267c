package tfcli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// An Output is a root module's output, with its value in clear.
type Output struct {
	Value json.RawMessage `json:"value"`
	Type  json.RawMessage `json:"type"`
	// Sensitive is also true of a value that holds a secret that tfsafe knows of.
	Sensitive bool `json:"sensitive"`
}

// Published is what a state offers to other root modules.
type Published struct {
	Lineage string
	Outputs map[string]Output
	// Empty is true if there is no state, or one without a resource or an output.
	Empty bool
}

// Outputs reads the root outputs from the state, without locking it.
func (c *CLI) Outputs(ctx context.Context) (Published, error) {
	data, err := c.StatePull(ctx)
	if err != nil || data == nil {
		return Published{Empty: true}, err
	}
	state, err := tfstate.Parse(data)
	if err != nil {
		return Published{}, errors.New("what `terraform state pull` printed is not a state that tfsafe can read; if the binary is a wrapper, name the real one")
	}
	published := Published{Lineage: state.Lineage, Outputs: map[string]Output{}, Empty: len(state.Outputs)+len(state.Instances) == 0}
	redactor := c.KnownSecrets()
	for name, raw := range state.Outputs {
		var output Output
		if json.Unmarshal(raw, &output) != nil { // its error may quote a secret
			return Published{}, fmt.Errorf("the state's output %q cannot be read", name)
		}
		output.Sensitive = output.Sensitive || redactor.Reveals(output.Value)
		published.Outputs[name] = output
	}
	return published, nil
}
