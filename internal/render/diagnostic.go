package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
)

type diagnostic struct {
	Severity, Summary, Detail, Address string

	Range      sourceRange
	Snippet    *snippet
	Difference *difference

	similar int // how many others it stands for
}

type sourceRange struct {
	Filename   string
	Start, End struct{ Line, Byte int }
}

type snippet struct {
	Context, Code  string
	StartLine      int `json:"start_line"`
	HighlightStart int `json:"highlight_start_offset"`
	HighlightEnd   int `json:"highlight_end_offset"`
	Values         []struct{ Traversal, Statement string }
	Call           struct {
		CalledAs  string `json:"called_as"`
		Signature *signature
	} `json:"function_call"`
}

type signature struct {
	Params   []struct{ Name string }
	Variadic *struct{ Name string } `json:"variadic_param"`
}

// A difference is the two sides of a comparison that failed in OpenTofu.
type difference struct {
	Before, After   json.RawMessage
	BeforeSensitive json.RawMessage `json:"before_sensitive"`
	AfterSensitive  json.RawMessage `json:"after_sensitive"`
}

func (d *diagnostic) isError() bool  { return d.Severity == "error" }
func (d *diagnostic) isCheck() bool  { return strings.HasPrefix(d.Summary, "Check block assertion") }
func (d *diagnostic) hasRange() bool { return d.Range.Filename != "" }

// Error prints an error of the caller's own, after those that are held, as Terraform would one of its own.
func (p *Printer) Error(summary, detail string) {
	p.diagnostics()
	write(p.stderr, p.format(&diagnostic{Severity: "error", Summary: summary, Detail: detail}))
}

func (p *Printer) hold(d *diagnostic) {
	if d == nil {
		return
	}
	if !d.isError() && !d.isCheck() {
		key := fmt.Sprint(d.Range, d.Address, d.Summary, d.Detail)
		if _, again := p.warned[key]; again && p.engine.tofu {
			p.earlyWarnings() // it has begun its second round of warnings
		}
		if p.warned[key] {
			return
		}
		p.warned[key] = false
	}
	p.held = append(p.held, d)
}

// Each run loads the configuration and warns about it, where one command would warn once.
func (p *Printer) ignoreRepeats() {
	for key := range p.warned {
		p.warned[key] = true
	}
}

// earlyWarnings prints the warnings that came before the work began, in their place.
func (p *Printer) earlyWarnings() {
	if p.working {
		return
	}
	p.working = true
	switch {
	case p.engine.tofu && p.options.Command != Plan:
		p.ignoreRepeats() // its plan warns before and after the work, and its apply only after
	case !slices.ContainsFunc(p.held, (*diagnostic).isError):
		p.diagnostics()
	}
}

func (p *Printer) diagnostics() {
	all := p.consolidate(slices.SortedStableFunc(slices.Values(p.held), compare))
	p.held = nil
	if p.options.CompactWarnings && len(all) > 0 && !slices.ContainsFunc(all, (*diagnostic).isError) {
		p.compact(all)
		return
	}
	for _, d := range all {
		to := p.stdout
		if d.isError() {
			to = p.stderr
		}
		write(to, p.format(d))
	}
}

// compare puts warnings first, and then goes by place: none, the root module, deeper modules.
func compare(a, b *diagnostic) int {
	return cmp.Or(
		cmp.Compare(b.Severity, a.Severity),
		cmp.Compare(strings.Count(a.Range.Filename, "/"), strings.Count(b.Range.Filename, "/")),
		cmp.Compare(a.Range.Filename, b.Range.Filename),
		cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte),
		cmp.Compare(a.Range.End.Byte, b.Range.End.Byte),
	)
}

func (p *Printer) consolidate(all []*diagnostic) (kept []*diagnostic) {
	first := map[string]*diagnostic{}
	for _, d := range all {
		merge := !p.options.SeparateWarnings && !d.isCheck()
		if d.isError() {
			merge = p.options.ConsolidateErrors
		}
		key := d.Severity + d.Summary
		if merge && d.hasRange() {
			if first[key] != nil {
				first[key].similar++
				continue
			}
			first[key] = d
		}
		kept = append(kept, d)
	}
	return kept
}

func (p *Printer) compact(warnings []*diagnostic) {
	p.printf("\n" + bold + yellow + "Warnings:" + reset + "\n\n" + reset)
	for _, d := range warnings {
		p.printf("- %s\n", d.Summary)
		switch {
		case d.similar > 0:
			p.printf("  on %s line %d (and %d more)\n", d.Range.Filename, d.Range.Start.Line, d.similar)
		case d.hasRange():
			p.printf("  on %s line %d\n", d.Range.Filename, d.Range.Start.Line)
		}
	}
	p.printf("\nTo see the full warning notes, run %s without -compact-warnings.\n", p.engine.name())
}

func (p *Printer) format(d *diagnostic) string {
	color, label := yellow, "Warning"
	if d.isError() {
		color, label = red, "Error"
	}
	body := p.style(bold+color+"%s: "+reset+reset+bold+"%s"+reset+"\n\n"+reset, label, d.Summary) + p.source(d)
	detail := d.Detail
	switch {
	case d.similar == 1:
		detail += "\n\n(and one more similar " + d.Severity + " elsewhere)"
	case d.similar > 1:
		detail += fmt.Sprintf("\n\n(and %d more similar %ss elsewhere)", d.similar, d.Severity)
	}
	if d.Detail == "" {
		detail = strings.TrimLeft(detail, "\n")
	}
	width := columns(p.options.StderrWidth)
	if !p.options.Color {
		return "\n" + body + wrap(detail, width)
	}
	var box strings.Builder
	box.WriteString(color + "╷" + reset + reset + "\n")
	for line := range strings.Lines(body + wrap(detail, width-2)) {
		box.WriteString(color + "│" + reset + " " + reset + strings.TrimSuffix(line, "\n") + "\n")
	}
	box.WriteString(color + "╵" + reset + reset + "\n")
	return box.String()
}

func (p *Printer) source(d *diagnostic) string {
	var b strings.Builder
	if d.Address != "" {
		fmt.Fprintf(&b, "  with %s,\n", d.Address)
	}
	if !d.hasRange() {
		return b.String()
	}
	fmt.Fprintf(&b, "  on %s line %d", d.Range.Filename, d.Range.Start.Line)
	s := d.Snippet
	if s == nil {
		return b.String() + ":\n  (source code not available)\n\n"
	}
	if s.Context != "" {
		b.WriteString(", in " + s.Context)
	}
	b.WriteString(":\n")
	start := boundary(s.Code, s.HighlightStart)
	end := boundary(s.Code, max(s.HighlightEnd, s.HighlightStart+1))
	code := p.style("%s"+underline+"%s"+reset+"%s"+reset, s.Code[:start], s.Code[start:end], s.Code[end:])
	for i, line := range strings.Split(code, "\n") {
		fmt.Fprintf(&b, "%4d: %s\n", s.StartLine+i, line)
	}
	return b.String() + p.values(s) + p.difference(d.Difference) + "\n"
}

// boundary moves an offset to the start of a character, since masking may have changed the code under it.
func boundary(code string, offset int) int {
	offset = min(max(offset, 0), len(code))
	for offset < len(code) && !utf8.RuneStart(code[offset]) {
		offset++
	}
	return offset
}

const (
	divider = "    " + grey + "├────────────────" + reset + "\n" + reset
	margin  = "    " + grey + "│" + reset + " "
)

func (p *Printer) values(s *snippet) string {
	var b strings.Builder
	if f := s.Call.Signature; f != nil {
		var names []string
		for _, param := range f.Params {
			names = append(names, param.Name)
		}
		if f.Variadic != nil {
			names = append(names, f.Variadic.Name+"...")
		}
		b.WriteString(p.style(margin+"while calling "+bold+"%s"+reset+"("+reset+"%s)\n", s.Call.CalledAs, strings.Join(names, ", ")))
	}
	for _, v := range s.Values {
		b.WriteString(p.style(margin+bold+"%s"+reset+" %s\n"+reset, v.Traversal, v.Statement))
	}
	if b.Len() == 0 {
		return ""
	}
	return p.style(divider) + b.String()
}

func (p *Printer) difference(d *difference) string {
	if d == nil || string(d.BeforeSensitive) != "false" || string(d.AfterSensitive) != "false" {
		return ""
	}
	before, after := formatOutput(output{Value: d.Before}), formatOutput(output{Value: d.After})
	if before == after || strings.Contains(before+after, "\n") {
		return ""
	}
	return p.style(divider+margin+bold+"Diff: "+reset+reset+"\n"+margin+reset+"    %s "+yellow+"->"+reset+reset+" %s\n", before, after)
}

// columns is how much of a terminal's width Terraform fills.
func columns(width int) int { return cmp.Or(width, 78) - 1 }

// wrap ends every line of text, and breaks those that are not indented.
func wrap(text string, width int) string {
	if text == "" {
		return ""
	}
	var b strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		if width > 0 && !strings.HasPrefix(line, " ") {
			line = wordwrap.WrapString(line, uint(width))
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}
