package terragrunt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// A Backend is one that Terragrunt sets up. Its Type is empty if that is computed.
type Backend struct {
	tfconfig.BackendBlock
	// Opaque is true if even the names of its settings are computed.
	Opaque bool
	// Generated is true if Terragrunt writes the whole block. Otherwise it adds to the module's.
	Generated bool
}

func newBackend(at hcl.Range) *Backend {
	return &Backend{BackendBlock: tfconfig.BackendBlock{File: at.Filename, Line: at.Start.Line, Arguments: map[string]tfconfig.Argument{}}}
}

func (s scope) remoteState() *Backend {
	if attribute := s.body.Attributes["remote_state"]; attribute != nil {
		return newBackend(attribute.NameRange) // this form is for taking it from another file
	}
	declared := blocks(s.body, "remote_state")
	if len(declared) == 0 {
		return nil
	}
	body := declared[0].Body
	b := newBackend(declared[0].TypeRange)
	b.Type = s.text(body, "backend")
	b.Generated = body.Attributes["generate"] != nil
	config := body.Attributes["config"]
	if config == nil {
		return b
	}
	settings := s.value(config.Expr)
	if b.Opaque = !settings.IsKnown() || settings.IsNull() || !settings.Type().IsObjectType() && !settings.Type().IsMapType(); b.Opaque {
		return b
	}
	for name, value := range settings.AsValueMap() {
		text, known := textOf(value)
		b.Arguments[name] = tfconfig.Argument{Text: text, Computed: !known, Line: config.NameRange.Start.Line}
	}
	pairs, _ := hcl.ExprMap(config.Expr) // none, unless it is written out
	for _, pair := range pairs {
		if key, _ := pair.Key.Value(s.context); key.IsKnown() {
			name, _ := textOf(key)
			b.Arguments[name] = s.argument(pair.Value.(hclsyntax.Expression))
		}
	}
	if table, ok := b.Arguments["lock_table"]; ok { // Terragrunt's older name for it
		b.Arguments["dynamodb_table"] = table
	}
	return b
}

// A template such as "${local.account}-locks" cannot be empty, so argument gives it some text.
func (s scope) argument(expression hclsyntax.Expression) tfconfig.Argument {
	text, known := textOf(s.value(expression))
	if template, ok := expression.(*hclsyntax.TemplateExpr); ok && !known && slices.ContainsFunc(template.Parts, isLiteral) {
		text, known = s.outline(template), true
	}
	return tfconfig.Argument{Text: text, Computed: !known, Line: expression.Range().Start.Line}
}

func isLiteral(part hclsyntax.Expression) bool {
	literal, ok := part.(*hclsyntax.LiteralValueExpr)
	if !ok {
		return false
	}
	text, _ := textOf(literal.Val)
	return text != ""
}

// outline returns a template's text, with a placeholder for each part that is unknown.
func (s scope) outline(expression hclsyntax.Expression) string {
	parts := []hclsyntax.Expression{expression}
	if template, ok := expression.(*hclsyntax.TemplateExpr); ok {
		parts = template.Parts
	}
	var outline strings.Builder
	for _, part := range parts {
		text, known := textOf(s.value(part))
		if !known {
			text = "${unknown}"
		}
		outline.WriteString(text)
	}
	return outline.String()
}

var declaresBackend = regexp.MustCompile(`(?m)^[^#/\n]*\b(backend\s+"|cloud\s*\{)`)

// generatedBackend finds a backend block in the text of a file that Terragrunt writes.
func (s scope) generatedBackend() *Backend {
	for _, generate := range blocks(s.body, "generate") {
		contents := generate.Body.Attributes["contents"]
		if disabled := s.text(generate.Body, "disable"); contents == nil || disabled == "true" {
			continue
		}
		text := s.outline(contents.Expr)
		name := s.text(generate.Body, "path")
		if !declaresBackend.MatchString(text) && (text != "${unknown}" || !strings.Contains(name, "backend")) {
			continue
		}
		b := newBackend(generate.TypeRange)
		b.Generated = true
		// Such text is a here-document, which starts on the next line.
		file, diags := hclsyntax.ParseConfig([]byte(text), b.File, hcl.Pos{Line: contents.NameRange.Start.Line + 1, Column: 1})
		if diags.HasErrors() {
			return b
		}
		for _, settings := range blocks(file.Body.(*hclsyntax.Body), "terraform") {
			for _, block := range slices.Concat(blocks(settings.Body, "backend"), blocks(settings.Body, "cloud")) {
				b.Type = append(block.Labels, block.Type)[0]
				b.Line = block.TypeRange.Start.Line
				for name, attribute := range block.Body.Attributes {
					b.Arguments[name] = scope{}.argument(attribute.Expr)
				}
			}
		}
		return b
	}
	return nil
}
