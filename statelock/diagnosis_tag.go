package statelock

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// A tag ends one of tfsafe's own errors, so that a log can be read whatever the error's words:
//
//	[tfsafe:locked id="release%20freeze" operation="OperationTypeApply" who="ci@runner-7"]
//
// Logs outlive releases, so codes and fields may be added, but never changed.
const (
	codeLocked   = "locked"
	codeDenied   = "lock_denied"
	codeLost     = "lock_lost"
	codeNotSaved = "state_not_saved"

	maxTagValue = 200
)

var (
	messageStart = lazy.MustCompile(`tfsafe:(\s|$)`)
	// These two see a tag without its spaces, because logs wrap anywhere.
	tagPattern = lazy.MustCompile(`^\[tfsafe:(` + strings.Join([]string{codeLocked, codeDenied, codeLost, codeNotSaved}, "|") +
		`)((?:[a-z_]+="[^"]*")*)\]$`)
	tagField = lazy.MustCompile(`([a-z_]+)="([^"]*)"`)
)

// Tag returns an error's message, ended with a tag from which [Explain] reads d's kind of
// failure and its lock's ID, operation and holder. Log it after "tfsafe: ", at the end of a line.
// If d is no lock failure and no lost write, the message gets no tag.
func (d Diagnosis) Tag(message string) string {
	var code string
	switch {
	case d.Lost:
		code = codeLost
	case d.StateNotSaved:
		code = codeNotSaved
	case d.Kind == Permission:
		code = codeDenied
	case d.Kind == Contention:
		code = codeLocked
	case endsLikeTag(message):
		return message + "." // it quotes text from elsewhere, which must not pass for a tag
	default:
		return message
	}
	var fields string
	if d.Lock != nil {
		fields = formatTagField("id", d.Lock.ID) + formatTagField("operation", string(d.Lock.Operation)) + formatTagField("who", d.Lock.Who)
	}
	return message + " [tfsafe:" + code + fields + "]"
}

func endsLikeTag(line string) bool { return strings.HasSuffix(strings.TrimSpace(line), "]") }

// formatTagField escapes spaces, quotes and brackets. It leaves a long value out, since part of an ID names no lock.
func formatTagField(name, value string) string {
	if value == "" || len(value) > maxTagValue {
		return ""
	}
	return " " + name + `="` + url.PathEscape(value) + `"`
}

// diagnoseTagged explains the last tagged message, and returns the line on which it ends, or -1.
//
// A lock's fields can hold anything. But a tag counts only at the end of a line, and
// a line of ours that quotes a lock goes on after it.
func diagnoseTagged(lines []string) (Diagnosis, int) {
	for start := lastLine(lines, messageStart()); start >= 0; start = lastLine(lines, messageStart()) {
		message := lines[start:min(len(lines), start+maxErrorLines)]
		for i, line := range slices.Backward(message) {
			if !strings.Contains(line, "]") || !endsLikeTag(cleanLine(line)) {
				continue
			}
			if d, ok := parseTagged(plain.Line(isolate(message[:i+1], messageStart()))); ok {
				return d, start + i
			}
		}
		lines = lines[:start]
	}
	return Diagnosis{}, -1
}

func parseTagged(text string) (Diagnosis, bool) {
	open := max(strings.LastIndex(text, "["), 0)
	tag := tagPattern().FindStringSubmatch(unspaced(text[open:]))
	if tag == nil {
		return Diagnosis{}, false
	}
	message := strings.TrimSpace(strings.TrimPrefix(text[:open], "tfsafe:"))
	if end := strings.LastIndex(message, ". "); end >= 0 {
		message = message[:end] // the last sentence is the next step, which was for whoever ran the command
	}
	d := Diagnosis{Kind: Other, Found: true, Message: message, Lock: parseTagFields(tag[2])}
	switch tag[1] {
	case codeLocked:
		d.Kind = Contention
	case codeDenied:
		d.Kind = Permission
	case codeLost:
		d.Releasing = true
		d.Lost = true
	case codeNotSaved:
		d.StateNotSaved = true
	}
	return d, true
}

func parseTagFields(text string) *Lock {
	fields := map[string]string{}
	for _, field := range tagField().FindAllStringSubmatch(text, -1) {
		value, _ := url.PathUnescape(field[2]) // a mangled value is left out
		fields[field[1]] = plain.Line(value)
	}
	if fields["id"] == "" && fields["who"] == "" {
		return nil
	}
	return &Lock{ID: fields["id"], Operation: Operation(fields["operation"]), Who: fields["who"]}
}
