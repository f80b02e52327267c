package terraform

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// Variables are values for the root module's input variables.
type Variables struct {
	// Files are relative to the working directory. Later ones win.
	Files []string
	// Values mean what they would after -var, and win over Files.
	Values map[string]string
}

// Empty reports whether there are none.
func (v Variables) Empty() bool { return len(v.Files) == 0 && len(v.Values) == 0 }

// varFiles moves the values into a private file, since any user of the machine
// can read a command line.
func (c *CLI) varFiles(v Variables) (files []string, cleanUp func(), err error) {
	if len(v.Values) == 0 {
		return v.Files, func() {}, nil
	}
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		return nil, nil, err
	}
	values := map[string]ctyjson.SimpleJSONValue{}
	for name, text := range v.Values {
		declared, ok := module.Variables[name]
		if !ok {
			return nil, nil, fmt.Errorf("a value was given for variable %q, which %s does not declare; check the name, and run `terraform validate`", name, c.dir)
		}
		value, ok := parseValue(text, declared)
		if !ok {
			return nil, nil, fmt.Errorf(`variable %q needs a constant HCL expression, such as ["a", "b"] or {key = "value"}`, name)
		}
		values[name] = ctyjson.SimpleJSONValue{Value: value}
	}
	data, err := json.Marshal(values)
	if err != nil {
		return nil, nil, err
	}
	dir, err := os.MkdirTemp("", "tfsafe-vars-")
	if err != nil {
		return nil, nil, err
	}
	cleanUp = func() { _ = os.RemoveAll(dir) }
	path := filepath.Join(dir, "given.tfvars.json")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		cleanUp()
		return nil, nil, err
	}
	return append(slices.Clone(v.Files), path), cleanUp, nil
}

func parseValue(text string, declared tfconfig.Variable) (cty.Value, bool) {
	if !declared.Expression {
		return cty.StringVal(text), true
	}
	expression, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return cty.NilVal, false
	}
	value, diags := expression.Value(nil)
	return value, !diags.HasErrors()
}
