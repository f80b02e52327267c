package safeapply

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// MarkdownOptions adjust [Plan.Markdown].
type MarkdownOptions struct {
	// Title begins the heading, as plain text. It might be the stack's name.
	Title string
	// MaxBytes bounds the whole text. The default is 65,000, which fits a comment on GitHub.
	MaxBytes int
}

// Markdown renders the plan for a pull request's comment or a job's summary: the
// counts, what it destroys, its other changes, and the diff, folded. What does not
// fit is cut, the diff first, and the text then says so. Secrets are hidden as in
// [Plan.Diff], and it works where that does. opts may be nil.
func (p *Plan) Markdown(ctx context.Context, opts *MarkdownOptions) (string, error) {
	err := p.learnSecrets(ctx)
	if err != nil {
		return "", err
	}
	var diff string
	if p.manifest.Summary.HasChanges {
		diff, err = p.Diff(ctx)
		if err != nil {
			return "", err
		}
	}
	return renderMarkdown(&p.manifest, diff, p.tf.KnownSecrets().Address, *cmp.Or(opts, &MarkdownOptions{}))
}

const cutNotice = "\n**Cut to fit.** Review the whole plan before approving it.\n"

// renderMarkdown puts all text that is not ours in code, where a renderer sees no
// markup, HTML, mention or command.
func renderMarkdown(m *manifest.Manifest, diff string, mask func(address string) string, opts MarkdownOptions) (string, error) {
	limit := cmp.Or(opts.MaxBytes, 65_000)
	head, foot := markdownHead(m, opts.Title, mask), markdownFoot(m)
	lists := markdownLists(new(summaryOf(m.Summary)), mask)
	folded := section{open: "\n<details><summary>Diff</summary>\n\n", language: "text", close: "\n</details>\n"}
	diff = strings.Trim(diff, "\n")
	if diff != "" {
		folded.lines = strings.Split(shortenBackticks(diff), "\n")
	}

	whole := head
	for _, s := range append(lists, folded) {
		whole += s.render(len(s.lines))
	}
	whole += foot
	if len(whole) <= limit {
		return whole, nil
	}
	room := limit - len(head) - len(cutNotice)
	if room < 0 {
		return "", fmt.Errorf("%d bytes cannot hold even the plan's heading; allow at least %d", limit, len(head)+len(cutNotice))
	}
	// The room goes first to what is destroyed, and the other lists leave some for the diff.
	text, complete := lists[0].within(room)
	room -= len(text)
	if !complete {
		return head + text + cutNotice, nil
	}
	if len(foot) > room {
		foot = ""
	}
	room -= len(foot)
	for _, s := range lists[1:] {
		part, _ := s.within(room / 2)
		text += part
		room -= len(part)
	}
	part, _ := folded.within(room)
	return head + text + part + cutNotice + foot, nil
}

func markdownHead(m *manifest.Manifest, title string, mask func(string) string) string {
	counts := summaryOf(m.Summary)
	counts.Recreates = nil // they are listed below
	name := "Plan"
	if plain.Line(title) != "" {
		name = codeSpan(title)
	}
	head := fmt.Sprintf("### %s: %s\n", name, counts)
	if m.Refused != nil {
		head += "\n**Refused by policy:** " + codeSpan(mask(m.Refused.Message)) + "\n"
	}
	return head
}

func markdownFoot(m *manifest.Manifest) string {
	foot := "\nFor the " + codeSpan(m.State.String())
	if m.Commit != "" {
		foot += ", from commit " + codeSpan(m.Commit)
	}
	if m.Uncommitted != "" {
		foot += " **with uncommitted changes**"
	}
	return foot + ". Digest " + codeSpan(m.Digest) + ".\n"
}

// markdownLists returns what a reviewer should see, the gravest first.
func markdownLists(s *Summary, mask func(string) string) []section {
	recreated := map[string]bool{}
	for _, address := range s.Recreates {
		recreated[address] = true
	}
	var destroys, recreates, others []string
	for _, c := range s.Changes {
		text := fmt.Sprintf("%s %s", c.Action, mask(c.Address))
		if c.PreviousAddress != "" {
			text += " (was " + mask(c.PreviousAddress) + ")"
		}
		text = shortenBackticks(strings.ReplaceAll(plain.Text(text), "\n", " "))
		switch {
		case c.Action == ActionDelete, c.Action == ActionReplace:
			destroys = append(destroys, "- "+text)
		case c.Action == ActionForget, isUnknown(c):
			others = slices.Insert(others, 0, "! "+text)
		case recreated[c.Address]:
			recreates = append(recreates, "+ "+text)
		case c.Action == ActionCreate:
			others = append(others, "+ "+text)
		default:
			others = append(others, "  "+text)
		}
	}
	list := func(title string, lines []string) section {
		return section{open: fmt.Sprintf("\n**%s (%d)**\n\n", title, len(lines)), language: "diff", lines: lines}
	}
	return []section{list("Destroys or replaces", destroys), list("Recreates what was deleted outside Terraform", recreates), list("Changes", others)}
}

// A section is lines of foreign text, in a fence.
type section struct {
	open, language, close string
	lines                 []string
}

// render shows the first n lines, and counts the rest.
func (s section) render(n int) string {
	if n == 0 {
		return ""
	}
	body := strings.Join(s.lines[:n], "\n")
	if more := len(s.lines) - n; more > 0 {
		body += fmt.Sprintf("\n... and %d more", more)
	}
	fence := fenceFor(body, 3)
	return s.open + fence + s.language + "\n" + body + "\n" + fence + "\n" + s.close
}

// within shows as many whole lines as fit in room bytes, so it never splits a character.
func (s section) within(room int) (text string, complete bool) {
	if text := s.render(len(s.lines)); len(text) <= max(room, 0) {
		return text, true
	}
	fits, over := 0, len(s.lines)
	for over-fits > 1 {
		if n := (fits + over) / 2; len(s.render(n)) <= room {
			fits = n
		} else {
			over = n
		}
	}
	return s.render(fits), false
}

var (
	backticks     = regexp.MustCompile("`+")
	manyBackticks = regexp.MustCompile("(`{32})`+")
)

// shortenBackticks keeps fences short, since renderers limit their length.
func shortenBackticks(text string) string { return manyBackticks.ReplaceAllString(text, "$1...") }

// fenceFor returns more backticks than text has in a row.
func fenceFor(text string, atLeast int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		atLeast = max(atLeast, len(run)+1)
	}
	return strings.Repeat("`", atLeast)
}

func codeSpan(text string) string {
	text = shortenBackticks(plain.Line(text))
	fence := fenceFor(text, 1)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}
