package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// ignoreFile, at the top of the checkout, lists the findings that a team has accepted.
const (
	ignoreFile = ".tfsafe-ignore.hcl"
	ignoreFix  = `write each as an ignore "CHECK" block, with reason = "WHY" and, to narrow it, paths = ["PATH"]`
)

// A suppression accepts one check's findings, in some paths or in all.
type suppression struct {
	check  CheckID
	paths  []string
	reason string
	at     place
	used   bool
}

// suppress moves the accepted findings out of e.findings.
func (e *exam) suppress() (suppressed []Suppressed) {
	rules := e.readSuppressions()
	e.findings = slices.DeleteFunc(e.findings, func(f Finding) bool {
		var reason string
		for _, rule := range rules {
			if rule.covers(f) {
				rule.used = true
				reason = cmp.Or(reason, rule.reason)
			}
		}
		if reason != "" {
			suppressed = append(suppressed, Suppressed{f, reason})
		}
		return reason != ""
	})
	for _, rule := range rules {
		// A rule is known to be unused only if its check ran on everything: on the whole checkout,
		// and with no need of a backend.
		if !rule.used && e.wholeCheckout && slices.Contains(fileChecks, rule.check) {
			e.add(Info, Suppression, rule.at, "this suppresses nothing", "remove it, or correct its paths")
		}
	}
	return suppressed
}

func (s *suppression) covers(f Finding) bool {
	return f.Check == s.check && (s.paths == nil || slices.ContainsFunc(s.paths, func(pattern string) bool {
		for name := f.File; name != ""; name = strings.TrimSuffix(name[:len(name)-len(path.Base(name))], "/") {
			if matched, _ := path.Match(pattern, name); matched {
				return true
			}
		}
		return false
	}))
}

// readSuppressions leaves out, with a finding, whatever is not well formed.
func (e *exam) readSuppressions() (rules []*suppression) {
	file := filepath.Join(e.root, ignoreFile)
	if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	refuse := func(line int, why string) {
		e.add(Warning, Suppression, place{file, line}, why+", so it suppresses nothing", ignoreFix)
	}
	text, err := readText(file, maxScriptSize)
	if err != nil {
		refuse(0, "this file cannot be read")
		return nil
	}
	parsed, diags := hclsyntax.ParseConfig([]byte(text), file, hcl.InitialPos)
	content, more := parsed.Body.Content(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "ignore", LabelNames: []string{"check"}}}})
	if diags = diags.Extend(more); diags.HasErrors() {
		refuse(cmp.Or(diags[0].Subject, &hcl.Range{}).Start.Line, "this file cannot be parsed ("+diags[0].Summary+")")
		return nil
	}
	for _, block := range content.Blocks {
		rule := &suppression{check: CheckID(block.Labels[0]), at: place{file, block.DefRange.Start.Line}}
		if why := rule.read(block.Body); why != "" {
			refuse(rule.at.line, why)
		} else {
			rules = append(rules, rule)
		}
	}
	return rules
}

// read returns what is wrong with the block, if anything.
func (s *suppression) read(body hcl.Body) (fault string) {
	var names []string
	for _, check := range slices.Concat(fileChecks, otherChecks) {
		names = append(names, string(check))
	}
	if !slices.Contains(names, string(s.check)) {
		return "this names no check (the nearest is " + tfconfig.Nearest(string(s.check), names) + ")"
	}
	content, diags := body.Content(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "paths"}, {Name: "reason"}}})
	if diags.HasErrors() {
		return "this holds something other than paths and reason"
	}
	if reason, ok := constant(content.Attributes["reason"], cty.String); ok {
		s.reason = plain.Line(reason.AsString())
	}
	if s.reason == "" {
		return "this gives no reason"
	}
	if content.Attributes["paths"] == nil {
		return ""
	}
	paths, ok := constant(content.Attributes["paths"], cty.List(cty.String))
	if !ok || paths.LengthInt() == 0 || slices.ContainsFunc(paths.AsValueSlice(), cty.Value.IsNull) {
		return "this has paths that are not a list of strings"
	}
	for _, pattern := range paths.AsValueSlice() {
		if _, err := path.Match(pattern.AsString(), ""); err != nil {
			return "this has a path that is not a valid pattern"
		}
		s.paths = append(s.paths, path.Clean(strings.TrimPrefix(pattern.AsString(), "/")))
	}
	return ""
}

func constant(attribute *hcl.Attribute, kind cty.Type) (cty.Value, bool) {
	if attribute == nil {
		return cty.NilVal, false
	}
	value, diags := attribute.Expr.Value(nil)
	value, err := convert.Convert(value, kind)
	return value, !diags.HasErrors() && err == nil && !value.IsNull()
}
