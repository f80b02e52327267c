package statelock

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// A lockError is the parts of one of Terraform's lock errors, freed from
// whatever a terminal or a CI system put around them.
type lockError struct {
	releasing bool
	// forced is true if it is force-unlock that failed, which had no lock to lose.
	forced bool
	// labelled is true if "Error message:" was there, even with nothing after it.
	labelled bool
	// complete is true if the message's end was seen, so no other output is part of it.
	complete bool
	message  string
	block    *Lock
	// line is the index of its first line.
	line int
}

const (
	maxErrorLines = 120
	maxLineLength = 8 << 10
	maxPrefix     = 16 // words
)

var (
	heading = lazy.MustCompile(`(?i)(Error:\s*)?(Error\s+(acquiring|releasing)(\s+the\s+state\s+lock|(\s+the(\s+state)?)?\s*$)|` +
		`Error\s+locking\s+state|failed\s+to\s+lock\s+.{0,20}state|Failed\s+to\s+unlock\s+state)`)
	// Terraform also meets a lock while it loads a state, as init does. Most errors under these headings are about something else.
	loadHeading = lazy.MustCompile(`(?i)(Error:\s*)?(Error\s+(loading|refreshing)|Failed\s+to\s+(load|read))\s+(the\s+)?state(\s+file)?`)
	saysLocked  = anyOf(`alreadylocked`, `lockedaportionofthefile`) // the second is Windows, whose locks stop readers too
	messageTag  = lazy.MustCompile(`(?i)Error\s+message:`)
	blockTag    = lazy.MustCompile(`Lock\s+Info:`) // messages say "lock info:"
	loneField   = lazy.MustCompile(`\b(Who:\s+\S*@|Operation:\s+OperationType)`)
	fieldTag    = lazy.MustCompile(`(?:^|\s)(ID|Path|Operation|Who|Version|Created|Info):`)
	fieldLine   = lazy.MustCompile(`(?m)^(ID|Path|Operation|Who|Version|Created):`)
	errorEnd    = lazy.MustCompile(`(Terraform|OpenTofu)\s+acquires\s|╵|\n(Error|Warning): `)
	// Colour codes whose escape character was lost, or spelled out, in copying.
	strayColour  = lazy.MustCompile(`(\^\[|␛|\x{fffd}|\\e|\\033|\\x1b|\\u001b)?\[[0-9]{1,2}(;[0-9]{1,3})*m`)
	unescape     = strings.NewReplacer(`\n`, "\n", `\"`, `"`)
	escapedBreak = lazy.MustCompile(`\\n(\\n| *│)`) // not just C:\network
	digits       = lazy.MustCompile(`[0-9]+`)
	uuid         = lazy.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	timestamp    = lazy.MustCompile(`^(\d{4}-\d\d-\d\d)T?(\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-]\d\d:?\d\d)?`)
)

// logLines splits a log into lines, and takes them out of a logger's JSON or fields.
func logLines(text string) (lines []string) {
	isBreak := func(r rune) bool { return r == '\n' || r == '\r' }
	for line := range strings.FieldsFuncSeq(strings.ReplaceAll(text, "\u00a0", " "), isBreak) {
		if logged := loggedText(line); logged != "" {
			lines = append(lines, strings.FieldsFunc(logged, isBreak)...)
		} else {
			lines = append(lines, line)
		}
	}
	trimLoggerFields(lines)
	return lines
}

// loggedText returns the text in a JSON record of Terragrunt's, Docker's or
// tfsafe's. A backend's error can be JSON too, so one key is not enough.
func loggedText(line string) string {
	start := strings.Index(line, `{"`)
	if start < 0 || strings.HasPrefix(line[start:], `{"@`) || messageTag().MatchString(line[:start]) {
		return ""
	}
	var record struct {
		Level, Msg, Stream, Log, Type, Time, Message string

		Error struct {
			Message  string
			ExitCode int `json:"exit_code"`
		}
	}
	_ = json.NewDecoder(strings.NewReader(line[start:])).Decode(&record) // a key of another type spoils only itself
	switch {
	case record.Level != "":
		return record.Msg
	case record.Stream != "":
		return record.Log
	case record.Error.ExitCode != 0:
		return "tfsafe: " + record.Error.Message
	case record.Type != "" && record.Time != "":
		return record.Message
	}
	return ""
}

func findLockError(lines []string) (lockError, bool) {
	// Without a heading, settle for ever smaller parts of the error.
	for _, anchor := range []*regexp.Regexp{heading(), messageTag(), loadHeading(), blockTag(), loneField()} {
		i := lastLine(lines, anchor)
		if i < 0 {
			continue
		}
		for anchor == loneField() && i > 0 && fieldTag().MatchString(cleanLine(lines[i-1])) {
			i--
		}
		e := splitError(isolate(lines[i:], heading(), loadHeading(), messageTag(), blockTag()))
		// A provider's error can have "Error message:" and a failed condition too.
		e.line = i
		if anchor == heading() || e.block != nil || saysLocked().MatchString(essence(e.message)) {
			return e, true
		}
	}
	return lockError{}, false
}

// lastLine returns the index of the last line that anchor matches, or -1.
func lastLine(lines []string, anchor *regexp.Regexp) int {
	for i, line := range slices.Backward(lines) {
		if mayAnchor(line) && anchor.MatchString(cleanLine(line)) {
			return i
		}
	}
	return -1
}

// mayAnchor spares most lines of a long log the regular expressions.
func mayAnchor(line string) bool {
	parts := []string{"rror", "RROR", "ailed", "Lock", "Who:", "Operation:", "acquires", "tfsafe:", "S3"}
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(line, part) })
}

func cleanLine(line string) string {
	if start := strings.Index(line, `{"@`); start >= 0 {
		var event struct {
			Diagnostic struct{ Summary, Detail string }
		}
		if json.NewDecoder(strings.NewReader(line[start:])).Decode(&event) == nil {
			line = event.Diagnostic.Summary + "\n" + event.Diagnostic.Detail
		} else {
			line = unescape.Replace(line)
		}
	}
	return strayColour().ReplaceAllString(plain.Strip(line[:min(len(line), maxLineLength)]), "")
}

// isolate joins the lines of an error, which starts at one of these tags. What
// precedes that on its first line shows the shape of the prefix to take off the others.
func isolate(lines []string, tags ...*regexp.Regexp) string {
	lines = lines[:min(len(lines), maxErrorLines)]
	first := cleanLine(lines[0])
	start := len(first)
	for _, tag := range append(tags, fieldTag()) {
		if at := tag.FindStringIndex(first); at != nil && (tag != fieldTag() || start == len(first)) {
			start = min(start, at[0])
		}
	}
	prefix := prefixShape(first[:start])
	body := unfold(first[start:])
	if strings.Contains(lines[0], `{"@`) && strings.Contains(first, "\n") {
		return strings.Join(body, "\n") // a -json diagnostic is whole
	}
	for _, line := range lines[1:] {
		line = prefix.ReplaceAllString(cleanLine(line), "")
		if _, inside, boxed := strings.Cut(line, "│"); boxed {
			line = inside
		}
		body = append(body, strings.Trim(line, " \t│|`"))
	}
	return strings.Join(body, "\n")
}

// unfold splits an error that a logger or a chat has put on one line.
func unfold(line string) []string {
	if escapedBreak().MatchString(line) {
		line = unescape.Replace(line)
	}
	lines := strings.FieldsFunc(line, func(r rune) bool { return r == '\n' || r == '│' })
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return lines
}

// prefixShape matches the words of prefix, each optional, with any numbers.
func prefixShape(prefix string) *regexp.Regexp {
	pattern := `^\s*`
	words := strings.Fields(strings.ReplaceAll(strings.ToValidUTF8(prefix, ""), "##[error]", " ##[error] "))
	for _, word := range words[:min(len(words), maxPrefix)] {
		shape := digits().ReplaceAllString(regexp.QuoteMeta(word), `[0-9]+`)
		pattern += `(?:` + shape + `(?:\s+|$))?`
	}
	return regexp.MustCompile(pattern)
}

func splitError(body string) lockError {
	var e lockError
	if end := errorEnd().FindStringIndex(body); end != nil {
		body = body[:end[0]]
		e.complete = true
	}
	if at := blockTag().FindStringIndex(body); at != nil {
		e.block = parseBlock(blockTag().ReplaceAllString(body[at[0]:], ""))
		body = body[:at[0]]
	} else if at := fieldLine().FindStringIndex(body); at != nil && isBlock(body[at[0]:]) {
		e.block = parseBlock(body[at[0]:])
		body = body[:at[0]]
	}
	if at := heading().FindStringIndex(body); at != nil {
		title := strings.ToLower(body[at[0]:at[1]])
		e.releasing = strings.Contains(title, "releasing") || strings.Contains(title, "unlock")
		e.forced = e.releasing && strings.Contains(body[at[0]:at[1]], "Failed")
		body = body[at[1]:]
	} else if at := loadHeading().FindStringIndex(body); at != nil {
		body = body[at[1]:]
	}
	if at := messageTag().FindStringIndex(body); at != nil {
		body = body[at[1]:]
		e.labelled = true
	}
	e.message = strings.Trim(plain.Line(body), ": ")
	e.complete = e.complete || e.block != nil
	return e
}

// isBlock tells fields that lost their "Lock Info:" from a line that happens to start with "ID:".
func isBlock(text string) bool {
	return loneField().MatchString(text) || len(fieldTag().FindAllString(text, 2)) == 2
}

func parseBlock(block string) *Lock {
	var lock Lock
	tags := fieldTag().FindAllStringSubmatchIndex(block, -1)
	// Backwards, so that the first of two blocks wins.
	for i, tag := range slices.Backward(tags) {
		end := len(block)
		if i+1 < len(tags) {
			end = tags[i+1][0]
		}
		lock.setField(block[tag[2]:tag[3]], block[tag[1]:end], i+1 == len(tags))
	}
	if lock == (Lock{}) {
		return nil
	}
	return &lock
}

// setField takes a value that may be wrapped. After the last field, other
// output may follow, so there only its own line is sure to belong to it.
func (l *Lock) setField(name, text string, last bool) {
	value, rest, _ := strings.Cut(text, "\n")
	whole := strings.Join(strings.Fields(text), "")
	value = strings.TrimSpace(value)
	for line := range strings.Lines(rest) {
		// A line of several words is someone else's output, unless the value is still to come.
		line = strings.TrimSpace(line)
		if !last && (value == "" || !strings.Contains(line, " ")) {
			if name == "ID" && strings.Contains(value, " ") {
				value += " " // an ID of several words was wrapped between two
			}
			value += line
		}
	}
	switch name {
	case "ID":
		l.ID = plain.Line(value)
		if uuid().MatchString(whole) {
			l.ID = firstWord(text)
		}
	case "Operation":
		l.Operation = Operation(firstWord(value))
	case "Version":
		l.Version = firstWord(value)
	case "Who":
		l.Who = plain.Line(value)
	case "Path":
		l.Path = plain.Line(value)
	case "Info":
		l.Info = plain.Line(value)
	case "Created":
		l.Created = parseCreated(whole)
	}
}

// firstWord returns the first word of text, mending a UUID that was wrapped.
func firstWord(text string) string {
	words := strings.Fields(text)
	if len(words) == 0 {
		return ""
	}
	if id := uuid().FindString(strings.Join(words, "")); len(id) > len(words[0]) {
		return id
	}
	return words[0]
}

func parseCreated(text string) time.Time {
	m := timestamp().FindStringSubmatch(text)
	if m == nil {
		return time.Time{}
	}
	zone := strings.ReplaceAll(m[3], ":", "")
	if zone == "" {
		zone = "Z" // Terraform always prints UTC
	}
	created, _ := time.Parse("2006-01-02 15:04:05Z0700", m[1]+" "+m[2]+zone)
	return created.UTC()
}
