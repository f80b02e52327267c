package tfconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// A BackendBlock is a backend as the configuration declares it. `terraform init`
// may add to it. Its arguments may be secrets.
type BackendBlock struct {
	// Type is the block's label, or "cloud".
	Type      string
	File      string
	Line      int
	Arguments map[string]Argument
}

// An Argument is one setting in a [BackendBlock].
type Argument struct {
	// Value is unknown if it is Computed.
	Value cty.Value
	// Text is the value of a string, number or boolean.
	Text string
	// Computed is true if the value depends on variables, as OpenTofu allows.
	Computed bool
	Line     int
}

// A SyntaxError locates what could not be parsed. It quotes nothing from the file.
type SyntaxError struct {
	File    string
	Line    int
	Summary string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Summary) }

func syntaxError(path string, diags hcl.Diagnostics) *SyntaxError {
	e := &SyntaxError{File: path, Summary: diags[0].Summary}
	if subject := diags[0].Subject; subject != nil {
		e.Line = subject.Start.Line
	}
	return e
}

// ReadBackendBlock returns the backend that these [Files] declare, or nil. For
// OpenTofu, x.tofu replaces x.tf. For Terraform, .tofu files count only if no
// other declares a backend.
func ReadBackendBlock(files []string, openTofu bool) (*BackendBlock, error) {
	preferred := slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		name, _ := strings.CutSuffix(file, ".json")
		stem, isTF := strings.CutSuffix(name, ".tf")
		if openTofu {
			return isTF && slices.Contains(files, stem+".tofu"+file[len(name):])
		}
		return !isTF
	})
	block, err := lastBackendBlock(preferred)
	if block == nil && err == nil && !openTofu && len(preferred) < len(files) {
		return ReadBackendBlock(files, true)
	}
	return block, err
}

// lastBackendBlock follows Terraform: a backend in an override file replaces the whole block.
func lastBackendBlock(files []string) (*BackendBlock, error) {
	var last *BackendBlock
	for _, path := range files {
		file, diags := Parse(path)
		if diags.HasErrors() {
			return nil, syntaxError(path, diags)
		}
		top, _, _ := file.Body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "terraform"}}})
		for _, settings := range top.Blocks {
			content, _, _ := settings.Body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
				{Type: "backend", LabelNames: []string{"type"}}, {Type: "cloud"},
			}})
			for _, block := range content.Blocks {
				last = newBackendBlock(block)
			}
		}
	}
	return last, nil
}

func newBackendBlock(block *hcl.Block) *BackendBlock {
	b := &BackendBlock{Type: block.Type, File: block.DefRange.Filename, Line: block.DefRange.Start.Line, Arguments: map[string]Argument{}}
	if len(block.Labels) > 0 {
		b.Type = block.Labels[0]
	}
	attributes, _ := block.Body.JustAttributes() // it objects to nested blocks, and carries on
	for name, attribute := range attributes {
		value, diags := attribute.Expr.Value(&hcl.EvalContext{})
		argument := Argument{Value: value, Computed: diags.HasErrors(), Line: attribute.Range.Start.Line}
		if text, err := convert.Convert(value, cty.String); err == nil && text.IsKnown() && !text.IsNull() {
			argument.Text = text.AsString()
		}
		b.Arguments[name] = argument
	}
	if native, ok := block.Body.(*hclsyntax.Body); ok {
		for _, nested := range native.Blocks {
			b.Arguments[nested.Type] = nestedArgument(nested)
		}
	}
	return b
}

// nestedArgument makes an object of a block, such as the kubernetes backend's exec.
func nestedArgument(block *hclsyntax.Block) Argument {
	settings, diags := constants(&hclsyntax.Body{Blocks: hclsyntax.Blocks{block}})
	if diags.HasErrors() {
		return Argument{Value: cty.DynamicVal, Computed: true, Line: block.TypeRange.Start.Line}
	}
	return Argument{Value: settings[block.Type].Value, Line: block.TypeRange.Start.Line}
}
