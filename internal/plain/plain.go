// Package plain keeps text from locks, logs and users harmless on a terminal.
package plain

import (
	"regexp"
	"strings"
	"unicode"
)

var escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))`)

// Text removes colours and other control characters, except newlines and tabs.
func Text(s string) string {
	if strings.Contains(s, "\x1b") {
		s = escapeSequence.ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		if r >= ' ' && r <= '~' || r == '\n' || r == '\t' {
			return r
		}
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, s)
}

// Line is [Text] on one line, so that a value cannot pose as a line of ours.
func Line(s string) string {
	return strings.Join(strings.Fields(Text(s)), " ")
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// IsArgument reports whether the [Word] for s is fit for a suggested command: it
// is short, prints as it is, and cannot be taken for a flag.
func IsArgument(s string) bool {
	return s != "" && len(s) <= 200 && s == Line(s) && !strings.HasPrefix(s, "-")
}

// Word quotes s as one word of a POSIX shell command.
func Word(s string) string {
	if shellSafe.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
