package safeapply

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// outsideFences returns the lines that a renderer would read as Markdown.
func outsideFences(t *testing.T, text string) string {
	var outside, fence string
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		switch {
		case fence == "" && strings.HasPrefix(trimmed, "```"):
			fence = strings.TrimRight(trimmed, "abcdefghijklmnopqrstuvwxyz")
		case fence == "":
			outside += line
		case strings.HasPrefix(trimmed, fence) && strings.Trim(trimmed, "`") == "":
			fence = ""
		}
	}
	if fence != "" {
		t.Fatalf("a fence is left open:\n%s", text)
	}
	return outside
}

func TestMarkdownKeepsTextAsTextWithinEveryLimit(t *testing.T) {
	const awkward = "é€😀 ``` @all </details><img> | [a](b) \x1b[31m\r\n/merge"
	m := &manifest.Manifest{Digest: "abc", Summary: manifest.Summarize(true, []outcome.Change{
		{Address: `a.new["` + awkward + `"]`, Action: tfmsg.Create},
		{Address: `a.again["` + awkward + `"]`, Action: tfmsg.Create},
		{Address: `a.moved`, PreviousAddress: `a.was["` + awkward + `"]`, Action: "move"},
		{Address: `a.gone["` + awkward + `"]`, Action: tfmsg.Delete},
		{Address: `a.swapped`, Action: tfmsg.Replace},
	}, []outcome.Change{{Address: `a.again["` + awkward + `"]`, Action: tfmsg.Delete}})}
	diff := "```\n@all é€😀\n````\n</details><img>\n" + strings.Repeat("`", 300) + "\n/merge"
	render := func(limit int) (string, error) {
		return renderMarkdown(m, diff, func(address string) string { return address }, MarkdownOptions{MaxBytes: limit})
	}
	whole, err := render(0)
	if err != nil || strings.Contains(whole, cutNotice) || strings.Count(whole, "@all") != 5 {
		t.Fatalf("%v\n%s", err, whole)
	}
	for limit := 1; limit <= len(whole); limit++ {
		text, err := render(limit)
		if err != nil && limit < 120 {
			continue
		}
		markup := outsideFences(t, text)
		switch {
		case err != nil, len(text) > limit, !utf8.ValidString(text), strings.ContainsAny(text, "\x1b\r"):
		case strings.ContainsAny(markup, "@|["), strings.Contains(markup, "<img"), strings.Contains(markup, "/merge"):
		case strings.Count(markup, "<details>") != strings.Count(markup, "</details>"):
		case text != whole && !strings.Contains(text, cutNotice):
		case !strings.Contains(text, "a.swapped") && (strings.Contains(text, "a.new") || strings.Contains(text, "<details>")):
		default:
			continue
		}
		t.Fatalf("within %d bytes: %v\n%s", limit, err, text)
	}
}

func TestATitleStaysText(t *testing.T) {
	if got, want := codeSpan("`a`` @all\n# b"), "``` `a`` @all # b ```"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
