package tfconfig

import (
	"encoding/json"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// A Setting is one constant in a file of them. Its value may be a secret.
type Setting struct {
	Value cty.Value
	Line  int
}

// JSON returns the value as `terraform init` records it.
func (s Setting) JSON() (json.RawMessage, error) {
	if s.Value.IsNull() {
		return json.RawMessage("null"), nil
	}
	return ctyjson.SimpleJSONValue{Value: s.Value}.MarshalJSON()
}

var loneReturn = lazy.MustCompile(`\r[^\r\n]`)

// ReadSettings reads a file of constants, such as -backend-config takes. A block
// without labels counts as an object. A fault in the text is a [*SyntaxError].
func ReadSettings(path string) (map[string]Setting, error) {
	text, err := ReadInput(path)
	if err != nil {
		return nil, err
	}
	file, diags := parseSettings(path, text)
	if diags.HasErrors() {
		return nil, syntaxError(path, diags)
	}
	settings, diags := constants(file.Body)
	if diags.HasErrors() {
		return nil, syntaxError(path, diags)
	}
	return settings, nil
}

func parseSettings(path string, text []byte) (*hcl.File, hcl.Diagnostics) {
	// HCL ends no line there, so a comment would swallow the settings after it.
	if at := loneReturn().FindIndex(text); at != nil {
		return nil, faultAt(lineAt(text, at[0]), "A line ends in CR alone; save the file with LF or CRLF")
	}
	if diags := checkLimits(path, text); diags.HasErrors() {
		return nil, diags
	}
	file, diags := ParseText(path, text)
	if diags.HasErrors() {
		return nil, diags
	}
	if native, ok := file.Body.(*hclsyntax.Body); ok {
		diags = hclsyntax.VisitAll(native, refuseComputation)
	}
	return file, diags
}

const notConstant = "Not a constant; put text in double quotes"

func constants(body hcl.Body) (map[string]Setting, hcl.Diagnostics) {
	settings := map[string]Setting{}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, block := range native.Blocks {
			if _, repeated := settings[block.Type]; repeated || len(block.Labels) > 0 || native.Attributes[block.Type] != nil {
				return nil, faultAt(block.TypeRange.Start.Line, "Unexpected block; write each setting as NAME = VALUE")
			}
			inner, diags := constants(block.Body)
			if diags.HasErrors() {
				return nil, diags
			}
			object := map[string]cty.Value{}
			for name, setting := range inner {
				object[name] = setting.Value
			}
			settings[block.Type] = Setting{cty.ObjectVal(object), block.TypeRange.Start.Line}
		}
		body = &hclsyntax.Body{Attributes: native.Attributes}
	}
	attributes, diags := body.JustAttributes()
	for name, attribute := range attributes {
		value, valueDiags := attribute.Expr.Value(nil)
		if valueDiags.HasErrors() {
			diags = diags.Extend(faultAt(attribute.Range.Start.Line, notConstant))
		}
		settings[name] = Setting{value, attribute.Range.Start.Line}
	}
	return settings, diags
}

// ParseConstant parses an expression such as ["a", "b"] or {key = "value"}.
func ParseConstant(text string) (cty.Value, bool) {
	if checkLimits("", []byte(text)).HasErrors() {
		return cty.NilVal, false
	}
	expression, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return cty.NilVal, false
	}
	value, diags := expression.Value(nil)
	return value, !diags.HasErrors()
}

// Nearest returns the one of names that is fewest keystrokes from typed.
func Nearest(typed string, names []string) (nearest string) {
	best := -1.0
	for _, name := range names {
		if score := levenshtein.Match(typed, name, nil); score > best {
			best = score
			nearest = name
		}
	}
	return nearest
}
