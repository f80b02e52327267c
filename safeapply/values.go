package safeapply

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// encodeValues encodes [Options.VarValues], so that the caller's later changes have no effect.
func encodeValues(values map[string]any) (map[string]json.RawMessage, error) {
	encoded := map[string]json.RawMessage{}
	for name, value := range values {
		data, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("safeapply: variable %q needs a value that JSON can hold: %w", name, err)
		}
		// The encoder writes this escape only in place of bytes that it could not keep.
		if bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), []byte(`\ufffd`)) {
			return nil, fmt.Errorf("safeapply: variable %q holds text that is not valid UTF-8; encode it, as with base64", name)
		}
		encoded[name] = data
	}
	return encoded, nil
}

// asVarValues returns encoded values in a form that encodes to the same again.
func asVarValues(encoded map[string]json.RawMessage) map[string]any {
	values := map[string]any{}
	for name, data := range encoded {
		values[name] = data
	}
	return values
}
