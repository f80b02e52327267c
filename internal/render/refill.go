package render

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// refill fits to a terminal what `show` wrapped for a pipe: its rules, and its paragraphs, which are not indented.
func refill(text string, width int) string {
	piped := columns(0)
	isProse := func(line string) bool { return line != "" && line[0] != ' ' }
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines)-1; i++ {
		first := i
		for ; i < len(lines)-1; i++ {
			line := plain.Strip(lines[i])
			next := plain.Strip(lines[i+1])
			word, _, _ := strings.Cut(next, " ")
			if !isProse(line) || !isProse(next) || len(line)+1+len(word) <= piped {
				break
			}
		}
		if i > first {
			whole := strings.Join(lines[first:i+1], " ")
			paragraph := strings.TrimPrefix(whole, reset) // which ends the text before, and takes no room
			lines = slices.Replace(lines, first, i+1, strings.TrimSuffix(whole, paragraph)+strings.TrimSuffix(wrap(paragraph, width), "\n"))
			i = first
		}
	}
	return rule.ReplaceAllString(strings.Join(lines, "\n"), strings.Repeat("─", max(width, 0)))
}

var rule = regexp.MustCompile(`─{77,}`)
