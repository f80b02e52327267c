package tfconfig

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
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

var loneReturn = regexp.MustCompile(`\r[^\r\n]`)

// ReadSettings reads a file of constants, such as -backend-config takes. A block
// without labels counts as an object. A fault in the text is a [*SyntaxError].
func ReadSettings(path string) (map[string]Setting, error) {
	text, err := ReadInput(path)
	if err != nil {
		return nil, err
	}
	// HCL ends no line there, so a comment would swallow the settings after it.
	if at := loneReturn.FindIndex(text); at != nil {
		line := 1 + bytes.Count(text[:at[0]], []byte("\n"))
		return nil, &SyntaxError{File: path, Line: line, Summary: "A line ends in CR alone; save the file with LF or CRLF"}
	}
	file, diags := ParseText(path, text)
	if diags.HasErrors() {
		return nil, syntaxError(path, diags)
	}
	settings, diags := constants(file.Body)
	if diags.HasErrors() {
		return nil, syntaxError(path, diags)
	}
	return settings, nil
}

func constants(body hcl.Body) (map[string]Setting, hcl.Diagnostics) {
	settings := map[string]Setting{}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, block := range native.Blocks {
			if _, repeated := settings[block.Type]; repeated || len(block.Labels) > 0 || native.Attributes[block.Type] != nil {
				const summary = "Unexpected block; write each setting as NAME = VALUE"
				return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Subject: &block.TypeRange}}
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
			const summary = "Not a constant; put text in double quotes"
			diags = diags.Append(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Subject: &attribute.Range})
		}
		settings[name] = Setting{value, attribute.Range.Start.Line}
	}
	return settings, diags
}

// ParseConstant parses an expression such as ["a", "b"] or {key = "value"}.
func ParseConstant(text string) (cty.Value, bool) {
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
