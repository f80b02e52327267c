// Package plain keeps text from locks, logs and users harmless on a terminal and in a CI job's log.
package plain

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"unicode"
)

var escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))`)

var (
	// Runners obey ##[name], ##vso[name] and ##teamcity[name] anywhere in a line.
	bracketCommand = regexp.MustCompile(`##(\w*\[)`)
	// GitHub's obeys ::name:: at the start of one. The addresses ::1 and ::/0 name no command.
	colonCommand = regexp.MustCompile(`(?m)^([\t\p{Z}]*)::([^\d/]|$)`)
)

// Text is [Strip] for text that will be printed. It also puts a space into
// whatever a CI runner would take for a command.
func Text(s string) string {
	s = Strip(s)
	if strings.Contains(s, "##") {
		s = bracketCommand.ReplaceAllString(s, "## $1")
	}
	if strings.Contains(s, "::") {
		s = colonCommand.ReplaceAllString(s, "$1: :$2")
	}
	return s
}

var colorCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// Colored is [Text], but keeps colours.
func Colored(s string) string {
	if !strings.Contains(s, "\x1b") {
		return Text(s)
	}
	var b strings.Builder
	done := 0
	for _, code := range colorCode.FindAllStringIndex(s, -1) {
		b.WriteString(Text(s[done:code[0]]) + s[code[0]:code[1]])
		done = code[1]
	}
	return b.String() + Text(s[done:])
}

// JSON returns an encoder that hides a CI runner's commands, and leaves each value the same.
func JSON(w io.Writer) *json.Encoder { return json.NewEncoder(jsonWriter{w}) }

// A jsonWriter is given one whole value at a time.
type jsonWriter struct{ io.Writer }

func (w jsonWriter) Write(value []byte) (int, error) {
	if _, err := w.Writer.Write(bracketCommand.ReplaceAll(value, []byte(`#\u0023$1`))); err != nil {
		return 0, err
	}
	return len(value), nil
}

// Strip removes colours and other control characters, except newlines and tabs.
func Strip(s string) string {
	if isPrintableASCII(s) {
		return s
	}
	if strings.Contains(s, "\x1b") {
		s = escapeSequence.ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, s)
}

func isPrintableASCII(s string) bool {
	for _, b := range []byte(s) {
		if (b < ' ' || b > '~') && b != '\n' && b != '\t' {
			return false
		}
	}
	return true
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
