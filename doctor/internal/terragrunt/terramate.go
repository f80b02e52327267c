package terragrunt

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
)

// A Script is one of Terramate's, which gives each command as a list, like a hook of Terragrunt's.
type Script struct {
	// Name is the last word of what follows `terramate script run`.
	Name     string
	Commands []shell.Command
}

// Scripts returns those in a file of Terramate's with this text.
func Scripts(path, text string) (scripts []Script, err error) {
	body, err := parseText(path, []byte(text))
	if err != nil {
		return nil, err
	}
	for _, block := range blocks(body, "script") {
		var script Script
		for _, label := range block.Labels {
			script.Name = label
		}
		// A list may be among the lets, or be one side of a condition, so every one is read.
		_ = hclsyntax.VisitAll(block.Body, func(node hclsyntax.Node) hcl.Diagnostics {
			if list, ok := node.(*hclsyntax.TupleConsExpr); ok {
				script.Commands = append(script.Commands, hook(arguments(block.Body, list))...)
			}
			return nil
		})
		slices.SortStableFunc(script.Commands, func(a, b shell.Command) int { return a.Words[0].Line - b.Words[0].Line })
		scripts = append(scripts, script)
	}
	return scripts, nil
}

// arguments leaves out lists, and the object of options that may end a command.
func arguments(script *hclsyntax.Body, list *hclsyntax.TupleConsExpr) (argv []shell.Word) {
	for _, element := range list.Exprs {
		switch element.(type) {
		case *hclsyntax.TupleConsExpr, *hclsyntax.ObjectConsExpr:
		default:
			argv = append(argv, shell.Word{Text: spell(script, element), Line: element.Range().Start.Line})
		}
	}
	return argv
}

// spell gives a let its value, and writes any other reference as a shell's variable, whose name may say what it is.
func spell(script *hclsyntax.Body, word hclsyntax.Expression) string {
	reference, diags := hcl.AbsTraversalForExpr(word)
	if diags.HasErrors() {
		return scope{}.outline(word)
	}
	name, _ := reference[len(reference)-1].(hcl.TraverseAttr)
	for _, lets := range blocks(script, "lets") {
		if let := lets.Body.Attributes[name.Name]; let != nil && reference.RootName() == "let" {
			return scope{}.outline(let.Expr)
		}
	}
	return "$" + name.Name
}
