package tfcli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// Variables are values for the root module's input variables.
type Variables struct {
	// Files are relative to the working directory. Later ones win.
	Files []string
	// Values mean what they would after -var, and win over Files.
	Values map[string]string
	// JSON are values whose strings are never templates. They win over Values.
	JSON map[string]json.RawMessage
}

// Empty reports whether there are none.
func (v Variables) Empty() bool { return len(v.Files)+len(v.Values)+len(v.JSON) == 0 }

// varFiles returns the files that give a command these variables. The values go
// into a private one, since any user of the machine can read a command line.
func (c *CLI) varFiles(v Variables) (files []string, cleanUp func(), err error) {
	private := &copies{cli: c}
	defer func() {
		if err != nil {
			private.remove()
		}
	}()
	for _, name := range v.Files {
		path, err := private.readable(name)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, path)
	}
	if len(v.Values)+len(v.JSON) == 0 {
		return files, private.remove, nil
	}
	given, err := c.parseValues(v)
	if err != nil {
		return nil, nil, err
	}
	values := map[string]ctyjson.SimpleJSONValue{}
	for name, value := range given {
		values[name] = ctyjson.SimpleJSONValue{Value: value}
	}
	data, err := json.Marshal(values)
	if err != nil {
		return nil, nil, err
	}
	path, err := private.write("given.tfvars.json", data)
	if err != nil {
		return nil, nil, err
	}
	private.standsFor(path, "<value of -var>")
	return append(files, path), private.remove, nil
}

// passEarlyVariables gives the variables to a command that does not plan.
// Encryption, a backend or a module's source may still depend on them.
func (c *CLI) passEarlyVariables(ctx context.Context, command string, env map[string]string) (cleanUp func(), err error) {
	both := slices.Contains([]string{"init", "get", "show", "state pull", "state push", "state rm"}, command)
	onlyOpenTofu := slices.Contains([]string{"force-unlock", "output", "workspace list"}, command)
	if c.variables.Empty() || !both && !onlyOpenTofu {
		return func() {}, nil
	}
	version, err := c.Version(ctx)
	if err != nil || !version.AtLeast("1.15.0", "1.8.0") || onlyOpenTofu && version.Product != tfmsg.OpenTofu {
		return func() {}, err
	}
	files, cleanUp, err := c.varFiles(c.variables)
	// terraform-exec has no option for these. Such commands run no provisioner that could inherit them.
	name := argsVariable(command)
	for _, file := range files {
		env[name] += " " + plain.Word("-var-file="+file)
	}
	return cleanUp, err
}

// givenValues returns each variable's value, from the files and the values that were given.
func (c *CLI) givenValues() (map[string]cty.Value, error) {
	values := map[string]cty.Value{}
	for _, name := range c.variables.Files {
		source, err := c.readInput(name)
		if err != nil {
			return nil, fmt.Errorf("reading variables: %w", err)
		}
		assigned, wellFormed := parseAssignments(name, string(source))
		if !wellFormed {
			return nil, fmt.Errorf("%s is not a valid variable file; `terraform plan` says where", name)
		}
		maps.Copy(values, assigned)
	}
	given, err := c.parseValues(c.variables)
	maps.Copy(values, given)
	return values, err
}

func (c *CLI) variablesAsEnvironment() (map[string]string, error) {
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		return nil, err
	}
	values, err := c.givenValues()
	env := map[string]string{}
	for name, value := range values {
		if value.Type() == cty.String && !value.IsNull() && !module.Variables[name].Expression {
			env["TF_VAR_"+name] = value.AsString()
		} else if text, err := json.Marshal(ctyjson.SimpleJSONValue{Value: value}); err == nil && !value.IsNull() {
			env["TF_VAR_"+name] = templateEscaper.Replace(string(text)) // it is read as HCL
		}
	}
	return env, err
}

// HasVariables reports whether any variable or variable file was given.
func (c *CLI) HasVariables() bool { return !c.variables.Empty() }

// VariablesOtherThanIn names the given variables that have another value in
// plan. Ephemeral variables are in no plan, and may differ.
func (c *CLI) VariablesOtherThanIn(plan *tfjson.Plan) (names []string, err error) {
	values, err := c.givenValues()
	for name, given := range values {
		planned, kept := plan.Variables[name]
		if !kept || planned == nil {
			continue
		}
		var value ctyjson.SimpleJSONValue
		text, err := json.Marshal(planned.Value)
		if err := errors.Join(err, value.UnmarshalJSON(text)); err != nil {
			return nil, fmt.Errorf("the plan's value of variable %q cannot be read", name)
		}
		if !maps.Equal(leaves(given), leaves(value.Value)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// leaves flattens a value to text, since Terraform takes "1" and 1 for the same input.
func leaves(value cty.Value) map[string]string {
	found := map[string]string{}
	for path, leaf := range cty.DeepValues(value) {
		if text, err := convert.Convert(leaf, cty.String); err == nil && !text.IsNull() {
			found[fmt.Sprintf("%#v", path)] = text.AsString()
		}
	}
	return found
}

func (c *CLI) parseValues(v Variables) (map[string]cty.Value, error) {
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		return nil, err
	}
	values := map[string]cty.Value{}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(v.Values)), slices.Sorted(maps.Keys(v.JSON))) {
		declared, ok := module.Variables[name]
		if !ok {
			return nil, fmt.Errorf("a value was given for variable %q, which %s does not declare; "+
				"check the name, and run `terraform validate`", name, c.dir)
		}
		if encoded, isJSON := v.JSON[name]; isJSON {
			values[name], ok = parseJSON(encoded)
		} else {
			values[name], ok = parseValue(v.Values[name], declared)
		}
		if !ok {
			return nil, fmt.Errorf(`variable %q needs a constant HCL expression, such as ["a", "b"] or {key = "value"}`, name)
		}
	}
	return values, nil
}

func parseJSON(encoded json.RawMessage) (cty.Value, bool) {
	var parsed ctyjson.SimpleJSONValue
	if parsed.UnmarshalJSON(encoded) != nil {
		return cty.NilVal, false
	}
	return parsed.Value, true
}

func parseValue(text string, declared tfconfig.Variable) (cty.Value, bool) {
	if !declared.Expression {
		return cty.StringVal(text), true
	}
	return tfconfig.ParseConstant(text)
}
