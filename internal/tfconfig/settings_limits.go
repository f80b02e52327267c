package tfconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// HCL's parser recurses without a bound, and a number is spelled out in full when it
// becomes text. So a small file could crash or hang the process.
const (
	maxSettingsSize = 1 << 20
	maxDepth        = 100
	maxOperators    = 1000

	tooLarge     = "The file is over the limit of 1 MiB"
	tooDeep      = "Brackets nest deeper than the limit of 100"
	tooInvolved  = "An expression has more operators than the limit of 1000"
	tooLongValue = "A number is over the limit of 100 digits, or of 3 in its exponent"
)

var hugeNumber = lazy.MustCompile(`.{101}|[eE][+-]?\d{4}`)

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// CheckLimits returns a [*SyntaxError] if the file at path is not safe to parse. It leaves a file
// that cannot be read for its reader to report, and a pipe that has not been kept for its one reader.
func CheckLimits(path string) error {
	text, kept := KeptInput(path)
	if !kept && !IsReadOnce(path) {
		text, _ = os.ReadFile(path)
	}
	if diags := checkLimits(path, text); diags.HasErrors() {
		return syntaxError(path, diags)
	}
	return nil
}

func checkLimits(name string, text []byte) hcl.Diagnostics {
	if len(text) > maxSettingsSize {
		return faultAt(1, tooLarge)
	}
	if strings.HasSuffix(name, ".json") {
		return checkJSONLimits(text)
	}
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // the parser reports these
	var open []hclsyntax.TokenType
	operators := 0
	for _, token := range tokens {
		if closer, opens := closers[token.Type]; opens {
			open = append(open, closer)
		} else if last := len(open) - 1; last >= 0 && token.Type == open[last] {
			open = open[:last]
		}
		switch token.Type {
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			operators = 0
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenStar, hclsyntax.TokenTemplateControl:
			operators++ // the parser recurses for each of these
		}
		switch line := token.Range.Start.Line; {
		case len(open) > maxDepth:
			return faultAt(line, tooDeep)
		case operators > maxOperators:
			return faultAt(line, tooInvolved)
		case token.Type == hclsyntax.TokenNumberLit && hugeNumber().Match(token.Bytes):
			return faultAt(line, tooLongValue)
		}
	}
	return nil
}

func checkJSONLimits(text []byte) hcl.Diagnostics {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	fault := func(summary string) hcl.Diagnostics {
		return faultAt(lineAt(text, int(decoder.InputOffset())), summary)
	}
	for depth := 0; depth <= maxDepth; {
		token, err := decoder.Token()
		number, _ := token.(json.Number)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fault("Invalid JSON")
		case hugeNumber().MatchString(string(number)):
			return fault(tooLongValue)
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return fault(tooDeep)
}

// refuseComputation is for [hclsyntax.VisitAll]. Loops and arithmetic can build a huge value from a few bytes.
func refuseComputation(node hclsyntax.Node) hcl.Diagnostics {
	switch node := node.(type) {
	case *hclsyntax.UnaryOpExpr:
		if literal, ok := node.Val.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.Number {
			return nil
		}
	case *hclsyntax.ForExpr, *hclsyntax.BinaryOpExpr, *hclsyntax.IndexExpr, *hclsyntax.RelativeTraversalExpr:
	default:
		return nil
	}
	return faultAt(node.Range().Start.Line, notConstant)
}

func faultAt(line int, summary string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Subject: &hcl.Range{Start: hcl.Pos{Line: line}}}}
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
