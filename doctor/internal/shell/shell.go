// Package shell finds the commands in a script without running it.
//
// It reads makefiles, Jenkinsfiles and templated CI steps as well as sh, so it
// is a tolerant splitter and not a parser: it expands nothing and rejects nothing.
package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// A Word is one word of a command, without its quotes.
type Word struct {
	Text string
	Line int
}

// A Command is a simple command, without keywords and redirections.
type Command struct {
	Words []Word
	// Conditional is true inside an if or a case.
	Conditional bool
	// Redirect is the target of its last redirection.
	Redirect string
}

// Name returns the first word, without its directory or make's prefixes.
func (c Command) Name() string {
	return path.Base(strings.TrimLeft(c.Words[0].Text, "@+-"))
}

// A Dialect is how a language departs from sh.
type Dialect struct {
	escape byte
	// blanks separate words, besides spaces and tabs.
	blanks string
	// comments matches text that does nothing, besides what follows a #.
	comments lazy.Regexp
	// groovy has triple quotes, and needs no space between a step and its string.
	groovy bool
}

// The dialects.
var (
	POSIX      = Dialect{escape: '\\'}
	PowerShell = Dialect{escape: '`', comments: lazy.MustCompile(`(?s)<#.*?#>`)}
	Batch      = Dialect{escape: '^', comments: lazy.MustCompile(`(?im)^[ \t]*(@?(rem|echo)\b|::).*`)}
	Groovy     = Dialect{escape: '\\', blanks: ",()", groovy: true, comments: lazy.MustCompile(`(?m)(^|[ \t])//.*|^[ \t]*/\*(?s:.*?)\*/`)}
)

// Commands returns the commands in text, which starts on the given line. They
// include those in substitutions, and in strings handed to another shell.
func (d Dialect) Commands(text string, line int) []Command {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if d.comments != nil {
		text = d.comments().ReplaceAllStringFunc(text, func(comment string) string {
			return strings.Repeat("\n", strings.Count(comment, "\n"))
		})
	}
	s := &splitter{escape: d.escape, blanks: d.blanks, groovy: d.groovy, rest: text, line: line}
	s.run()
	return s.commands
}

// maxNesting bounds the work on text that is no script at all.
const maxNesting = 8

var (
	shells = []string{"sh", "bash", "zsh", "ssh", "eval", "su", "bat", "pwsh", "powershell", "script:"}
	// keywords gives the number of conditions that each opens.
	keywords = map[string]int{
		"if": 1, "case": 1, "fi": -1, "esac": -1,
		"then": 0, "else": 0, "elif": 0, "do": 0, "while": 0, "until": 0, "!": 0, "{": 0, "}": 0,
	}

	heredoc     = lazy.MustCompile(`^<<-?[ \t]*\\?['"]?(\w+)['"]?`)
	redirection = lazy.MustCompile(`^[\d&]?(<<<|>>|[<>]&?)[ \t]*`)
)

type splitter struct {
	escape   byte
	blanks   string
	groovy   bool
	rest     string
	line     int
	nesting  int
	commands []Command

	words      []Word
	redirect   string
	conditions int    // open ifs and cases
	inArray    bool   // within NAME=( ... )
	delimiter  string // of a here-document that starts on the next line
	feedsShell bool   // that here-document is a script
}

func (s *splitter) run() {
	for s.rest != "" {
		switch c := s.rest[0]; {
		case s.isBlank(c), c == '\n' && s.inArray:
			s.take(1)
		case s.continues():
			s.take(2)
		case c == '#':
			s.take(s.until("\n"))
		case heredoc().MatchString(s.rest):
			match := heredoc().FindStringSubmatch(s.rest)
			s.delimiter = match[1]
			s.feedsShell = slices.ContainsFunc(s.words, isShell)
			s.take(len(match[0]))
		case redirection().MatchString(s.rest):
			s.take(len(redirection().FindString(s.rest)))
			s.redirect = s.word().Text
		case c == '(' && len(s.words) > 0 && strings.HasSuffix(s.words[len(s.words)-1].Text, "="):
			s.inArray = true
			s.take(1)
		case strings.IndexByte("\n;&|()", c) >= 0:
			s.endCommand()
			s.take(1)
			if c == '\n' && s.delimiter != "" {
				s.hereDocument()
			}
		default:
			s.words = append(s.words, s.word())
		}
	}
	s.endCommand()
}

func (s *splitter) take(n int) string {
	n = min(n, len(s.rest))
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	s.line += strings.Count(taken, "\n")
	return taken
}

// until returns the distance to end, or to the end of the text.
func (s *splitter) until(end string) int {
	before, _, _ := strings.Cut(s.rest, end)
	return len(before)
}

func (s *splitter) isBlank(c byte) bool {
	return c == ' ' || c == '\t' || strings.IndexByte(s.blanks, c) >= 0
}

func (s *splitter) continues() bool {
	return len(s.rest) > 1 && s.rest[0] == s.escape && s.rest[1] == '\n'
}

func (s *splitter) word() Word {
	var text strings.Builder
	line := s.line
	for quoted := false; s.rest != ""; {
		switch c := s.rest[0]; {
		case !quoted && (s.isBlank(c) || strings.IndexByte("\n;&|()<>", c) >= 0):
			return Word{text.String(), line}
		case s.groovy && !quoted && (c == '"' || c == '\'') && slices.Contains(shells, text.String()):
			return Word{text.String(), line}
		case s.groovy && !quoted && (strings.HasPrefix(s.rest, `"""`) || strings.HasPrefix(s.rest, "'''")):
			quote := s.take(3)
			text.WriteString(s.take(s.until(quote)))
			s.take(3)
		case s.continues() && !quoted:
			s.take(2)
		case s.continues():
			text.WriteString(s.take(2)) // kept, so that a nested script's lines add up
		case c == s.escape:
			text.WriteString(s.take(2)[1:])
		case c == '"':
			quoted = !quoted
			s.take(1)
		case c == '\'' && !quoted && strings.Contains(s.rest[1:], "'"):
			s.take(1)
			text.WriteString(s.take(s.until("'")))
			s.take(1)
		case strings.HasPrefix(s.rest, "${{"):
			text.WriteString(s.take(s.until("}}") + 2))
		case strings.HasPrefix(s.rest, "$("):
			text.WriteString(s.substitution(2, closingParenthesis(s.rest)))
		case c == '`' && strings.Contains(s.rest[1:], "`"):
			text.WriteString(s.substitution(1, 1+strings.Index(s.rest[1:], "`")))
		default:
			text.WriteString(s.take(1))
		}
	}
	return Word{text.String(), line}
}

// substitution takes the text up to and including end, whose script begins at start.
func (s *splitter) substitution(start, end int) string {
	s.nested(s.rest[start:end], s.line)
	return s.take(end + 1)
}

func closingParenthesis(text string) int {
	depth := 0
	for i, c := range text {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

func (s *splitter) hereDocument() {
	var body strings.Builder
	start := s.line
	for s.rest != "" {
		line := s.take(s.until("\n") + 1)
		if strings.TrimSpace(line) == s.delimiter {
			break
		}
		body.WriteString(line)
	}
	s.delimiter = ""
	if s.feedsShell {
		s.nested(body.String(), start)
	}
}

func (s *splitter) nested(script string, line int) {
	if s.nesting < maxNesting {
		inner := &splitter{escape: s.escape, rest: script, line: line, nesting: s.nesting + 1, conditions: s.conditions}
		inner.run()
		s.commands = append(s.commands, inner.commands...)
	}
}

func (s *splitter) endCommand() {
	words, redirect := s.words, s.redirect
	s.words = nil
	s.redirect = ""
	s.inArray = false
	for ; len(words) > 0; words = words[1:] {
		opened, isKeyword := keywords[strings.TrimPrefix(words[0].Text, "@")]
		if !isKeyword {
			break
		}
		s.conditions = max(0, s.conditions+opened)
	}
	if len(words) == 0 {
		return
	}
	command := Command{Words: words, Conditional: s.conditions > 0, Redirect: redirect}
	s.commands = append(s.commands, command)
	if i := slices.IndexFunc(words, isShell); (i >= 0 || runner().MatchString(command.Name())) && !command.Quotes() {
		for _, word := range words[i+1:] {
			if strings.ContainsAny(word.Text, " \n") {
				s.nested(word.Text, word.Line)
			}
		}
	}
}

// runner is what scripts call a function of their own that runs its argument.
var runner = lazy.MustCompile(`(?i)^(run|exec|retry)\w*$`)

func isShell(w Word) bool { return slices.Contains(shells, path.Base(strings.TrimLeft(w.Text, "@"))) }

var quoting = lazy.MustCompile(`(?i)^(echo|printf|println|write-\w+|[ef]?grep|rg|git|sed|awk|test|\[\[?|:|info|warning|error)$`)

// Quotes reports whether c only prints, searches or compares its words, and so runs none of them.
func (c Command) Quotes() bool { return quoting().MatchString(c.Name()) }
