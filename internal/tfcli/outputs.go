package tfcli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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
	var state struct {
		Version   int
		Lineage   string
		Outputs   map[string]Output
		Resources []struct{}
	}
	// A decoding error may quote a secret, so it is dropped.
	if json.NewDecoder(bytes.NewReader(data)).Decode(&state) != nil || state.Version != 4 {
		return Published{}, errors.New("what `terraform state pull` printed is not a state that tfsafe can read; if the binary is a wrapper, name the real one")
	}
	redactor := c.Redactor(c.variables)
	for name, output := range state.Outputs {
		state.Outputs[name] = Output{compact(output.Value), compact(output.Type), output.Sensitive || redactor.Reveals(output.Value)}
	}
	return Published{Lineage: state.Lineage, Outputs: state.Outputs, Empty: len(state.Outputs)+len(state.Resources) == 0}, nil
}

func compact(value json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	_ = json.Compact(&out, value) // it has been decoded once
	return out.Bytes()
}
